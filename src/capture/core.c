#include "capture/core.h"

#include <errno.h>
#include <string.h>

// The dump interrupted every sleeping call, which left its mark in place of a result.
static bool was_asleep(const struct stopped_state *state)
{
	return state->call.id != CALL_NONE &&
	       (call_was_interrupted(state) ||
		(state->call_result == -EINTR && state->call.id != CALL_FUTEX));
}

struct sample core_sample(struct core_target *core, const struct core_thread *thread, double time)
{
	struct stopped_state state = thread->state;
	target_settle_stop(&core->target, &state);
	struct sample sample = {.moment = moment_next(),
				.time = time,
				.tid = thread->tid,
				.inner_tid = thread->tid,
				.state = was_asleep(&state) ? THREAD_PARKED : THREAD_RUNNING,
				.thread_count = core->file.threads.count,
				.counters.lacks_times = true,
				.parked_since = NAN,
				.blocked = was_asleep(&state),
				.held = true};
	if (thread->tid == core->target.pid) // a core names no other thread
		memcpy(sample.name, core->target.name, sizeof(sample.name));
	sample_set_stopped(&sample, &state);
	return sample;
}
