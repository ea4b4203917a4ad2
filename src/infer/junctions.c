#include "infer/junctions.h"

#include <string.h>

enum { MAX_UNROLLED = 256 };

struct junction {
	struct insn insn;
	struct operand tested; // the register that it compares with zero, if any
	struct way ways[2];    // on to the next instruction, and to the target
	bool undecided;	       // we do not know its condition
	bool opened;	       // we know it, and go both ways because it will change
	unsigned origin;       // of its condition
	unsigned unrolled, mark;
	struct machine machine;
};

void junctions_init(struct junctions *junctions, struct explorer *explorer,
		    const struct machine *start)
{
	*junctions = (struct junctions){.explorer = explorer};
	junctions_queue(junctions, &junctions->first, start);
}

void junctions_deinit(struct junctions *junctions)
{
	vec_each (junction, &junctions->all) {
		vec_free(&(*junction)->ways[0].leads_to);
		vec_free(&(*junction)->ways[1].leads_to);
		free(*junction);
	}
	vec_each (pending, &junctions->queue)
		free(pending->machine);
	vec_free(&junctions->first.leads_to);
	vec_free(&junctions->all);
	vec_free(&junctions->queue);
}

void junctions_queue(struct junctions *junctions, struct way *way, const struct machine *machine)
{
	struct machine *copy = reallocate(NULL, 1,
					  offsetof(struct machine, cells) +
						  machine->cell_count * sizeof(struct cell));
	machine_copy(copy, machine);
	way->taken = true;
	vec_push(&junctions->queue, (struct pending_way){way, copy});
}

struct way *junctions_next(struct junctions *junctions, struct machine *ret)
{
	if (junctions->queue_head == junctions->queue.count)
		return NULL;
	struct pending_way *pending = &junctions->queue.at[junctions->queue_head++];
	machine_copy(ret, pending->machine);
	free(pending->machine);
	pending->machine = NULL;
	return pending->way;
}

static void take(struct junctions *junctions, struct junction *junction, bool to_target)
{
	struct machine *machine = &junction->machine;
	machine->pc = to_target ? (uint64_t)junction->insn.src.value : insn_next(&junction->insn);
	junctions_queue(junctions, &junction->ways[to_target], machine);
	// The wait ends on a value that is yet to come. A compiler may go on to use it as its zero.
	if (junction->opened && junction->tested.kind == OPERAND_REGISTER &&
	    to_target == (junction->insn.condition == IF_EQUAL)) {
		struct value *value =
			&vec_last(&junctions->queue)->machine->registers[junction->tested.reg];
		value->bits -= low_bytes(value->bits, junction->tested.size);
	}
}

// Each turn of the loop has released some other lock, and nothing about it was a guess.
static bool is_worth_unrolling(const struct junctions *junctions, const struct junction *junction,
			       const struct machine *machine)
{
	return junctions->explorer->question->unrolls && junction->unrolled < MAX_UNROLLED &&
	       machine->releases_seen > junction->machine.releases_seen &&
	       machine->guesses == junction->machine.guesses;
}

// NULL if the junction has already been left with all that this machine could add.
static struct junction *enter(struct junctions *junctions, struct way *from,
			      const struct machine *machine, const struct insn *insn)
{
	struct junction *junction = NULL;
	vec_each (known, &junctions->all)
		if ((*known)->insn.address == insn->address &&
		    (*known)->machine.phase == machine->phase)
			junction = *known;
	bool is_new = !junction, linked = false;
	if (is_new) {
		junction = reallocate(NULL, 1, sizeof(*junction));
		memset(junction, 0, offsetof(struct junction, machine));
		junction->insn = *insn;
		vec_push(&junctions->all, junction);
	}
	vec_each (next, &from->leads_to)
		linked |= *next == junction;
	if (!linked)
		vec_push(&from->leads_to, junction);

	if (is_new || is_worth_unrolling(junctions, junction, machine)) {
		junction->unrolled++;
		machine_copy(&junction->machine, machine);
		return junction;
	}
	junction->machine.releases_seen = machine->releases_seen;
	return machine_merge(&junction->machine, machine) ? junction : NULL;
}

static struct operand tested_for_zero(const struct insn *test, const struct insn *branch)
{
	if (branch->op != INSN_BRANCH ||
	    (branch->condition != IF_EQUAL && branch->condition != IF_NOT_EQUAL))
		return (struct operand){0};
	bool tests_itself = test->op == INSN_TEST && insn_next(test) == branch->address &&
			    operand_is_register(&test->src, test->left.reg);
	return branch->left.kind == OPERAND_NONE && tests_itself ? test->left : branch->left;
}

