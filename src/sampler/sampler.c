// A sampler and the processes that it is attached to. passes.c takes the snapshots.
#include "sampler/sampler.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "base/intern.h"
#include "capture/cpu_clocks.h"
#include "os/fd_index.h"
#include "os/sockets.h"
#include "resolve/requested.h"
#include "resolve/resolver.h"
#include "sampler/follow.h"

enum { SPARE_DESCRIPTORS = 256, MAX_DESCRIPTORS = 65536 };

struct sampler *sampler_create(const struct sampler_options *options)
{
	struct sampler *sampler = allocate(1, sizeof(*sampler));
	sampler->options = *options;
	sampler->resolver.options = options->resolving;
	sampler->capture.clocks = cpu_clocks_create();
	sampler->host = live_host;
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		sampler->capture.descriptors_left =
			(long)MIN(limit.rlim_cur, MAX_DESCRIPTORS) - SPARE_DESCRIPTORS;
	struct utsname system;
	if (uname(&system) == 0)
		sampler->host_name = intern(system.nodename);
	return sampler;
}

void sampler_destroy(struct sampler *sampler)
{
	if (!sampler)
		return;
	vec_each (process, &sampler->resolver.processes)
		process_close(*process);
	resolver_deinit(&sampler->resolver);
	follow_forget(sampler);
	fd_index_clear(&sampler->host);
	host_forget_sockets(&sampler->host);
	perf_access_deinit(&sampler->capture.perf);
	cpu_clocks_destroy(sampler->capture.clocks);
	error_destroy(sampler->last_loss);
	free(sampler);
}

void sampler_detach(struct sampler *sampler)
{
	vec_each (process, &sampler->resolver.processes) {
		threads_deinit(&attachment_of(*process)->sources);
		process_close_target(&(*process)->state);
	}
	perf_access_deinit(&sampler->capture.perf);
}

void sampler_set_stop(struct sampler *sampler, enum stop_policy stop)
{
	sampler->options.stop = stop;
}

static void make_room(const struct sampler *sampler, const struct live_target *live)
{
	struct proc_stat stat;
	if (!proc_read_stat(live->task_fd, live->target.pid, &stat))
		return;
	// Once we have threads, each growth of the descriptor table waits for an RCU grace period.
	long wanted = MIN(stat.threads, sampler->capture.descriptors_left);
	AUTO_CLOSE int highest = fcntl(live->proc_fd, F_DUPFD_CLOEXEC, (int)wanted + 64);
}

struct error *sampler_attach(struct sampler *sampler, pid_t id)
{
	struct perf_access *perf = &sampler->capture.perf;
	if (sampler->options.choice == SAMPLER_PERF && !perf_access_probe(perf))
		return error_create(perf->refusal,
				    "--sampler perf: the kernel refuses perf events (%s); lower "
				    "kernel.perf_event_paranoid to 2, allow perf_event_open in the "
				    "container's seccomp profile, or use --sampler auto",
				    strerror(perf->refusal));
	struct resolver_process *process;
	struct error *error = process_open(sampler, id, true, &process);
	if (error)
		return error;
	if (resolver_find(&sampler->resolver, process->state.target->pid)) {
		process_close(process);
		return NULL;
	}
	make_room(sampler, attachment_of(process)->sources.live);
	vec_push(&sampler->resolver.processes, process);
	return NULL;
}

struct error *sampler_check_locks(struct sampler *sampler)
{
	return requested_check(&sampler->resolver);
}

const char *sampler_why_never_found(const struct sampler *sampler, size_t lock)
{
	return requested_why_never_found(&sampler->resolver, lock);
}

bool sampler_has_target(struct sampler *sampler)
{
	vec_each (process, &sampler->resolver.processes)
		if (!(*process)->followed && process_status(*process) != LIVE_EXITED)
			return true;
	return false;
}

void sampler_prepare(struct sampler *sampler)
{
	if (sampler->options.choice != SAMPLER_PTRACE && sampler->options.stop != STOP_ALL)
		perf_access_probe(&sampler->capture.perf);
}
