#include "analysis/summary.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum { MAX_NAMED_MEMBERS = 4, MAX_CHAIN = 6 };

static int interest(const struct holder *holder)
{
	if (holder->gone)
		return 4;
	if (!holder->thread)
		return 0;
	if (holder->thread->waits_for && holder->thread->waits_for->role != ROLE_EVENT)
		return 3;
	return holder->thread->waits_for ? 1 : 2;
}

const struct holder *telling_holder(const struct lock *lock)
{
	const struct holder *best = NULL;
	vec_each (holder, &lock->holders)
		if (!best || interest(holder) > interest(best))
			best = holder;
	return best;
}

static void put_thread(FILE *out, const struct snapshot *snapshot, const struct thread *thread)
{
	if (snapshot->processes.count > 1 && thread->tid == thread->pid)
		fprintf(out, "pid %s", thread_label(thread).text);
	else if (snapshot->processes.count > 1)
		fprintf(out, "thread %s of pid %d", thread_label(thread).text, thread->pid);
	else
		fprintf(out, "thread %s", thread_label(thread).text);
}

static void put_holder(FILE *out, const struct snapshot *snapshot, const struct holder *holder)
{
	if (holder->thread)
		put_thread(out, snapshot, holder->thread);
	else if (holder->tid)
		fprintf(out, "%s %s",
			holder->tid == holder->pid && !holder->gone ? "pid" : "thread",
			holder_label(holder).text);
	else
		fputs("a thread", out);
	if (holder->evidence == EVIDENCE_INFERRED)
		fputs(" (inferred)", out);
}

static void put_waiters(FILE *out, const struct snapshot *snapshot, const struct finding *finding,
			const char *singular, const char *plural_verb)
{
	if (finding->threads.count == 1)
		put_thread(out, snapshot, finding->threads.at[0]);
	else
		fprintf(out, "%zu threads", finding->threads.count);
	fprintf(out, " %s %s", finding->threads.count == 1 ? singular : plural_verb,
		lock_label(finding->locks.at[0]).text);
}

static void put_queue(FILE *out, size_t count, const char *more)
{
	if (count)
		fprintf(out, "; %zu %sthread%s queued behind it", count, more,
			count == 1 ? " is" : "s are");
}

static const struct holder *holder_among(const struct lock *lock, const struct thread *thread)
{
	vec_each (holder, &lock->holders)
		if (holder->thread == thread)
			return holder;
	return NULL;
}

// Points at the handler, and at what it interrupted.
static void put_interruption(FILE *out, const struct stack *stack)
{
	for (size_t i = 1; i + 1 < stack->count; i++) {
		if (!stack->frames[i].signal)
			continue;
		// The outermost libc frame is the call that the program made.
		size_t call = i + 1;
		while (call + 1 < stack->count && stack->frames[call].runtime &&
		       stack->frames[call + 1].runtime)
			call++;
		fprintf(out, ": its signal handler %s interrupted %s",
			frame_name(&stack->frames[i - 1]).text,
			frame_place(&stack->frames[call]).text);
		if (stack->frames[call].runtime && call + 1 < stack->count)
			fprintf(out, ", called from %s",
				frame_place(&stack->frames[call + 1]).text);
		return;
	}
}

static void put_edge(FILE *out, const struct snapshot *snapshot, const struct thread *thread,
		     const struct thread *next)
{
	const struct lock *lock = thread->waits_for;
	const struct holder *holder = holder_among(lock, next);
	if (lock->role != ROLE_LOCK)
		fprintf(out, " is %s, which depends on ", thread->doing);
	else
		fprintf(out, " %s %s, %s ", thread->spinning ? "spins on" : "waits for",
			lock_label(lock).text, holder ? "held by" : "behind");
	if (holder)
		put_holder(out, snapshot, holder);
	else
		put_thread(out, snapshot, next);
}

static void put_deadlock(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	size_t count = finding->threads.count;
	struct thread *const *members = finding->threads.at;
	if (count > 1)
		fprintf(out, "%zu threads are deadlocked: ", count);
	put_thread(out, snapshot, members[0]);
	if (count == 1 && members[0]->waits_for->role == ROLE_LOCK) {
		fprintf(out, " is deadlocked on %s, which it already holds%s",
			lock_label(members[0]->waits_for).text,
			finding->inferred ? " (inferred)" : "");
		put_interruption(out, members[0]->stack);
	} else if (count == 1) {
		fprintf(out, " is deadlocked: it is %s, which only it could end",
			members[0]->doing);
	}
	for (size_t i = 0; count > 1 && i < count && i < MAX_NAMED_MEMBERS; i++) {
		fputs(i ? ", which" : "", out);
		put_edge(out, snapshot, members[i], members[(i + 1) % count]);
	}
	if (count > MAX_NAMED_MEMBERS)
		fputs(", and so on round the cycle", out);
	put_queue(out, finding->queued.count, "more ");
}

