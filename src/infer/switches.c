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

bool queue_switch_cases(struct junctions *junctions, struct way *way, const struct machine *machine,
			const struct insn *compare, const struct insn *branch)
{
	struct explorer *explorer = junctions->explorer;
	uint64_t last = (uint64_t)compare->src.value, target = (uint64_t)branch->src.value;
	bool jumps_away = branch->condition == IF_ABOVE;
	uint64_t in_range = jumps_away ? insn_next(branch) : target;
	if (machine->flags_known || compare->op != INSN_COMPARE ||
	    compare->src.kind != OPERAND_CONSTANT || last >= MAX_CASES ||
	    !(jumps_away || branch->condition == IF_BELOW_OR_EQUAL) ||
	    !leads_to_table_jump(explorer->world.code, in_range))
		return false;
	explorer->lacks_register |= machine->flags_origin & FROM_MISSING;
	struct machine one;
	for (uint64_t index = 0; index <= last + 1; index++) {
		machine_copy(&one, machine);
		struct insn choose = {.op = INSN_MOVE, .dst = compare->left, .src = compare->src};
		choose.src.value = (int64_t)index;
		if (index <= last)
			machine_execute(&one, &explorer->world, &choose);
		one.pc = index <= last ? in_range : jumps_away ? target : insn_next(branch);
		one.guesses++;
		junctions_queue(junctions, way, &one);
	}
	return true;
}
