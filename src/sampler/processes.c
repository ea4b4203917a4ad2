#include "sampler/processes.h"

#include <errno.h>

#include "base/clock.h"
#include "capture/perf.h"
#include "capture/procfs.h"
#include "capture/stop_safety.h"
#include "resolve/resolver.h"
#include "sampler/limits.h"
#include "target/invocation.h"

static bool hides_calls(const struct live_target *live)
{
	char text[16];
	errno = 0;
	return proc_read(live->task_fd, text, sizeof(text), "%d/syscall", live->reader) <= 0 &&
	       errno != ESRCH && errno != EMFILE && live_target_has_thread(live, live->reader);
}

struct error *process_open(struct sampler *sampler, pid_t id, bool patient,
			   struct resolver_process **ret)
{
	struct live_target *live;
	struct error *error = live_target_open(id, &live);
	for (int opens = 1; patient && error && error->code == EAGAIN && opens < OPENS_DURING_EXEC;
	     opens++) {
		error_destroy(error);
		clock_sleep_until(clock_now() + EXEC_PAUSE_S);
		error = live_target_open(id, &live);
	}
	if (error)
		return error;
	live_target_read_rank(live);
	if (sampler->options.keeps_argv)
		live_target_read_command(live);
	struct attachment *attachment = allocate(1, sizeof(*attachment));
	struct resolver_process *process = *ret = &attachment->resolved;
	resolver_process_init(process, &sampler->resolver, &live->target, &sampler->host,
			      &sampler->options.symbols);
	attachment->sources = (struct live_process){.capture = &sampler->capture,
						    .live = live,
						    .sink = resolver_sink(process),
						    .code = &process->state.code,
						    .unwinder = process->state.unwinder,
						    .hides_calls = hides_calls(live)};
	attachment->opened_at = clock_now();
	return NULL;
}

void process_close(struct resolver_process *process)
{
	threads_deinit(&attachment_of(process)->sources);
	resolver_process_deinit(process);
	free(process);
}

void process_apply_policy(const struct sampler *sampler, struct resolver_process *process)
{
	struct live_process *sources = &attachment_of(process)->sources;
	enum stop_policy stop = sampler->options.stop;
	sources->no_stops = process->followed			       ? MISSING_FOLLOWED
			    : stop == STOP_NONE			       ? MISSING_NO_STOPS
			    : sources->traced			       ? MISSING_TRACED
			    : sources->hides_calls && stop != STOP_ALL ? MISSING_NO_CALL
								       : STACK_NOT_MISSING;
	sources->wants_perf = sampler->options.choice != SAMPLER_PTRACE && !process->followed &&
			      (stop != STOP_ALL || sources->no_stops);
	bool by_perf =
		sources->wants_perf && !sources->perf_refusal && !sampler->capture.perf.refusal;
	sources->running = by_perf ? MISSING_UNTIL_STOPPED : sources->no_stops ?: MISSING_UNTIL_STOPPED;
	process->may_stop = process_may_be_stopped(sources);
}

static bool has_running_thread(const struct live_process *sources)
{
	vec_each (thread, &sources->threads)
		if ((*thread)->last && (*thread)->last->missing == MISSING_UNTIL_STOPPED)
			return true;
	return false;
}

void process_sample(struct sampler *sampler, struct resolver_process *process)
{
	struct attachment *attachment = attachment_of(process);
	struct live_process *sources = &attachment->sources;
	double now = sampler->capture.now;
	// Whether a stop is safe depends on its libraries, such as a sanitizer's.
	bool may_load = now - attachment->opened_at < YOUNG_S &&
			!target_module_named(process->state.target, "libc.so* ld-musl*");
	process_remap(&process->state,
		      may_load ? now
			       : now - fmax(RECHECK_S, REMAP_REST * process->state.mapping_cost_s));
	if (sampler->options.stop != STOP_NONE && !process->followed &&
	    now - attachment->tracer_checked_at > (sources->stop_warning ? 0 : RECHECK_S)) {
		check_for_tracer(sources, sources->live->reader, false);
		attachment->tracer_checked_at = now;
	}
	process_apply_policy(sampler, process);
	sources->stop_timeouts = 0;
	procfs_sample_all(sources);
	if (now != sampler->capture.first_pass || !process->may_stop ||
	    !has_running_thread(sources) || perf_is_available(sources))
		return;
	scout_running_threads(sources);
	// That took long enough for the sleepers to have moved on.
	vec_each (thread, &sources->threads)
		if ((*thread)->last && (*thread)->last->blocked)
			procfs_sample(*thread, false, sources->running);
}

// The process to go on with: the same one, its successor after an exec, or NULL.
static struct resolver_process *renew(struct sampler *sampler, struct resolver_process *process)
{
	enum live_status status = process_status(process);
	if (status == LIVE_SAME)
		return process;
	const struct target *target = process->state.target;
	struct resolver_process *successor = NULL;
	struct error *error =
		status == LIVE_EXECED ? process_open(sampler, target->pid, true, &successor) : NULL;
	// Our old descriptor proves that the id has not gone to a stranger meanwhile.
	if (successor && process_status(process) == LIVE_EXITED) {
		process_close(successor);
		successor = NULL;
	}
	if (successor) {
		successor->followed = process->followed;
		attachment_of(successor)->descendant = attachment_of(process)->descendant;
		attachment_of(successor)->needed_until = attachment_of(process)->needed_until;
	} else if (!process->followed) {
		error_destroy(sampler->last_loss);
		sampler->last_loss = error && error->code != ESRCH
					     ? error_create(error->code, "%s", error->message)
					     : error_create(ESRCH, "process %d (%s) has exited",
							    target->pid, target->name);
	}
	error_destroy(error);
	process_close(process);
	return successor;
}

struct error *processes_renew(struct sampler *sampler)
{
	__auto_type processes = &sampler->resolver.processes;
	size_t kept = 0;
	vec_each (process, processes) {
		struct resolver_process *current = renew(sampler, *process);
		if (current)
			processes->at[kept++] = current;
	}
	processes->count = kept;
	if (kept && !processes->at[0]->followed)
		return NULL;
	return sampler->last_loss
		       ? error_create(sampler->last_loss->code, "%s", sampler->last_loss->message)
		       : error_create(ESRCH, "no process to sample");
}
