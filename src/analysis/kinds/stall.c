// A lock wait made no progress while we watched, and its root is alive or unknown.
#include "analysis/search.h"
#include "analysis/sentence.h"
#include "base/text.h"

enum { MAX_CHAIN = 4 };

typedef VEC(struct actor *) actor_list;

static const struct holder *next_in_chain(const struct actor *actor)
{
	const struct holder *next = actor->waits_for ? telling_holder(actor->waits_for) : NULL;
	return next && next->actor != actor ? next : NULL;
}

// From first to the root, or until the next actor would be one of these. True in that case.
// Brent's search for a cycle, which needs no table of all the actors for each finding.
static bool follow_chain(struct actor *first, actor_list *ret)
{
	size_t anchor = 0;
	for (struct actor *actor = first; actor;) {
		vec_push(ret, actor);
		size_t period = ret->count - 1 - anchor;
		if (period && actor == ret->at[anchor]) {
			for (ret->count = period;
			     ret->at[ret->count] != ret->at[ret->count - period];)
				ret->count++;
			return true;
		}
		anchor += period > anchor ? period : 0;
		const struct holder *next = next_in_chain(actor);
		actor = next ? next->actor : NULL;
	}
	return false;
}

// The last of the chain that is in a process that the user named.
static struct actor *root_of(const struct snapshot *snapshot, const struct lock *lock)
{
	const struct holder *holder = telling_holder(lock);
	struct actor *root = holder ? holder->actor : NULL;
	actor_list chain = {0};
	if (lock->kind != &kind_condvar_destroy)
		follow_chain(root, &chain);
	vec_each (actor, &chain)
		if (!snapshot_followed(snapshot, (*actor)->pid))
			root = *actor;
	vec_free(&chain);
	return root;
}

static void find(struct analysis *analysis)
{
	vec_each (lock, &analysis->snapshot->locks) {
		// Each round explains the waiters of one lock, so this ends.
		while (is_stalled(analysis, *lock)) {
			struct lock *head = head_of_chain(analysis, *lock);
			struct finding *finding = add_about_lock(analysis, head);
			finding->root = root_of(analysis->snapshot, head);
			add_queue(analysis, finding);
		}
	}
}

static void put_activity(FILE *out, const struct actor *actor)
{
	const struct frame *own = stack_own_frame(actor->stack);
	fprintf(out, "is %s", actor_doing(actor));
	if (own && !own->runtime)
		fprintf(out, " in %s", frame_place(own).text);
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
		fprintf(out, ", %s ", held_by(lock, next));
	else
		fputs(is_pipe ? ", which " : ", and so for ", out);
	put_holder(out, snapshot, next);
	if (is_pipe)
		fprintf(out, " %s", lock->kind->other_end);
	fputs(!next->actor ? "" : is_pipe ? "; that " : ", which ", out);
}

// What the holder is doing, and what whoever it depends on is doing.
static void put_chain(FILE *out, const struct snapshot *snapshot, struct actor *first)
{
	actor_list chain = {0};
	bool closes = follow_chain(first, &chain), timed = false;
	for (size_t i = 0; i < chain.count; i++) {
		struct actor *actor = chain.at[i];
		bool last = i + 1 == chain.count, shortened = chain.count > MAX_CHAIN;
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

static void put_hold(FILE *out, const struct snapshot *snapshot, const struct lock *lock,
		     const struct holder *holder)
{
	bool releases = holder == lock_releaser(lock);
	put_identity(out, snapshot, holder);
	fprintf(out, " %s %s",
		releases			 ? "goes on to release"
		: lock->kind->guards_initialiser ? "is initialising"
						 : "holds",
		lock_label(lock).text);
	put_evidence(out, holder);
	if (releases) {
		fputs(", which ", out);
		put_identity(out, snapshot, lock->holders.at);
		fputs(" took,", out);
	} else if (holder->mode == MODE_SHARED && lock->address && lock->holders.count > 1) {
		fprintf(out, " as one of %zu readers", lock->holders.count);
	}
	if (!lock->address && holder->reason)
		fprintf(out, " (%s)", holder->reason);
}

static void summarise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	const struct lock *lock = finding->locks.at[0];
	const struct holder *holder = telling_holder(lock);
	const struct actor *spinner = lock_spinner(lock);
	if (!holder) {
		put_waiters(out, snapshot, finding, spinner ? "waits for" : "is stuck waiting for",
			    spinner ? "wait for" : "are stuck waiting for");
		fputs(lock->state == LOCK_FREE ? ", which is free" : ", whose holder is unknown",
		      out);
		if (lock->note)
			fprintf(out, " (%s)", lock->note);
		if (finding->actors.count == 1)
			put_interruption(out, finding->actors.at[0]->stack);
	} else if (lock->kind == &kind_condvar_destroy) {
		put_actor(out, snapshot, finding->actors.at[0]);
		fputs(" is destroying a condvar on which ", out);
		put_identity(out, snapshot, holder);
		fputs(" still waits", out);
	} else {
		put_hold(out, snapshot, lock, holder);
		if (holder->actor) {
			fputs(" and ", out);
			put_chain(out, snapshot, holder->actor);
			put_priorities(out, holder->actor, finding);
		}
	}
	put_queue(out, finding, !holder || lock->kind == &kind_condvar_destroy);
	if (spinner && spinner->watched_s > 0) {
		fputs(" Of its waiters, ", out);
		put_actor(out, snapshot, spinner);
		fprintf(out, " was " SEEN_SPINNING " for %s.",
			duration_text(spinner->watched_s).text);
	}
}

const struct finding_kind finding_stall = {
	.name = "stall",
	.heading = "STALL",
	.noun = "stall",
	.number = 4,
	.find = find,
	.summarise = summarise,
};