static void put_activity(FILE *out, const struct thread *thread)
{
	const struct frame *own = stack_own_frame(thread->stack);
	fprintf(out, "is %s", thread->doing ?: thread_state_name(thread->state));
	if (own && !own->runtime)
		fprintf(out, " in %s", frame_place(own).text);
}

// What the holder is doing, and what whoever it depends on is doing. Returns the last thread of
// that chain in a process that the user named.
static struct thread *put_chain(FILE *out, const struct snapshot *snapshot, struct thread *thread,
				const struct lock *start)
{
	struct thread *root = thread;
	for (int steps = 0; thread && steps < MAX_CHAIN; steps++) {
		const struct process *process = snapshot_process(snapshot, thread->pid);
		root = process && process->followed ? root : thread;
		put_activity(out, thread);
		const struct lock *lock = thread->waits_for;
		const struct holder *next = lock ? telling_holder(lock) : NULL;
		if (!next || next->thread == thread)
			break;
		if (lock == start) {
			fputs(", closing a cycle that is not proven to last", out);
			break;
		}
		bool is_pipe = strcmp(lock->kind, "pipe") == 0;
		fputs(lock->role == ROLE_LOCK ? ", held by "
		      : is_pipe		      ? ", which "
					      : ", and so for ",
		      out);
		put_holder(out, snapshot, next);
		if (is_pipe)
			fputs(name_matches(lock->detail, "full*") ? " reads" : " writes", out);
		thread = next->thread;
		fputs(!thread ? "" : is_pipe ? "; that " : ", which ", out);
	}
	return root;
}

static void put_priorities(FILE *out, const struct thread *holder, const struct finding *finding)
{
	vec_each (waiter, &finding->threads) {
		if ((*waiter)->spinning && (*waiter)->rt_priority > holder->rt_priority) {
			fprintf(out,
				"; priority inversion: it has real-time priority %d, and thread %s "
				"spins at priority %d",
				holder->rt_priority, thread_label(*waiter).text,
				(*waiter)->rt_priority);
			return;
		}
	}
}

static void put_stall(FILE *out, const struct snapshot *snapshot, struct finding *finding)
{
	const struct lock *lock = finding->locks.at[0];
	const struct holder *holder = telling_holder(lock);
	if (!holder) {
		put_waiters(out, snapshot, finding, "is stuck waiting for",
			    "are stuck waiting for");
		fputs(lock->state == LOCK_FREE ? ", which is free" : ", whose holder is unknown",
		      out);
		if (lock->note)
			fprintf(out, " (%s)", lock->note);
		put_queue(out, finding->queued.count, "more ");
		return;
	}
	put_holder(out, snapshot, holder);
	fprintf(out, " holds %s", lock_label(lock).text);
	if (!lock->address && holder->reason)
		fprintf(out, " (%s)", holder->reason);
	if (holder->thread) {
		fputs(" and ", out);
		finding->root = put_chain(out, snapshot, holder->thread, lock);
		put_priorities(out, holder->thread, finding);
	}
	put_queue(out, finding->threads.count + finding->queued.count, "");
}

static void put_dead_end(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	const struct lock *lock = finding->locks.at[0];
	const struct holder *holder = telling_holder(lock);
	if (finding->kind == FINDING_LOST_WAKEUP) {
		put_waiters(out, snapshot, finding, "sleeps on", "sleep on");
		fputs(", which is free: the wake-up was lost", out);
	} else if (finding->kind == FINDING_INVALID_LOCK) {
		put_waiters(out, snapshot, finding, "waits on", "wait on");
		fprintf(out, ", which is no longer a valid %s (%s)", lock->kind, lock->note ?: "?");
	} else if (holder) {
		put_waiters(out, snapshot, finding, "waits for", "wait for");
		fputs(lock->role == ROLE_LOCK ? ", whose owner, " : ", but ", out);
		put_holder(out, snapshot, holder);
		fprintf(out, "%s %s", lock->role == ROLE_LOCK ? "," : "",
			holder->reason ?: "no longer exists");
		const struct frame *last =
			holder->last_stack ? stack_own_frame(holder->last_stack) : NULL;
		if (last)
			fprintf(out, "; it was last seen in %s", frame_place(last).text);
	}
	put_queue(out, finding->queued.count, "more ");
}

void summarise(struct snapshot *snapshot, struct finding *finding)
{
	char text[4096] = "";
	FILE *out = fmemopen(text, sizeof(text) - 1, "w");
	if (out) {
		if (finding->kind == FINDING_DEADLOCK)
			put_deadlock(out, snapshot, finding);
		else if (finding->kind == FINDING_STALL)
			put_stall(out, snapshot, finding);
		else
			put_dead_end(out, snapshot, finding);
		fputc('.', out);
		fclose(out);
	}
	if (text[0] == 't' || text[0] == 'p' || text[0] == 'a')
		text[0] = (char)(text[0] - 'a' + 'A');
	finding->summary = arena_copy(&snapshot->arena, text);
}
