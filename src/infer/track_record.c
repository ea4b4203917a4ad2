#include "infer/track_record.h"

#include "base/hash.h"
#include "infer/frames.h"

enum { CLEARINGS_TO_TRUST = 4, PASSES_PER_CHECK = 32 };

static const char has_held, times_cleared;

static uint64_t place_of(const struct task *task)
{
	return place_in_code(task, 0, task->trace.frames.count);
}

void track_record_add(const struct task *task, uint64_t lock, const struct hold *hold)
{
	struct code *code = &task->process->code;
	uint64_t place = place_of(task), key = hash_mix(place, lock), count = 0;
	if (hold->holds) {
		code_remember(code, &has_held, place, true);
		return;
	}
	// A stop may yet show it to be the holder.
	if (hold->lacks_address)
		return;
	code_recall(code, &times_cleared, key, &count);
	code_remember(code, &times_cleared, key, count + 1);
}

bool track_record_clears(const struct task *task, uint64_t lock, double pass_time)
{
	struct code *code = &task->process->code;
	uint64_t place = place_of(task), key = hash_mix(place, lock), answer;
	return !code_recall(code, &has_held, place, &answer) &&
	       code_recall(code, &times_cleared, key, &answer) && answer >= CLEARINGS_TO_TRUST &&
	       hash_mix(key, (uint64_t)(pass_time * 1e6)) % PASSES_PER_CHECK;
}
