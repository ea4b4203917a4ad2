#include "resolve/halts.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "model/verdict.h"
#include "os/cgroups.h"
#include "os/process_tree.h"

// strace and the like stop a thread for a moment at a time.
static const double LEAST_TRACED_S = 0.1;
static const double THAWED_FOR_S = 0.2; // the longest that we take that for granted

struct halt {
	const char *doing, *remedy;
	bool must_last;
};

// The kernel forgets the signal once the parent has asked for it, as a shell does.
static int stop_signal(const struct task *task, const struct proc_stat *stat)
{
	const struct process_state *process = task->process;
	int signal = stat->stop_signal;
	for (size_t i = 0; i < process->tasks.count && !signal; i++)
		signal = process->tasks.at[i]->sample.stop_signal;
	if (signal || stat->foreground <= 0 || stat->foreground == stat->group)
		return signal;
	vec_each (each, &process->tasks) {
		const struct syscall_state *call = &(*each)->sample.call;
		struct open_file file;
		if ((call->id == CALL_READ || call->id == CALL_IOCTL) &&
		    host_open_file(process->host, task->sample.tid, (int)call->args[0], &file) &&
		    file_is_terminal(&file))
			return call->id == CALL_READ ? SIGTTIN : SIGTTOU;
	}
	return 0;
}

static struct halt explain_stop(struct arena *arena, const struct task *task)
{
	const struct host *host = task->process->host;
	pid_t pid = task->process->target->pid;
	AUTO_FREE char *status = host_status(host, task->sample.tid);
	AUTO_FREE char *whole = host_read(host, "/proc/%d/stat", pid);
	struct proc_stat stat, tracer;
	pid_t tracer_id = host_process_of(host, (pid_t)proc_number(status, "TracerPid", 0));
	if (!whole || !proc_parse_stat(whole, &stat))
		return (struct halt){0};
	if (tracer_id && tracer_id != getpid() && host_stat(host, tracer_id, &tracer))
		return (struct halt){arena_format(arena, "stopped by its tracer, pid %d (%s)",
						  tracer_id, tracer.name),
				     arena_format(arena, "continue or detach in pid %d (%s)",
						  tracer_id, tracer.name),
				     true};
	int signal = stop_signal(task, &stat);
	bool by_terminal = signal == SIGTTIN || signal == SIGTTOU;
	const char *name = signal ? sigabbrev_np(signal) : NULL;
	return (struct halt){
		name ? arena_format(arena, "stopped by SIG%s%s", name,
				    by_terminal ? ", as it used its terminal from the background"
						: "")
		     : "stopped by a signal, such as SIGSTOP or Ctrl-Z",
		by_terminal ? "bring it to the foreground with fg, or start it with its input "
			      "from /dev/null"
			    : arena_format(arena, "let it go on with kill -CONT %d", pid),
		false};
}

// A frozen thread looks asleep, or running once we stop it, so no sample can tell. We look again
// before a freeze can have outlasted the settle time. One that a pass has seen holds to its end,
// since the samples may be from then.
static struct halt explain_freeze(struct arena *arena, struct resolver_process *process)
{
	const struct process_state *state = &process->state;
	double now = process->resolver->now, settle_s = process->resolver->options.settle_s;
	double trust_s = settle_s > 0 ? fmin(settle_s / 2, THAWED_FOR_S) : THAWED_FOR_S;
	if (!state->tasks.count || now < process->thawed_at + trust_s)
		return (struct halt){0};
	char file[512];
	const char *word;
	if (host_frozen_by(state->host, state->target->pid, file, sizeof(file), &word))
		return (struct halt){
			"frozen with its cgroup",
			arena_format(arena, "unpause its container, or write %s to %s", word, file),
			false};
	if (process->frozen_at == now ||
	    host_is_frozen(state->host, state->tasks.at[0]->sample.tid))
		return (struct halt){"frozen with its cgroup",
				     "unpause its container, or thaw its cgroup", false};
	process->thawed_at = now;
	return (struct halt){0};
}

static void describe_uninterruptible(struct arena *arena, struct actor *actor,
				     const struct task *task)
{
	AUTO_FREE char *function =
		host_read(task->process->host, "/proc/%d/wchan", task->sample.tid);
	if (function && *function && strcmp(function, "0") != 0)
		actor->doing =
			arena_format(arena, "%s (in the kernel's %s)", actor->doing, function);
	actor->remedy = arena_format(arena,
				     "look for a slow disk, or a dead NFS or FUSE server, in dmesg "
				     "and /proc/%d/stack",
				     task->sample.tid);
}

// A sleeping process has a signal pending only if every thread blocks it.
static void doubt_pending_signal(struct builder *builder, const struct process_state *state)
{
	struct resolver *resolver = builder->resolver;
	const struct actor *first =
		state->tasks.count ? builder_actor(builder, state->tasks.at[0]) : NULL;
	if (!first || first->state != THREAD_PARKED || !first->listening || resolver->may_carry)
		return;
	AUTO_FREE char *status = host_status(state->host, state->target->pid);
	uint64_t stuck = proc_signals(status, "ShdPnd") & proc_signals(status, "SigCgt") &
			 proc_signals(status, "SigBlk");
	const char *name = stuck ? sigabbrev_np(__builtin_ctzll(stuck) + 1) : NULL;
	if (!name)
		return;
	double left_s = resolver->options.settle_s - actor_wait_s(first);
	if (left_s > 0) {
		resolver_wait_for_age(resolver, left_s);
		return;
	}
	AUTO_FREE char *what = format_string("thread %s is %s with SIG%s blocked, though that "
					     "signal is pending and has a handler",
					     actor_label(first).text, actor_doing(first), name);
	snapshot_add_unseen(
		builder->snapshot,
		(struct unseen){UNSEEN_END, what,
				"unblock it for that wait; a mask is inherited, even across exec",
				first->pid});
}

void describe_halts(struct builder *builder, struct resolver_process *process)
{
	if (!process->state.host)
		return;
	struct arena *arena = &builder->snapshot->arena;
	doubt_pending_signal(builder, &process->state);
	struct halt freeze = explain_freeze(arena, process), stop = {0};
	if (freeze.doing)
		process->frozen_at = builder->resolver->now;
	vec_each (each, &process->state.tasks) {
		const struct task *task = *each;
		struct actor *actor = builder_actor(builder, task);
		if (actor->state == THREAD_STOPPED && !stop.doing)
			stop = explain_stop(arena, task);
		struct halt halt = actor->state == THREAD_STOPPED && stop.doing ? stop : freeze;
		if (actor->state == THREAD_EXITED)
			continue;
		if (halt.doing) {
			double least_s = fmax(builder->resolver->options.settle_s, LEAST_TRACED_S);
			actor->state = THREAD_STOPPED;
			actor->doing = halt.doing;
			actor->remedy = halt.must_last && actor_wait_s(actor) < least_s
						? NULL
						: halt.remedy;
		} else if (actor->state == THREAD_UNINTERRUPTIBLE && !actor->waits_for &&
			   !(task->sample.at_instant && actor_wait_s(actor) < LEAST_TRACED_S)) {
			describe_uninterruptible(arena, actor, task);
		}
	}
}
