#include "infer/switches.h"

enum { MAX_CASES = 64, INSNS_TO_TABLE_JUMP = 12 };

static bool leads_to_table_jump(struct code *code, uint64_t address)
{
	for (int i = 0; i < INSNS_TO_TABLE_JUMP; i++) {
		struct insn insn = code_decode(code, address);
		if (!insn.length || insn.op >= INSN_CALL)
			return insn.op == INSN_JUMP && insn.src.kind != OPERAND_CONSTANT &&
			       !operand_is_global(&insn.src);
		address = insn_next(&insn);
	}
	return false;
}

// Where instructions all have one length, a table can hold their distances in a byte or two.
static bool is_narrow_table(const struct machine *machine, const struct operand *entry)
{
	return entry->scale == entry->size && entry->reg != NO_REGISTER &&
	       machine->registers[entry->reg].known == 8 &&
	       machine->registers[entry->index].known < 4;
}

// The value that indexes the table may be a copy of the one that was compared.
static void choose_case(struct machine *machine, struct world *world, const struct insn *compare,
			uint64_t index)
{
	struct insn insn = {
		.address = machine->pc, .op = INSN_MOVE, .dst = compare->left, .src = compare->src};
	insn.src.value = (int64_t)index;
	if (compare->op == INSN_COMPARE)
		machine_execute(machine, world, &insn);
	for (;; machine_execute(machine, world, &insn)) {
		insn = code_decode(world->code, machine->pc);
		bool indexes = insn.src.kind == OPERAND_MEMORY && insn.src.index != NO_REGISTER &&
			       (insn.src.scale >= 4 || is_narrow_table(machine, &insn.src));
		if (indexes)
			machine->registers[insn.src.index] = value_of(index);
		if (indexes || !insn.length || insn.op >= INSN_CALL)
			return;
	}
}

bool queue_switch_cases(struct junctions *junctions, struct way *way, const struct machine *machine,
			const struct insn *compare, const struct insn *branch)
{
	struct explorer *explorer = junctions->explorer;
	uint64_t last = (uint64_t)compare->src.value, target = (uint64_t)branch->src.value;
	bool jumps_away = branch->condition == IF_ABOVE;
	uint64_t in_range = jumps_away ? insn_next(branch) : target;
	if (machine->flags_known || (compare->op != INSN_COMPARE && compare->op != INSN_SUBTRACT) ||
	    compare->src.kind != OPERAND_CONSTANT || last >= MAX_CASES ||
	    !(jumps_away || branch->condition == IF_BELOW_OR_EQUAL) ||
	    !leads_to_table_jump(explorer->world.code, in_range))
		return false;
	explorer->lacks_register |= machine->flags_origin & FROM_MISSING;
	struct machine one;
	for (uint64_t index = 0; index <= last + 1; index++) {
		machine_copy(&one, machine);
		one.pc = index <= last ? in_range : jumps_away ? target : insn_next(branch);
		if (index <= last)
			choose_case(&one, &explorer->world, compare, index);
		one.guesses++;
		junctions_queue(junctions, way, &one);
	}
	return true;
}
