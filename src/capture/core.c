#include "capture/core.h"

#include <string.h>

struct sample core_sample(struct core_target *core, const struct core_thread *thread, double time)
{
	struct stopped_state state = thread->state;
	target_settle_stop(&core->target, &state);
	struct sample sample = {.moment = moment_next(),
				.time = time,
				.tid = thread->tid,
				.inner_tid = thread->tid,
				.state = call_was_asleep(&state) ? THREAD_PARKED : THREAD_RUNNING,
				.thread_count = core->file.threads.count,
				.counters.lacks_times = true,
				.parked_since = NAN,
				.blocked = call_was_asleep(&state),
				.held = true};
	if (thread->tid == core->target.pid) // a core names no other thread
		memcpy(sample.name, core->target.name, sizeof(sample.name));
	sample_set_stopped(&sample, &state);
	return sample;
}
