#include "infer/reach.h"

#include "infer/calls.h"

struct place {
	uint64_t pc;
	int depth;
	int second_argument;
};

struct sweep {
	struct code *code;
	const struct reach_question *question;
	VEC(struct place) open;
	struct cache visited;
	struct reach result;
	int second_argument; // at the instruction in hand
};

static void visit(struct sweep *sweep, uint64_t pc, int depth)
{
	if (cache_find(&sweep->visited, pc, depth > 0))
		return;
	cache_add(&sweep->visited, SIZE_MAX, pc, depth > 0, 1);
	vec_push(&sweep->open, (struct place){pc, depth, sweep->second_argument});
}

// Returns whether it comes back.
static bool take_call(struct sweep *sweep, const struct insn *insn, struct callee callee, int depth)
{
	struct code *code = sweep->code;
	const struct reach_question *question = sweep->question;
	bool is_own = is_program_call(code, callee);
	if (callee_is(code, callee, question->sought) && !sweep->result.found) {
		sweep->result.found = callee.name;
		sweep->result.second_argument = sweep->second_argument;
	} else if (callee_is(code, callee, "pthread_exit thrd_exit cxa_throw cxa_rethrow")) {
		sweep->result.lost = true; // in clean-up code, or a catch
	} else if (callee_never_returns(code, callee)) {
		return false;
	} else if (is_own && depth < question->depth) {
		visit(sweep, callee.address, depth + 1);
	} else if (is_own || !callee_is(code, callee, question->harmless)) {
		sweep->result.lost = true;
		if (question->first_calls_only)
			return false;
	}
	sweep->second_argument = -1;
	return call_end(code, insn, callee) == CALL_RETURNS;
}

static void take_jump(struct sweep *sweep, const struct insn *insn, int depth)
{
	struct callee callee = resolve_callee(sweep->code, insn, 0);
	bool is_direct = insn->src.kind == OPERAND_CONSTANT;
	if (is_direct && !leaves_function(sweep->code, insn, callee))
		visit(sweep, (uint64_t)insn->src.value, depth);
	else if (take_call(sweep, insn, callee, depth))
		sweep->result.returns |= !depth;
}

static void step(struct sweep *sweep, struct place place)
{
	struct insn insn = code_decode(sweep->code, place.pc);
	bool goes_on = insn.op != INSN_UNKNOWN && insn.op != INSN_TRAP && insn.op != INSN_RETURN &&
		       insn.op != INSN_JUMP;
	const struct arch *arch = sweep->code->arch;
	sweep->second_argument = place.second_argument;
	if (!arch->arguments_on_stack && insn_written_registers(&insn) >> arch->arguments[1] & 1)
		sweep->second_argument = insn.op == INSN_MOVE && insn.src.kind == OPERAND_CONSTANT
						 ? (int)insn.src.value
						 : -1;
	sweep->result.lost |= insn.op == INSN_UNKNOWN || insn.op == INSN_SYSCALL;
	sweep->result.returns |= insn.op == INSN_RETURN && !place.depth;
	if (insn.op == INSN_CALL)
		goes_on =
			take_call(sweep, &insn, resolve_callee(sweep->code, &insn, 0), place.depth);
	else if (insn.op == INSN_JUMP || insn.op == INSN_BRANCH)
		take_jump(sweep, &insn, place.depth);
	if (goes_on)
		visit(sweep, insn_next(&insn), place.depth);
}

struct reach reach_from(struct code *code, uint64_t pc, const struct reach_question *question)
{
	uint64_t bits, name;
	if (code_recall(code, question, pc, &bits) &&
	    code_recall(code, &question->harmless, pc, &name))
		return (struct reach){(const char *)name, (int)(bits >> 32), bits & 1, bits & 2};
	struct sweep sweep = {.code = code, .question = question, .second_argument = -1};
	struct reach *result = &sweep.result;
	visit(&sweep, pc, 0);
	// Breadth first, so that what is near is found within the steps. With nothing to find, the
	// first loss settles it.
	size_t next = 0;
	while (next < sweep.open.count && next < (size_t)question->steps &&
	       !(question->sought ? result->found != NULL : result->lost))
		step(&sweep, sweep.open.at[next++]);
	result->lost |= next < sweep.open.count;
	vec_free(&sweep.open);
	cache_clear(&sweep.visited);
	code_remember(code, question, pc,
		      (uint64_t)result->second_argument << 32 | (uint64_t)result->lost |
			      (uint64_t)result->returns << 1);
	code_remember(code, &question->harmless, pc, (uintptr_t)result->found);
	return *result;
}
