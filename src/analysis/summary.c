#include "analysis/summary.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum { MAX_NAMED_MEMBERS = 4, MAX_CHAIN = 4 };

static const char *held_by(const struct lock *lock)
{
	return lock->kind->guards_initialiser ? "being initialised by" : "held by";
}

static int interest(const struct holder *holder)
{
	if (holder->gone)
		return 4;
	if (!holder->thread)
		return 0;
	if (holder->thread->waits_for && holder->thread->waits_for->kind->role != ROLE_EVENT)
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

static void put_identity(FILE *out, const struct snapshot *snapshot, const struct holder *holder)
{
	if (holder->thread)
		put_thread(out, snapshot, holder->thread);
	else if (holder->tid)
		fprintf(out, "%s %s",
			holder->tid == holder->pid && !holder->gone ? "pid" : "thread",
			holder_label(holder).text);
	else
		fputs("a thread", out);
}

static void put_evidence(FILE *out, const struct holder *holder)
{
	if (holder && holder->evidence == EVIDENCE_INFERRED)
		fputs(" (inferred)", out);
}

static void put_holder(FILE *out, const struct snapshot *snapshot, const struct holder *holder)
{
	put_identity(out, snapshot, holder);
	put_evidence(out, holder);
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

// With again, next has been introduced already, and its id is enough.
static void put_edge(FILE *out, const struct snapshot *snapshot, const struct thread *thread,
		     const struct thread *next, bool again)
{
	const struct lock *lock = thread->waits_for;
	const struct holder *holder = lock_holder(lock, next);
	if (lock->kind == &kind_join)
		fputs(" waits to join ", out);
	else if (lock->kind->role != ROLE_LOCK)
		fprintf(out, " is %s, and so waits for ", thread->doing);
	else
		fprintf(out, " %s %s, %s ", thread->spinning ? "spins on" : "waits for",
			lock_label(lock).text, holder ? held_by(lock) : "behind");
	if (again)
		fprintf(out, "%s %d",
			snapshot->processes.count > 1 && next->tid == next->pid ? "pid" : "thread",
			next->tid);
	else
		put_thread(out, snapshot, next);
	put_evidence(out, holder);
}

// The member that this one waits for. Where cycles overlap, that may not be the next in the list.
static size_t successor(const struct finding *finding, size_t member)
{
	size_t count = finding->threads.count;
	for (size_t ahead = 1; ahead <= count; ahead++)
		if (lock_holder(finding->threads.at[member]->waits_for,
				finding->threads.at[(member + ahead) % count]))
			return (member + ahead) % count;
	return member + 1 < count ? member + 1 : 0;
}

static void put_cycle(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	struct thread *const *members = finding->threads.at;
	size_t at = 0;
	for (int named = 0; named < MAX_NAMED_MEMBERS; named++) {
		size_t next = successor(finding, at);
		fputs(named ? ", which" : "", out);
		if (members[at]->waits_for->kind->role != ROLE_LOCK &&
		    !members[at]->waits_for->holders.count) {
			fprintf(out, " is %s; no thread can end that wait, as all are blocked",
				members[at]->doing);
			return;
		}
		put_edge(out, snapshot, members[at], members[next], next == 0);
		if (next <= at)
			return;
		at = next;
	}
	fputs(", and so on round the cycle", out);
}

static void put_self_deadlock(FILE *out, const struct finding *finding)
{
	const struct thread *thread = finding->threads.at[0];
	const struct lock *lock = thread->waits_for;
	if (lock->kind->role != ROLE_LOCK) {
		fprintf(out, " is %s, which only it could end", thread->doing);
		return;
	}
	fprintf(out, " %s %s, which it %s%s", thread->spinning ? "spins on" : "waits for",
		lock_label(lock).text,
		lock->kind->guards_initialiser ? "is itself initialising" : "already holds",
		finding->inferred ? " (inferred)" : "");
	put_interruption(out, thread->stack);
}

static void put_deadlock(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	size_t count = finding->threads.count;
	if (count > 2)
		fprintf(out, "%zu threads wait for each other: ", count);
	put_thread(out, snapshot, finding->threads.at[0]);
	if (count == 1)
		put_self_deadlock(out, finding);
	else
		put_cycle(out, snapshot, finding);
	put_queue(out, finding->queued.count, "more ");
}

static void put_activity(FILE *out, const struct thread *thread)
{
	const struct frame *own = stack_own_frame(thread->stack);
	fprintf(out, "is %s", thread->doing ?: thread_state_name(thread->state));
	if (own && !own->runtime)
		fprintf(out, " in %s", frame_place(own).text);
}

static const struct holder *next_in_chain(const struct thread *thread)
{
	const struct holder *next = thread->waits_for ? telling_holder(thread->waits_for) : NULL;
	return next && next->thread != thread ? next : NULL;
}

// Leads from what a thread is doing to whom that depends on. A join has named the thread already.
static void put_link(FILE *out, const struct snapshot *snapshot, const struct lock *lock,
		     const struct holder *next)
{
	if (lock->kind == &kind_join) {
		fputs(next->thread ? "; that thread " : "", out);
		return;
	}
	bool is_pipe = lock->kind->other_end;
	if (lock->kind->role == ROLE_LOCK)
		fprintf(out, ", %s ", held_by(lock));
	else
		fputs(is_pipe ? ", which " : ", and so for ", out);
	put_holder(out, snapshot, next);
	if (is_pipe)
		fprintf(out, " %s", lock->kind->other_end);
	fputs(!next->thread ? "" : is_pipe ? "; that " : ", which ", out);
}

typedef VEC(struct thread *) thread_list;

// From first to the root, or until the next thread would be one of these. True in that case.
static bool follow_chain(const struct snapshot *snapshot, struct thread *first, thread_list *ret)
{
	AUTO_FREE bool *seen = allocate(snapshot->threads.count, sizeof(bool));
	struct thread *thread = first;
	while (thread && !seen[thread->index]) {
		seen[thread->index] = true;
		vec_push(ret, thread);
		const struct holder *next = next_in_chain(thread);
		thread = next ? next->thread : NULL;
	}
	return thread != NULL;
}

// What the holder is doing, and what whoever it depends on is doing. Returns the last thread of
// that chain in a process that the user named.
static struct thread *put_chain(FILE *out, const struct snapshot *snapshot, struct thread *first)
{
	thread_list chain = {0};
	bool closes = follow_chain(snapshot, first, &chain), timed = false;
	struct thread *root = first;
	for (size_t i = 0; i < chain.count; i++) {
		struct thread *thread = chain.at[i];
		const struct process *process = snapshot_process(snapshot, thread->pid);
		bool last = i + 1 == chain.count, shortened = chain.count > MAX_CHAIN;
		root = process && process->followed ? root : thread;
		timed |= thread->timed;
		if (shortened && last) {
			fprintf(out, "; %zu waits further on, ", i);
			put_thread(out, snapshot, thread);
			fputc(' ', out);
		} else if (shortened && i) {
			continue;
		}
		put_activity(out, thread);
		const struct holder *next = next_in_chain(thread);
		if (next && (last ? !closes : !shortened))
			put_link(out, snapshot, thread->waits_for, next);
	}
	if (closes)
		fputs(timed ? ", closing a cycle that a timeout will break"
			    : ", closing a cycle that is not proven to last",
		      out);
	vec_free(&chain);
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
		if (finding->threads.count == 1)
			put_interruption(out, finding->threads.at[0]->stack);
		put_queue(out, finding->queued.count, "more ");
		return;
	}
	if (lock->kind == &kind_condvar_destroy) {
		put_thread(out, snapshot, finding->threads.at[0]);
		fputs(" is destroying a condvar on which ", out);
		put_identity(out, snapshot, holder);
		fputs(" still waits", out);
		finding->root = holder->thread;
		put_queue(out, finding->queued.count, "more ");
		return;
	}
	put_identity(out, snapshot, holder);
	fprintf(out, " %s %s", lock->kind->guards_initialiser ? "is initialising" : "holds",
		lock_label(lock).text);
	put_evidence(out, holder);
	if (holder->mode == MODE_SHARED && lock->address && lock->holders.count > 1)
		fprintf(out, " as one of %zu readers", lock->holders.count);
	if (!lock->address && holder->reason)
		fprintf(out, " (%s)", holder->reason);
	if (holder->thread) {
		fputs(" and ", out);
		finding->root = put_chain(out, snapshot, holder->thread);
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
		fprintf(out, ", which is not a valid lock (%s)", lock->note ?: "?");
	} else if (holder) {
		put_waiters(out, snapshot, finding, "waits for", "wait for");
		fputs(lock->kind->role == ROLE_LOCK ? ", whose owner" : ", but ", out);
		if (lock->kind->role != ROLE_LOCK) {
			put_holder(out, snapshot, holder);
		} else if (holder->tid) {
			fputs(", ", out);
			put_holder(out, snapshot, holder);
			fputc(',', out);
		}
		fprintf(out, " %s", holder->reason ?: "no longer exists");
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
