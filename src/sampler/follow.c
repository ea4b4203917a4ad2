#include "sampler/follow.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "model/verdict.h"
#include "os/cgroups.h"
#include "os/fd_index.h"
#include "resolve/chains.h"
#include "sampler/limits.h"

static bool is_passed_over(const struct sampler *sampler, pid_t pid, bool needed)
{
	vec_each (note, &sampler->passed_over)
		if (note->pid == pid && !(needed && note->dull))
			return true;
	return false;
}

static void expire_notes(struct sampler *sampler, double now)
{
	size_t kept = 0;
	vec_each (note, &sampler->passed_over) {
		if (note->until > now)
			sampler->passed_over.at[kept++] = *note;
		else
			free(note->warning);
	}
	sampler->passed_over.count = kept;
}

void follow_forget(struct sampler *sampler)
{
	expire_notes(sampler, INFINITY);
	vec_free(&sampler->passed_over);
}

static struct resolver_process *open_other(struct sampler *sampler, pid_t pid, bool needed)
{
	struct resolver_process *process = NULL;
	struct error *error = pid == getpid() ? NULL : process_open(sampler, pid, false, &process);
	if (error && error->code != ESRCH && error->code != EAGAIN && error->code != EIO)
		vec_push(&sampler->passed_over,
			 (struct passed_over){pid, sampler->capture.now + OPEN_AGAIN_S, !needed,
					      needed ? format_string("process %d is left out: %s",
								     pid, error->message)
						     : NULL});
	error_destroy(error);
	if (process)
		vec_push(&sampler->resolver.processes, process);
	return process;
}

static void put_followed_last(struct sampler *sampler)
{
	struct resolver_process **list = sampler->resolver.processes.at;
	for (size_t i = 1; i < sampler->resolver.processes.count; i++) {
		for (size_t at = i; at && list[at - 1]->followed && !list[at]->followed; at--) {
			struct resolver_process *moved = list[at];
			list[at] = list[at - 1];
			list[at - 1] = moved;
		}
	}
}

void follow_children(struct sampler *sampler)
{
	expire_notes(sampler, sampler->capture.now);
	if (!sampler->options.children || sampler->capture.now < sampler->tree_expires)
		return;
	double work = work_done();
	pid_list tree = {0};
	vec_each (process, &sampler->resolver.processes)
		if (!(*process)->followed)
			vec_push(&tree, (*process)->state.target->pid);
	size_t known = tree.count;
	sampler->tree_cut = !host_add_descendants(&live_host, &tree, MAX_TREE);
	sampler->tree_expires = repeat_after(work, 0);
	for (size_t i = known; i < tree.count; i++) {
		struct resolver_process *process = resolver_find(&sampler->resolver, tree.at[i]);
		if (!process && !is_passed_over(sampler, tree.at[i], true))
			process = open_other(sampler, tree.at[i], true);
		if (process) {
			process->followed = false;
			attachment_of(process)->descendant = true;
		}
	}
	vec_free(&tree);
	put_followed_last(sampler);
}

static bool is_untimed_wait(pid_t tid, const struct syscall_state *call)
{
	struct futex_call futex = futex_call_of(call);
	struct open_file file;
	switch (call->id) {
	case CALL_READ:
	case CALL_WRITE:
	case CALL_RECEIVE:
	case CALL_SEND:
		return host_open_file(&live_host, tid, (int)call->args[0], &file) &&
		       (S_ISFIFO(file.mode) || S_ISSOCK(file.mode));
	case CALL_POLL:
		return !call->args[2] || (int32_t)call->args[2] == -1;
	case CALL_SELECT:
		return !call->args[4];
	case CALL_WAIT4:
	case CALL_WAITID:
	case CALL_VFORK:
	case CALL_CLONE:
	case CALL_FLOCK:
	case CALL_FCNTL:
		return true;
	default:
		return futex.waiting && !futex.timed;
	}
}

