#include "infer/track_record.h"

#include <sys/param.h>

#include "base/hash.h"
#include "infer/frames.h"

enum { CLEARINGS_TO_TRUST = 4, PASSES_PER_CHECK = 32, CREDIT_FOR_A_HOLDER = 200000 };

// Of a place, the steps that may still be spent there in vain; of a case, the clearings in a row.
static const char credit_left, times_cleared;

static uint64_t place_of(const struct task *task)
{
	return hash_mix(place_in_code(task, 0, task->trace.frames.count),
			(uintptr_t)task->wait.kind);
}

// What a thread's registers show is worth asking, however often it was cleared without them.
static uint64_t case_of(const struct task *task, uint64_t place, uint64_t lock)
{
	return hash_mix(hash_mix(place, lock), task->sample.registers.has_flags);
}

static uint64_t recall(struct code *code, const void *question, uint64_t key)
{
	uint64_t answer = 0;
	code_recall(code, question, key, &answer);
	return answer;
}

void track_record_add(const struct task *task, uint64_t lock, bool holds, uint64_t steps)
{
	struct code *code = &task->process->code;
	uint64_t place = place_of(task), key = case_of(task, place, lock);
	uint64_t credit = recall(code, &credit_left, place);
	code_remember(code, &credit_left, place,
		      holds ? CREDIT_FOR_A_HOLDER : credit - MIN(credit, steps));
	code_remember(code, &times_cleared, key, holds ? 0 : recall(code, &times_cleared, key) + 1);
}

bool track_record_clears(const struct task *task, uint64_t lock, double pass_time)
{
	struct code *code = &task->process->code;
	uint64_t place = place_of(task), key = case_of(task, place, lock);
	return !recall(code, &credit_left, place) &&
	       recall(code, &times_cleared, key) >= CLEARINGS_TO_TRUST &&
	       hash_mix(key, (uint64_t)(pass_time * 1e6)) % PASSES_PER_CHECK;
}
