#include "runtimes/go/timers.h"

#include <sys/param.h>

enum { MAX_PS = 4096, MAX_TIMERS = 1024 };

// A timer's argument is the channel that it sends on, or else has to do with a function.
static enum outside_cause read_timer(struct go *go, uint64_t timer)
{
	struct target *target = go->process->target;
	uint64_t argument = timer + go->layout.timers.argument;
	if (!go_type_is_channel(&go->table, go_word(target, argument)))
		return CAUSE_POSSIBLE;
	return go_word(target, go_word(target, argument + 8) + go->layout.timers.receivers)
		       ? CAUSE_EXPECTED
		       : CAUSE_NONE;
}

enum outside_cause read_timers(struct go *go)
{
	struct target *target = go->process->target;
	const __auto_type timers = &go->layout.timers;
	struct go_slice ps, heap;
	if (!go->layout.all_ps || !go_read_slice(target, go->layout.all_ps, MAX_PS, &ps))
		return CAUSE_POSSIBLE;
	enum outside_cause cause = CAUSE_NONE;
	long timers_left = MAX_TIMERS;
	for (uint64_t i = 0; i < ps.count && cause != CAUSE_EXPECTED; i++) {
		uint64_t p = go_word(target, ps.at + 8 * i);
		uint32_t count, stopped;
		if (!target_read_u32(target, p + timers->count, &count) ||
		    !target_read_u32(target, p + timers->stopped, &stopped) ||
		    !go_read_slice(target, p + timers->heap, UINT32_MAX, &heap))
			return CAUSE_POSSIBLE;
		for (uint64_t at = 0; count != stopped && at < heap.count; at++) {
			if (timers_left-- <= 0)
				return MAX(cause, CAUSE_POSSIBLE);
			enum outside_cause its =
				read_timer(go, go_word(target, heap.at + at * timers->stride));
			cause = MAX(cause, its);
		}
	}
	return cause;
}
