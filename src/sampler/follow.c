#include "sampler/follow.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "analysis/graph.h"
#include "base/text.h"
#include "locks/families.h"

enum { MAX_PROBES = 64 };
static const double PROBE_AGAIN_S = 0.1, OPEN_AGAIN_S = 1, LINGER_S = 2;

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
	vec_free(&sampler->unswept);
}

static struct observed *open_other(struct sampler *sampler, pid_t pid, bool needed)
{
	struct observed *process = NULL;
	struct error *error = pid == getpid() ? NULL : observed_open(sampler, pid, &process);
	if (error && error->code != ESRCH && error->code != EAGAIN && error->code != EIO)
		vec_push(&sampler->passed_over,
			 (struct passed_over){pid, sampler->now + OPEN_AGAIN_S, !needed,
					      needed ? format_string("process %d is left out: %s",
								     pid, error->message)
						     : NULL});
	error_destroy(error);
	if (process)
		vec_push(&sampler->processes, process);
	return process;
}

static void put_followed_last(struct sampler *sampler)
{
	struct observed **list = sampler->processes.at;
	for (size_t i = 1; i < sampler->processes.count; i++) {
		for (size_t at = i; at && list[at - 1]->followed && !list[at]->followed; at--) {
			struct observed *moved = list[at];
			list[at] = list[at - 1];
			list[at - 1] = moved;
		}
	}
}

