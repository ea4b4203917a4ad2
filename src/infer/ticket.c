#include "infer/ticket.h"

#include "infer/calls.h"
#include "infer/machine.h"

enum { INSNS_FROM_TICKET = 64, INSNS_FROM_SUM = 3, LARGEST_OPERATOR = 96, CACHE_LINE = 64 };

// Unoptimised, an operator of std::atomic is a function.
static uint64_t only_adds(struct code *code, uint64_t function)
{
	struct extent body = function_around(code, function);
	bool adds = false;
	each_insn (insn, code, body, LARGEST_OPERATOR)
		adds |= insn.atomic && insn.op == INSN_EXCHANGE_ADD;
	return adds && body.end - body.start <= LARGEST_OPERATOR;
}

bool draws_ticket_before(struct code *code, uint64_t pc)
{
	enum { LARGEST_FUNCTION = 1 << 16 };
	struct extent body = function_around(code, pc);
	unsigned since = INSNS_FROM_TICKET, since_sum = INSNS_FROM_SUM;
	if (pc - body.start > LARGEST_FUNCTION)
		return false;
	each_insn (insn, code, body, pc - body.start) {
		// Unoptimised, an addition may be a loop round a compare-exchange.
		since_sum = insn.op == INSN_ADD ? 0 : since_sum + 1;
		bool adds = insn.op == INSN_EXCHANGE_ADD ||
			    (insn.op == INSN_COMPARE_EXCHANGE && since_sum < INSNS_FROM_SUM);
		bool calls_add = insn.op == INSN_CALL && insn.src.kind == OPERAND_CONSTANT &&
				 code_answer(code, only_adds, (uint64_t)insn.src.value);
		since = (insn.atomic && adds) || calls_add ? 0 : since + 1;
	}
	return since < INSNS_FROM_TICKET;
}

bool is_ticket_out(const struct task *task, uint64_t word, unsigned size, uint64_t serving,
		   uint64_t ahead)
{
	const int64_t neighbours[] = {-(int64_t)size, size, -CACHE_LINE, CACHE_LINE};
	for (size_t i = 0; ahead && i < ARRAY_SIZE(neighbours); i++) {
		uint64_t next = 0;
		task_read(task, word + (uint64_t)neighbours[i], &next, size);
		uint64_t drawn = low_bytes(next - serving, size);
		if (ahead < drawn && drawn <= task->sample.thread_count)
			return true;
	}
	return false;
}
