// A lock wait made no progress while we watched, and its root is alive or unknown.
#include "analysis/events.h"
#include "analysis/search.h"
#include "analysis/sentence.h"
#include "base/text.h"

enum { MAX_CHAIN = 4 };

static const struct holder *next_in_chain(const struct actor *actor)
{
	const struct holder *next = actor->waits_for ? telling_holder(actor->waits_for) : NULL;
	return next && next->actor != actor && !actor_is_halted(actor) ? next : NULL;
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

// Behind a lock, it is the last of the chain that is in a process that the user named, or that is
// halted. Behind a pipe or the like, it is the very last. It is never one of the waiters.
static struct actor *root_of(const struct analysis *analysis, const struct lock *lock,
			     const actor_list *chain)
{
	struct actor *root = NULL;
	vec_each (actor, chain) {
		if ((*actor)->waits_for == lock && !actor_is_halted(*actor))
			continue;
		if (!root || lock->kind->role != ROLE_LOCK || actor_is_halted(*actor) ||
		    !snapshot_followed(analysis->snapshot, (*actor)->pid))
			root = *actor;
		if (lock->kind == &kind_condvar_destroy)
			break;
	}
	return root;
}

static actor_list chain_behind(const struct lock *lock)
{
	const struct holder *holder = telling_holder(lock);
	actor_list chain = {0};
	follow_chain(holder ? holder->actor : NULL, &chain);
	return chain;
}

static void add_stall(struct analysis *analysis, struct lock *head)
{
	struct finding *finding = add_about_lock(analysis, head);
	actor_list chain = chain_behind(head);
	finding->root = root_of(analysis, head, &chain);
	// The root is no victim, and the waits for pipes on the way are no further stalls.
	vec_each (actor, &chain)
		analysis->explained[(*actor)->index] |=
			*actor == finding->root || !(*actor)->waits_for ||
			(*actor)->waits_for->kind->role != ROLE_LOCK;
	vec_free(&chain);
	add_queue(analysis, finding);
}

// Locks come first in a snapshot, so a pipe behind one is part of its stall.
static void find(struct analysis *analysis)
{
	vec_each (lock, &analysis->snapshot->locks)
		// Each round explains the waiters of one lock, so this ends.
		while (is_stalled(analysis, *lock))
			add_stall(analysis, head_of_chain(analysis, *lock));
}

static bool has_sibling(const struct lock *lock, const struct holder *holder)
{
	vec_each (other, &lock->holders)
		if (other != holder && other->pid == holder->pid)
			return true;
	return false;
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
	// A descriptor is a whole process's, and we cannot tell which of its threads uses it.
	if (is_pipe && next->actor && has_sibling(lock, next)) {
		fprintf(out, "%s %s; its thread %s ",
			process_label(snapshot_process(snapshot, next->actor->pid)).text,
			lock->kind->other_end, actor_label(next->actor).text);
		return;
	}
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
	bool is_held_up = lock->kind == &kind_setxid || lock->kind == &kind_safepoint;
	put_identity(out, snapshot, holder);
	fprintf(out, " %s %s",
		releases			 ? "goes on to release"
		: lock->kind->guards_initialiser ? "is initialising"
		: is_held_up			 ? "holds up"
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
		fprintf(out, holder->evidence == EVIDENCE_INFERRED ? ", as %s," : " (%s)",
			holder->reason);
}

static void put_dependency(FILE *out, const struct snapshot *snapshot,
			   const struct finding *finding)
{
	const struct lock *lock = finding->locks.at[0];
	const struct actor *first = finding->actors.at[0];
	const struct holder *holder = telling_holder(lock);
	if (finding->actors.count == 1)
		put_actor(out, snapshot, first);
	else
		fprintf(out, "%zu threads", finding->actors.count);
	fprintf(out, " %s %s", finding->actors.count == 1 ? "is" : "are", actor_doing(first));
	if (lock->note)
		fprintf(out, " (%s)", lock->note);
	if (holder && !(holder->actor && holder->actor->waits_for == lock)) {
		put_link(out, snapshot, lock, holder);
		if (holder->actor)
			put_chain(out, snapshot, holder->actor);
	} else if (holder && lock->kind->other_end && lock->kind != &kind_token_pipe) {
		fprintf(out, ", which its own process %s", lock->kind->other_end);
	}
	put_queue(out, finding, true);
}

static void summarise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	const struct lock *lock = finding->locks.at[0];
	const struct holder *holder = telling_holder(lock);
	const struct actor *spinner = lock_spinner(lock);
	bool named = !holder || lock->kind == &kind_condvar_destroy;
	if (lock->kind->role != ROLE_LOCK) {
		put_dependency(out, snapshot, finding);
		return;
	}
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
	} else if (lock->any_holder && !lock->address && holder->pid == lock->pid &&
		   lock->kind == &kind_file_lock) {
		put_waiters(out, snapshot, finding, "waits for", "wait for");
		fprintf(out, ", which %s own process holds (%s)",
			finding->actors.count == 1 ? "its" : "their", holder->reason ?: "?");
		if (finding->root) {
			fputs("; ", out);
			put_actor(out, snapshot, finding->root);
			fputc(' ', out);
			put_activity(out, finding->root);
		}
		named = true;
	} else {
		put_hold(out, snapshot, lock, holder);
		if (holder->actor) {
			fputs(" and ", out);
			put_chain(out, snapshot, holder->actor);
			put_priorities(out, holder->actor, finding);
		}
	}
	put_queue(out, finding, named);
	if (spinner && spinner->watched_s > 0) {
		fputs(" Of its waiters, ", out);
		put_actor(out, snapshot, spinner);
		fprintf(out, " was " SEEN_SPINNING " for %s.",
			duration_text(spinner->watched_s).text);
	}
}

static const char *advice_on(const struct lock *lock)
{
	return lock ? lock->advice ?: lock->kind->advice : NULL;
}

static void advise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	const char *advice = advice_on(finding->locks.at[0]);
	actor_list chain = chain_behind(finding->locks.at[0]);
	vec_each (actor, &chain)
		advice = (*actor)->remedy ?: advice_on((*actor)->waits_for) ?: advice;
	vec_free(&chain);
	const struct actor *root = finding->root;
	if (advice)
		fputs(advice, out);
	else if (!root)
		fprintf(out,
			"look for a %s inside the code that it guards; that may be a waiter "
			"itself, further down its stack",
			common_noun(&finding->actors));
	else if (snapshot_followed(snapshot, root->pid))
		fprintf(out, "see what holds that process up, with lockwatch dump -p %d",
			root->pid);
	else if (root->state == THREAD_RUNNING)
		fprintf(out,
			"see where the root spends its time, with lockwatch record -p %d -d 5 -o "
			"stall.lw",
			root->pid);
	else
		fprintf(out,
			"see why the root waits there; lockwatch dump -p %d --settle 10s shows "
			"whether it passes",
			root->pid);
}

const struct finding_kind finding_stall = {
	.name = "stall",
	.heading = "STALL",
	.noun = "stall",
	.number = 4,
	.find = find,
	.summarise = summarise,
	.advise = advise,
};