void junctions_arrive(struct junctions *junctions, struct way *from, struct machine *machine,
		      const struct insn *test, const struct insn *insn)
{
	struct explorer *explorer = junctions->explorer;
	struct junction *junction = enter(junctions, from, machine, insn);
	if (!junction)
		return;
	junction->tested = tested_for_zero(test, insn);
	struct value condition =
		insn->op == INSN_JUMP ? value_of(1) : machine_branches(&junction->machine, insn);
	junction->origin |= condition.origin;
	if (!condition.known || (explorer->question->distrusts_shared &&
				 (condition.origin & (FROM_SHARED | FROM_LOCK)) == FROM_SHARED)) {
		junction->undecided = true;
		junction->machine.guesses++;
		explorer->lacks_register |= condition.origin & FROM_MISSING;
	}
	for (int to_target = 0; to_target < 2; to_target++)
		if (junction->undecided || junction->opened ||
		    condition.bits == (uint64_t)to_target)
			take(junctions, junction, to_target);
}

static bool is_promising(const struct junction *junction)
{
	return junction->ways[0].promising || junction->ways[1].promising;
}

static void find_promising(struct junctions *junctions, bool exits_count, bool aborts_count)
{
	vec_each (junction, &junctions->all)
		for (struct way *way = (*junction)->ways; way < (*junction)->ways + 2; way++)
			way->promising = way->arrives || (aborts_count && way->aborts) ||
					 (exits_count && way->exits);
	for (bool changed = true; changed;) {
		changed = false;
		for (size_t i = junctions->all.count; i-- > 0;) {
			struct way *ways = junctions->all.at[i]->ways;
			for (struct way *way = ways; way < ways + 2; way++) {
				vec_each (next, &way->leads_to) {
					if (!way->promising && is_promising(*next))
						changed = way->promising = true;
				}
			}
		}
	}
}

static bool leads_back_to(struct junctions *junctions, struct junction *start)
{
	unsigned mark = ++junctions->last_mark;
	VEC(struct junction *) waiting = {0};
	vec_push(&waiting, start);
	while (waiting.count && start->mark != mark) {
		const struct junction *junction = waiting.at[--waiting.count];
		for (int i = 0; i < 2; i++) {
			vec_each (next, &junction->ways[i].leads_to) {
				if ((*next)->mark != mark)
					vec_push(&waiting, *next);
				(*next)->mark = mark;
			}
		}
	}
	vec_free(&waiting);
	return start->mark == mark;
}

// Memory will have changed by then, as when the thread has got the lock that it is waiting for.
static bool fails_assertion(const struct junction *junction)
{
	return junction->ways[junction->ways[1].taken].aborts && !(junction->origin & FROM_LOCK);
}

bool junctions_end_waits(struct junctions *junctions, bool *waits_on_lock)
{
	bool any = false;
	find_promising(junctions, false, false);
	vec_each (entry, &junctions->all) {
		struct junction *junction = *entry;
		if (!(junction->origin & FROM_SHARED) || is_promising(junction) ||
		    junction->ways[0].taken == junction->ways[1].taken ||
		    (!fails_assertion(junction) && !leads_back_to(junctions, junction)))
			continue;
		if (junction->origin & FROM_LOCK) {
			*waits_on_lock = true;
			continue;
		}
		any = junction->opened = true;
		junction->machine.guesses++;
		take(junctions, junction, junction->ways[0].taken);
	}
	return any && !*waits_on_lock;
}

unsigned junctions_decided_by(const struct junctions *junctions)
{
	unsigned origin = 0;
	vec_each (entry, &junctions->all)
		if ((*entry)->ways[0].taken != (*entry)->ways[1].taken)
			origin |= (*entry)->origin;
	return origin & (FROM_SHARED | FROM_LOCK);
}

bool junctions_have_dead_end(struct junctions *junctions)
{
	// An error path may exit, but not the other arm of a test whose answer we have lost.
	for (int doubtful = 0; doubtful < 2; doubtful++) {
		find_promising(junctions, !doubtful, true);
		vec_each (entry, &junctions->all) {
			const struct junction *junction = *entry;
			if (junction->undecided && !(junction->origin & FROM_DOUBT) == !doubtful &&
			    junction->ways[0].promising != junction->ways[1].promising)
				return true;
		}
	}
	return false;
}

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
static void choose_case(struct machine *machine, const struct insn *compare, uint64_t index)
{
	struct insn insn = {
		.address = machine->pc, .op = INSN_MOVE, .dst = compare->left, .src = compare->src};
	insn.src.value = (int64_t)index;
	if (compare->op == INSN_COMPARE)
		machine_execute(machine, &insn);
	for (;; machine_execute(machine, &insn)) {
		insn = code_decode(machine->world->code, machine->pc);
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
			choose_case(&one, compare, index);
		one.guesses++;
		junctions_queue(junctions, way, &one);
	}
	return true;
}