// From /proc alone: whether it is halted, or every thread is in a call that could be part of a
// cycle.
static bool could_be_stuck(pid_t pid, const struct arch *arch)
{
	if (host_is_halted(&live_host, pid))
		return true;
	pid_list tids = {0};
	// The shell or script that runs us waits only until we are done.
	bool stuck = !host_is_ancestor(&live_host, pid, getpid()) &&
		     host_list(&live_host, &tids, "/proc/%d/task", pid);
	for (size_t i = 0; i < tids.count && stuck; i++) {
		char text[256];
		struct syscall_state call;
		struct registers registers;
		stuck = (proc_read(AT_FDCWD, text, sizeof(text), "/proc/%d/syscall", tids.at[i]) >
				 0 &&
			 proc_parse_syscall(text, arch, &call, &registers) &&
			 is_untimed_wait(tids.at[i], &call)) ||
			(tids.count > 1 && !host_process_of(&live_host, tids.at[i]));
	}
	vec_free(&tids);
	return stuck;
}

static bool is_outside(const struct sampler *sampler, const struct holder *holder)
{
	return !holder->actor && holder->pid && !holder->gone &&
	       !resolver_find(&sampler->resolver, holder->pid);
}

static bool could_close_cycle(struct sampler *sampler, const struct lock *lock)
{
	const struct arch *arch = sampler->resolver.processes.at[0]->state.target->arch;
	size_t outside = 0;
	vec_each (holder, &lock->holders) {
		if (is_outside(sampler, holder) &&
		    (++outside > MAX_PROBES || is_passed_over(sampler, holder->pid, false)))
			return false;
	}
	vec_each (holder, &lock->holders) {
		if (!is_outside(sampler, holder))
			continue;
		double work = work_done();
		if (!could_be_stuck(holder->pid, arch)) {
			vec_push(&sampler->passed_over,
				 (struct passed_over){holder->pid,
						      repeat_after(work, PROBE_AGAIN_S), true,
						      NULL});
			return false;
		}
	}
	return true;
}

static size_t count_followed(const struct sampler *sampler)
{
	size_t count = 0;
	vec_each (process, &sampler->resolver.processes)
		count += (*process)->followed;
	return count;
}

// With insists, though it explained nothing a moment ago. With matters, a failure is told.
static void follow_process(struct sampler *sampler, pid_t pid, bool insists, bool matters)
{
	if (resolver_find(&sampler->resolver, pid) || is_passed_over(sampler, pid, insists))
		return;
	sampler->follow_cut |= count_followed(sampler) >= MAX_FOLLOWED;
	struct resolver_process *process =
		sampler->follow_cut ? NULL : open_other(sampler, pid, matters);
	if (!process)
		return;
	process->followed = true;
	process_sample(sampler, process);
	fd_index_predate_sweep(&sampler->host);
}

static bool is_blocked_writing(pid_t pid, const struct arch *arch)
{
	AUTO_FREE char *text = host_read(&live_host, "/proc/%d/syscall", pid);
	struct syscall_state call;
	struct registers registers;
	return text && proc_parse_syscall(text, arch, &call, &registers) &&
	       (call.id == CALL_WRITE || call.id == CALL_SEND) && is_untimed_wait(pid, &call);
}

// A parent that polls for its child's end shows no wait, though it may have left the child's output
// unread.
static void follow_blocked_children(struct sampler *sampler)
{
	pid_list children = {0};
	const struct resolver *resolver = &sampler->resolver;
	vec_each (process, &resolver->processes)
		if (!(*process)->followed && !resolver->options.brief &&
		    (*process)->state.tasks.count <= MAX_PROBES)
			host_children(&live_host, (*process)->state.target->pid, &children);
	for (size_t i = 0; i < children.count && i < MAX_PROBES; i++)
		if (is_blocked_writing(children.at[i],
				       resolver->processes.at[0]->state.target->arch))
			follow_process(sampler, children.at[i], false, false);
	vec_free(&children);
}

static bool open_holders(struct sampler *sampler)
{
	size_t known = sampler->resolver.processes.count;
	sampler->follow_cut = false;
	vec_each (need, &sampler->resolver.needs) {
		if (need->kind != NEED_HOLDERS ||
		    (!need->explains && !need->awaited && !could_close_cycle(sampler, need->lock)))
			continue;
		vec_each (holder, &need->lock->holders)
			if (is_outside(sampler, holder))
				follow_process(sampler, holder->pid, need->explains,
					       need->explains || need->awaited);
	}
	vec_each (pid, &sampler->resolver.sharers)
		follow_process(sampler, *pid, false, true);
	follow_blocked_children(sampler);
	return sampler->resolver.processes.count > known;
}

