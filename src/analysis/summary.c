#include "analysis/summary.h"

#include <ctype.h>
#include <inttypes.h>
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
	if (!holder->actor)
		return 0;
	if (holder->actor->waits_for && holder->actor->waits_for->kind->role != ROLE_EVENT)
		return 3;
	return holder->actor->waits_for ? 1 : 2;
}

const struct holder *telling_holder(const struct lock *lock)
{
	const struct holder *best = NULL;
	vec_each (holder, &lock->holders)
		if (!best || interest(holder) > interest(best))
			best = holder;
	return best;
}

static const char *noun_of(const struct snapshot *snapshot, const struct actor *actor)
{
	return snapshot->processes.count > 1 && actor_tid(actor) == actor->pid ? "pid"
									       : actor->noun;
}

static void put_actor(FILE *out, const struct snapshot *snapshot, const struct actor *actor)
{
	if (actor->thread)
		fprintf(out, "%s ", noun_of(snapshot, actor));
	fputs(actor_label(actor).text, out);
	if (snapshot->processes.count > 1 && actor_tid(actor) != actor->pid)
		fprintf(out, " of pid %d", actor->pid);
}

static void put_identity(FILE *out, const struct snapshot *snapshot, const struct holder *holder)
{
	if (holder->actor)
		put_actor(out, snapshot, holder->actor);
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
	if (finding->actors.count == 1)
		put_actor(out, snapshot, finding->actors.at[0]);
	else
		fprintf(out, "%zu threads", finding->actors.count);
	fprintf(out, " %s %s", finding->actors.count == 1 ? singular : plural_verb,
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
static void put_edge(FILE *out, const struct snapshot *snapshot, const struct actor *actor,
		     const struct actor *next, bool again)
{
	const struct lock *lock = actor->waits_for;
	const struct holder *holder = lock_holder(lock, next);
	if (lock->kind == &kind_join)
		fputs(" waits to join ", out);
	else if (lock->kind->role != ROLE_LOCK)
		fprintf(out, " is %s, and so waits for ", actor->doing);
	else
		fprintf(out, " %s %s, %s ", actor->spinning ? "spins on" : "waits for",
			lock_label(lock).text, holder ? held_by(lock) : "behind");
	if (again)
		fprintf(out, "%s %" PRIu64, noun_of(snapshot, next), next->id);
	else
		put_actor(out, snapshot, next);
	put_evidence(out, holder);
}

// The member that this one waits for. Where cycles overlap, that may not be the next in the list.
static size_t successor(const struct finding *finding, size_t member)
{
	size_t count = finding->actors.count;
	for (size_t ahead = 1; ahead <= count; ahead++)
		if (lock_holder(finding->actors.at[member]->waits_for,
				finding->actors.at[(member + ahead) % count]))
			return (member + ahead) % count;
	return member + 1 < count ? member + 1 : 0;
}

static void put_cycle(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	struct actor *const *members = finding->actors.at;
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
	const struct actor *actor = finding->actors.at[0];
	const struct lock *lock = actor->waits_for;
	if (lock->kind->role != ROLE_LOCK) {
		fprintf(out, " is %s, which only it could end", actor->doing);
		return;
	}
	fprintf(out, " %s %s, which it %s%s", actor->spinning ? "spins on" : "waits for",
		lock_label(lock).text,
		lock->kind->guards_initialiser ? "is itself initialising" : "already holds",
		finding->inferred ? " (inferred)" : "");
	put_interruption(out, actor->stack);
}

static void put_deadlock(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	size_t count = finding->actors.count;
	if (count > 2)
		fprintf(out, "%zu threads wait for each other: ", count);
	put_actor(out, snapshot, finding->actors.at[0]);
	if (count == 1)
		put_self_deadlock(out, finding);
	else
		put_cycle(out, snapshot, finding);
	put_queue(out, finding->queued.count, "more ");
}

static void put_activity(FILE *out, const struct actor *actor)
{
	const struct frame *own = stack_own_frame(actor->stack);
	fprintf(out, "is %s", actor->doing ?: thread_state_name(actor->state));
	if (own && !own->runtime)
		fprintf(out, " in %s", frame_place(own).text);
}

static const struct holder *next_in_chain(const struct actor *actor)
{
	const struct holder *next = actor->waits_for ? telling_holder(actor->waits_for) : NULL;
	return next && next->actor != actor ? next : NULL;
}

// Leads from what a thread is doing to whom that depends on. A join has named the thread already.
static void put_link(FILE *out, const struct snapshot *snapshot, const struct lock *lock,
		     const struct holder *next)
{
	if (lock->kind == &kind_join) {
		fputs(next->actor ? "; that thread " : "", out);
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
	fputs(!next->actor ? "" : is_pipe ? "; that " : ", which ", out);
}

typedef VEC(struct actor *) actor_list;

// From first to the root, or until the next thread would be one of these. True in that case.
static bool follow_chain(const struct snapshot *snapshot, struct actor *first, actor_list *ret)
{
	AUTO_FREE bool *seen = allocate(snapshot->actors.count, sizeof(bool));
	struct actor *actor = first;
	while (actor && !seen[actor->index]) {
		seen[actor->index] = true;
		vec_push(ret, actor);
		const struct holder *next = next_in_chain(actor);
		actor = next ? next->actor : NULL;
	}
	return actor != NULL;
}

// What the holder is doing, and what whoever it depends on is doing. Returns the last thread of
// that chain in a process that the user named.
static struct actor *put_chain(FILE *out, const struct snapshot *snapshot, struct actor *first)
{
	actor_list chain = {0};
	bool closes = follow_chain(snapshot, first, &chain), timed = false;
	struct actor *root = first;
	for (size_t i = 0; i < chain.count; i++) {
		struct actor *actor = chain.at[i];
		const struct process *process = snapshot_process(snapshot, actor->pid);
		bool last = i + 1 == chain.count, shortened = chain.count > MAX_CHAIN;
		root = process && process->followed ? root : actor;
		timed |= actor->timed;
		if (shortened && last) {
			fprintf(out, "; %zu waits further on, ", i);
			put_actor(out, snapshot, actor);
			fputc(' ', out);
		} else if (shortened && i) {
			continue;
		}
		put_activity(out, actor);
		const struct holder *next = next_in_chain(actor);
		if (next && (last ? !closes : !shortened))
			put_link(out, snapshot, actor->waits_for, next);
	}
	if (closes)
		fputs(timed ? ", closing a cycle that a timeout will break"
			    : ", closing a cycle that is not proven to last",
		      out);
	vec_free(&chain);
	return root;
}

static void put_priorities(FILE *out, const struct actor *holder, const struct finding *finding)
{
	vec_each (waiter, &finding->actors) {
		if ((*waiter)->spinning && (*waiter)->thread && holder->thread &&
		    (*waiter)->thread->rt_priority > holder->thread->rt_priority) {
			fprintf(out,
				"; priority inversion: it has real-time priority %d, and thread %s "
				"spins at priority %d",
				holder->thread->rt_priority, actor_label(*waiter).text,
				(*waiter)->thread->rt_priority);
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
		if (finding->actors.count == 1)
			put_interruption(out, finding->actors.at[0]->stack);
		put_queue(out, finding->queued.count, "more ");
		return;
	}
	if (lock->kind == &kind_condvar_destroy) {
		put_actor(out, snapshot, finding->actors.at[0]);
		fputs(" is destroying a condvar on which ", out);
		put_identity(out, snapshot, holder);
		fputs(" still waits", out);
		finding->root = holder->actor;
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
	if (holder->actor) {
		fputs(" and ", out);
		finding->root = put_chain(out, snapshot, holder->actor);
		put_priorities(out, holder->actor, finding);
	}
	put_queue(out, finding->actors.count + finding->queued.count, "");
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
	text[0] = (char)toupper((unsigned char)text[0]);
	finding->summary = arena_copy(&snapshot->arena, text);
}
