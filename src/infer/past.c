#include "infer/past.h"

#include "infer/calls.h"

enum { MAX_FUNCTIONS = 64, MAX_INSNS = 4000, MAX_WORD_SIZE = 8 };

struct scan {
	struct code *code;
	uint64_t starts[MAX_FUNCTIONS];
	size_t count;
};

static bool add_function(struct scan *scan, uint64_t address)
{
	struct extent body = function_around(scan->code, address);
	if (!body.end)
		return false;
	for (size_t i = 0; i < scan->count; i++)
		if (scan->starts[i] == body.start)
			return true;
	if (scan->count == MAX_FUNCTIONS)
		return false;
	scan->starts[scan->count++] = body.start;
	return true;
}

static bool call_could_lock(struct scan *scan, const struct insn *insn)
{
	struct callee callee = resolve_callee(scan->code, insn, 0);
	if (!callee.address)
		return insn->op == INSN_CALL;
	if (is_system_code(scan->code, callee.address))
		return callee_is_lock_like(scan->code, callee);
	return !add_function(scan, callee.address);
}

// The call that returns to pc is still running, so it is not what took the lock.
static bool scan_from(struct code *code, uint64_t pc, unsigned word_size)
{
	struct scan scan = {.code = code};
	int budget = MAX_INSNS;
	if (!add_function(&scan, pc - 1))
		return true;
	for (size_t i = 0; i < scan.count; i++) {
		struct extent body = function_around(code, scan.starts[i]);
		each_insn (insn, code, body, UINT64_MAX) {
			if (!insn.length || !budget-- ||
			    (insn.atomic && insn.dst.size == word_size))
				return true;
			bool stays = insn.src.kind == OPERAND_CONSTANT &&
				     (uint64_t)insn.src.value - body.start < body.end - body.start;
			bool is_running =
				insn_next(&insn) == pc && insn.src.kind != OPERAND_CONSTANT;
			if (insn.op >= INSN_CALL && insn.op <= INSN_BRANCH && !stays &&
			    !is_running && call_could_lock(&scan, &insn))
				return true;
		}
	}
	return false;
}

bool could_have_locked(const struct task *task, size_t frame, unsigned word_size)
{
	static const char questions[MAX_WORD_SIZE + 1];
	struct code *code = &task->process->code;
	for (; frame < task->trace.frames.count && word_size <= MAX_WORD_SIZE; frame++) {
		uint64_t pc = task->trace.frames.at[frame].pc, answer;
		if (is_system_code(code, pc - 1))
			continue;
		if (!code_recall(code, &questions[word_size], pc, &answer))
			answer = code_remember(code, &questions[word_size], pc,
					       scan_from(code, pc, word_size));
		if (answer)
			return true;
	}
	return task->trace.end != TRACE_COMPLETE;
}