void follow_children(struct sampler *sampler)
{
	expire_notes(sampler, sampler->now);
	if (!sampler->options.children || sampler->now < sampler->tree_expires)
		return;
	double work = work_done();
	pid_list tree = {0};
	vec_each (process, &sampler->processes)
		if (!(*process)->followed)
			vec_push(&tree, (*process)->live->target.pid);
	size_t known = tree.count;
	sampler->tree_cut = !host_add_descendants(&live_host, &tree, MAX_TREE);
	sampler->tree_expires = repeat_after(work, 0);
	for (size_t i = known; i < tree.count; i++) {
		struct observed *process = sampler_process(sampler, tree.at[i]);
		if (!process && !is_passed_over(sampler, tree.at[i], true))
			process = open_other(sampler, tree.at[i], true);
		if (process) {
			process->followed = false;
			process->descendant = true;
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
		return host_open_file(&live_host, tid, (int)call->args[0], &file) &&
		       S_ISFIFO(file.mode);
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

// The shell or script that runs us waits only until we are done.
static bool is_our_ancestor(pid_t pid)
{
	enum { MAX_GENERATIONS = 64 };
	struct proc_stat stat = {.parent = getppid()};
	for (int i = 0; i < MAX_GENERATIONS && stat.parent && stat.parent != pid; i++)
		if (!host_stat(&live_host, stat.parent, &stat))
			return false;
	return stat.parent == pid;
}

// From /proc alone: whether every thread is in a call that could be part of a cycle.
static bool could_be_stuck(pid_t pid, const struct arch *arch)
{
	pid_list tids = {0};
	bool stuck = !is_our_ancestor(pid) && host_list(&live_host, &tids, "/proc/%d/task", pid);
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
	return holder->pid && !holder->gone && !sampler_process(sampler, holder->pid);
}

// Where any holder can end the wait, one that is free to act is the end of the chain.
static bool has_free_holder(const struct lock *lock)
{
	vec_each (holder, &lock->holders) {
		const struct actor *thread = holder->actor;
		if (lock->any_holder && thread &&
		    (!thread->waits_for || thread->waits_for->kind->role == ROLE_EVENT))
			return true;
	}
	return false;
}

static bool could_close_cycle(struct sampler *sampler, const struct lock *lock)
{
	const struct arch *arch = sampler->processes.at[0]->live->target.arch;
	size_t outside = 0;
	if (has_free_holder(lock))
		return false;
	vec_each (holder, &lock->holders) {
		if (is_outside(sampler, holder) &&
		    (++outside > MAX_PROBES || is_passed_over(sampler, holder->pid, false)))
			return false;
	}
	vec_each (holder, &lock->holders) {
		double work = work_done();
		if (is_outside(sampler, holder) && !could_be_stuck(holder->pid, arch)) {
			vec_push(&sampler->passed_over,
				 (struct passed_over){holder->pid,
						      repeat_after(work, PROBE_AGAIN_S), true,
						      NULL});
			return false;
		}
	}
	return true;
}

enum { UNREACHED, REACHED, BEHIND_LOCK };

// For each lock: whether a chain from a named process leads to it, and whether through a lock.
static unsigned char *trace_chains(const struct snapshot *snapshot)
{
	unsigned char *marks = allocate(snapshot->locks.count + 1, 1);
	VEC(const struct lock *) open = {0};
	vec_each (thread, &snapshot->actors) {
		const struct lock *lock = (*thread)->waits_for;
		if (!lock || marks[lock->index] ||
		    snapshot_process(snapshot, (*thread)->pid)->followed)
			continue;
		marks[lock->index] = lock->kind->role == ROLE_LOCK ? BEHIND_LOCK : REACHED;
		vec_push(&open, lock);
	}
	while (open.count) {
		const struct lock *lock = open.at[--open.count];
		if (has_free_holder(lock))
			continue;
		vec_each (holder, &lock->holders) {
			const struct lock *next = holder->actor ? holder->actor->waits_for : NULL;
			if (next && marks[next->index] < marks[lock->index]) {
				marks[next->index] = marks[lock->index];
				vec_push(&open, next);
			}
		}
	}
	vec_free(&open);
	return marks;
}

// Whoever feeds a program's input, such as the shell that started it, has simply nothing to say.
// Its own child may be worth a look.
static bool explains_lock(const unsigned char *marks, const struct lock *lock,
			  const struct holder *holder)
{
	struct proc_stat stat;
	if (marks[lock->index] != BEHIND_LOCK)
		return false;
	return lock->kind != &kind_empty_pipe ||
	       (holder->tid == holder->pid && host_stat(&live_host, holder->pid, &stat) &&
		stat.parent == lock->pid);
}

static size_t count_followed(const struct sampler *sampler)
{
	size_t count = 0;
	vec_each (process, &sampler->processes)
		count += (*process)->followed;
	return count;
}

void follow_holders(struct sampler *sampler, const struct snapshot *snapshot)
{
	AUTO_FREE unsigned char *marks = trace_chains(snapshot);
	vec_each (entry, &snapshot->locks) {
		const struct lock *lock = *entry;
		bool needed = false;
		vec_each (holder, &lock->holders)
			needed |= explains_lock(marks, lock, holder);
		if (!marks[lock->index] || (!needed && !could_close_cycle(sampler, lock)))
			continue;
		vec_each (holder, &lock->holders) {
			if (!is_outside(sampler, holder) ||
			    is_passed_over(sampler, holder->pid, needed))
				continue;
			if (count_followed(sampler) >= MAX_FOLLOWED) {
				sampler->follow_cut = true;
				return;
			}
			struct observed *process = open_other(sampler, holder->pid, needed);
			if (process) {
				process->followed = true;
				fd_index_predate_sweep(&sampler->machine);
			}
		}
	}
}

static void note_cycle(const node_list *cycle, void *context)
{
	vec_each (node, cycle)
		if ((*node)->lock)
			((bool *)context)[(*node)->lock->index] = true;
}

bool follow_prove(struct sampler *sampler, struct snapshot *snapshot)
{
	sampler->cycle_in_doubt = false;
	if (!sampler->unswept.count)
		return false;
	AUTO_FREE bool *in_cycle = allocate(snapshot->locks.count, sizeof(bool));
	vec_each (lock, &sampler->unswept)
		(*lock)->more_holders = false;
	struct graph graph;
	graph_init(&graph, snapshot);
	graph_mark_stuck(&graph, true);
	graph_cycles(&graph, note_cycle, in_cycle);
	graph_deinit(&graph);
	bool wanted = false;
	vec_each (lock, &sampler->unswept) {
		(*lock)->more_holders = true;
		wanted |= in_cycle[(*lock)->index];
	}
	// Still so after a sweep that came after every thread in it.
	sampler->cycle_in_doubt = wanted && fd_index_swept_at(&sampler->machine) == sampler->now;
	if (!wanted || sampler->now < sampler->prove_after)
		return false;
	double work = work_done();
	fd_index_sweep(&sampler->machine);
	sampler->prove_after = repeat_after(work, 0);
	return true;
}

static void mark_needed(struct sampler *sampler, pid_t pid)
{
	struct observed *process = sampler_process(sampler, pid);
	if (process)
		process->needed_until = sampler->now + LINGER_S;
}

static void mark_what_explains(struct sampler *sampler, const struct snapshot *snapshot)
{
	AUTO_FREE unsigned char *marks = trace_chains(snapshot);
	vec_each (lock, &snapshot->locks)
		vec_each (holder, &(*lock)->holders)
			if (explains_lock(marks, *lock, holder))
				mark_needed(sampler, holder->pid);
	vec_each (finding, &snapshot->findings) {
		bool reached = false;
		vec_each (lock, &finding->locks)
			reached |= marks[(*lock)->index];
		if (!reached || !finding->kind->is_hang)
			continue;
		vec_each (thread, &finding->actors)
			mark_needed(sampler, (*thread)->pid);
		vec_each (thread, &finding->queued)
			mark_needed(sampler, (*thread)->pid);
	}
}

bool follow_prune(struct sampler *sampler, const struct snapshot *snapshot, double work_before)
{
	double again = repeat_after(work_before, OPEN_AGAIN_S);
	if (count_followed(sampler))
		mark_what_explains(sampler, snapshot);
	size_t kept = 0, before = sampler->processes.count;
	for (size_t i = 0; i < before; i++) {
		struct observed *process = sampler->processes.at[i];
		bool dull = process->followed && process->needed_until < sampler->now;
		bool changed = (process->followed || process->descendant) &&
			       live_target_check(process->live) != LIVE_SAME;
		// The last of a tree stays, for the next look to say what became of it.
		if ((!dull && !changed) || (!kept && !process->followed && i + 1 == before)) {
			sampler->processes.at[kept++] = process;
			continue;
		}
		if (changed)
			sampler->tree_expires = 0;
		else if (process->needed_until == 0)
			vec_push(
				&sampler->passed_over,
				(struct passed_over){process->live->target.pid, again, true, NULL});
		observed_close(sampler, process);
	}
	sampler->processes.count = kept;
	return kept < before;
}

void follow_warn(const struct sampler *sampler, struct snapshot *snapshot)
{
	vec_each (note, &sampler->passed_over)
		if (note->warning)
			snapshot_warn(snapshot, "%s", note->warning);
	if (sampler->follow_cut && count_followed(sampler))
		snapshot_warn(snapshot,
			      "waits lead into more than %d other processes, and the rest are "
			      "left out; name them with -p, or use --children",
			      MAX_FOLLOWED);
	if (sampler->tree_cut)
		snapshot_warn(snapshot,
			      "--children takes %d processes, and the rest are left out; name a "
			      "process further down the tree",
			      MAX_TREE);
	if (sampler->cycle_in_doubt)
		snapshot_warn(
			snapshot,
			"waits across processes form a cycle, but a process that lockwatch "
			"could not read may share a descriptor in it; run as root to be sure");
}