static bool sweep_for_proof(struct sampler *sampler, struct snapshot *snapshot)
{
	double now = sampler->capture.now;
	bool wanted = chains_need_sweep(&sampler->resolver, snapshot);
	// Still so after a sweep that came after every thread in it.
	sampler->cycle_in_doubt = wanted && fd_index_swept_at(&sampler->host) == now;
	if (!wanted || now < sampler->sweep_after)
		return false;
	double work = work_done();
	fd_index_sweep(&sampler->host);
	sampler->sweep_after = repeat_after(work, 0);
	return true;
}

static void mark_needed(struct sampler *sampler, const struct snapshot *snapshot)
{
	pid_list needed = chains_explaining(&sampler->resolver, snapshot);
	vec_each (pid, &needed) {
		struct resolver_process *process = resolver_find(&sampler->resolver, *pid);
		if (process)
			attachment_of(process)->needed_until = sampler->capture.now + LINGER_S;
	}
	vec_free(&needed);
}

static bool prune(struct sampler *sampler, const struct snapshot *snapshot)
{
	double again = repeat_after(sampler->work_before_pass, OPEN_AGAIN_S);
	if (count_followed(sampler))
		mark_needed(sampler, snapshot);
	size_t kept = 0, before = sampler->resolver.processes.count;
	for (size_t i = 0; i < before; i++) {
		struct resolver_process *process = sampler->resolver.processes.at[i];
		bool dull = process->followed &&
			    attachment_of(process)->needed_until < sampler->capture.now;
		bool changed = (process->followed || attachment_of(process)->descendant) &&
			       process_status(process) != LIVE_SAME;
		// The last of a tree stays, for the next pass to say what became of it.
		if ((!dull && !changed) || (!kept && !process->followed && i + 1 == before)) {
			sampler->resolver.processes.at[kept++] = process;
			continue;
		}
		if (changed)
			sampler->tree_expires = 0;
		else if (attachment_of(process)->needed_until == 0)
			vec_push(&sampler->passed_over,
				 (struct passed_over){process->state.target->pid, again, true,
						      NULL});
		process_close(process);
	}
	sampler->resolver.processes.count = kept;
	return kept < before;
}

bool follow(struct sampler *sampler, struct snapshot *snapshot, bool looks_again,
	    enum following *stage)
{
	if (*stage == FOLLOW_HOLDERS && !open_holders(sampler))
		*stage = FOLLOW_SWEEP;
	if (*stage == FOLLOW_SWEEP && !sweep_for_proof(sampler, snapshot))
		*stage = FOLLOW_PRUNE;
	return *stage != FOLLOW_PRUNE || (!looks_again && prune(sampler, snapshot));
}

static void warn_unseen(struct snapshot *snapshot, const char *what, const char *next)
{
	snapshot_warn(snapshot, "%s; %s", what, next);
	snapshot_add_unseen(snapshot, (struct unseen){UNSEEN_END, what, next, 0});
}

void follow_warn(const struct sampler *sampler, struct snapshot *snapshot)
{
	vec_each (note, &sampler->passed_over) {
		if (!note->warning)
			continue;
		snapshot_warn(snapshot, "%s", note->warning);
		AUTO_FREE char *what = format_string("process %d could not be read", note->pid);
		snapshot_add_unseen(
			snapshot,
			(struct unseen){UNSEEN_END, what,
					"run lockwatch as root, or see the warning for why",
					note->pid});
	}
	_Static_assert(MAX_FOLLOWED == 32 && MAX_TREE == 512, "as the warnings say");
	if (sampler->follow_cut)
		warn_unseen(
			snapshot,
			"waits lead into more than 32 other processes, and the rest are left out",
			"name them with -p, or use --children");
	if (sampler->tree_cut)
		warn_unseen(snapshot, "--children takes 512 processes, and the rest are left out",
			    "name a process further down the tree");
	if (sampler->cycle_in_doubt)
		warn_unseen(snapshot,
			    "waits across processes form a cycle, but a process that lockwatch "
			    "could not read may share a descriptor in it",
			    "run as root to be sure");
}
