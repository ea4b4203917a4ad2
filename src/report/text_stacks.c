// Stacks, identical ones merged and those that explain a finding first.
#include <sys/param.h>

#include "analysis/unseen.h"
#include "analysis/waits.h"
#include "report/page.h"

enum {
	FEW_STACKS = 24,  // are always printed whole,
	FEW_THREADS = 64, // as are those of a small program
	LINE_BUDGET = 60, // otherwise, what follows these lines is summed up by place
	SHOWN_PLACES = 12,
	SHOWN_ACTIVITIES = 3,
	SHOWN_GONE = 3,
};

enum rank {
	RANK_CAUSE,
	RANK_LINK,
	RANK_VICTIM,
	RANK_QUEUED,
	RANK_UNSEEN, // these and those above always keep their stacks
	RANK_HOLDER,
	RANK_WAITER,
	RANK_RUNNING,
	RANK_REST
};

static enum rank rank_alone(const struct actor *actor)
{
	vec_each (lock, &actor->holds)
		if ((*lock)->kind->role == ROLE_LOCK)
			return RANK_HOLDER;
	if (actor->waits_for && actor->waits_for->kind->role == ROLE_LOCK)
		return RANK_WAITER;
	return actor->state == THREAD_RUNNING ? RANK_RUNNING : RANK_REST;
}

static void promote(enum rank *ranks, const struct actor *actor, enum rank rank)
{
	if (actor)
		ranks[actor->index] = MIN(ranks[actor->index], rank);
}

// A stall's sentence also names the holders on the way from its lock to its root.
static void promote_chain(enum rank *ranks, bool *followed, const struct lock *lock)
{
	while (lock && !followed[lock->index]) {
		followed[lock->index] = true;
		const struct holder *holder = telling_holder(lock);
		if (!holder || !holder->actor)
			return;
		promote(ranks, holder->actor, RANK_LINK);
		lock = holder->actor->waits_for;
	}
}

static enum rank *rank_actors(const struct snapshot *snapshot)
{
	enum rank *ranks = allocate(snapshot->actors.count + 1, sizeof(*ranks));
	AUTO_FREE bool *unseen = mark_unseen_actors(snapshot);
	vec_each (actor, &snapshot->actors)
		ranks[(*actor)->index] = unseen[(*actor)->index] ? RANK_UNSEEN : rank_alone(*actor);
	AUTO_FREE bool *followed = allocate(snapshot->locks.count + 1, sizeof(*followed));
	vec_each (finding, &snapshot->findings) {
		promote(ranks, finding->root, RANK_CAUSE);
		vec_each (lock, &finding->locks)
			promote_chain(ranks, followed, *lock);
		vec_each (actor, &finding->actors)
			promote(ranks, *actor, finding->kind->is_cycle ? RANK_CAUSE : RANK_VICTIM);
		vec_each (actor, &finding->queued)
			promote(ranks, *actor, RANK_QUEUED);
	}
	return ranks;
}

// Threads merge only if they hold locks in the same frames, so that a mark is true of them all.
static uint64_t stack_key(struct page *page, const struct actor *actor)
{
	uint64_t key = 0;
	vec_each (hold, &page->holds[actor->index])
		if (hold->holder->frame >= 0)
			key += hash_mix(hash_mix(1, hold->holder->evidence + 2),
					(uint64_t)hold->holder->frame);
	const struct stack *stack = actor->stack;
	for (size_t i = 0; i < stack->count; i++)
		key = key_frame(key, &stack->frames[i]);
	key = hash_mix(key, !actor->thread);
	return hash_mix(hash_mix(key, stack->count), (uintptr_t)stack->cut);
}

static const char *phrase_particulars(struct page *page, const struct actor *actor)
{
	const char *text = phrase_parked(page, actor);
	const struct thread *thread = actor->thread;
	if (thread && thread->rt_priority)
		text = phrase(page, "%s, real-time priority %d", text, thread->rt_priority);
	if (thread && actor->state == THREAD_RUNNING && thread->cpu_s >= 0.1)
		text = phrase(page, "%s, %.1fs of CPU so far", text, thread->cpu_s);
	return text;
}

static void print_actors(struct page *page, const struct group *group, const char *activity)
{
	size_t count = group->members.count;
	const char *names = phrase_actors(page, group->members.at, count);
	if (count == 1)
		page_line(page, INK_HEADING, "  %s is %s%s", names, activity,
			  phrase_particulars(page, group->members.at[0]));
	else
		page_line(page, INK_HEADING, "  %s are %s: %s",
			  phrase_tally(page, group->members.at, count), activity, names);
}

static void print_stack_heading(struct page *page, const struct group *group)
{
	CLEANUP(groups_deinit) struct groups alike = {0};
	vec_each (actor, &group->members)
		groups_add(&alike, key_text(0, phrase_activity(page, *actor)), *actor);
	if (page_limit(page, alike.list.count, SHOWN_ACTIVITIES) < alike.list.count) {
		page_line(page, INK_HEADING, "  %s have this stack: %s",
			  phrase_tally(page, group->members.at, group->members.count),
			  phrase_actors(page, group->members.at, group->members.count));
		page_line(page, INK_HEADING,
			  "  They wait for %zu different things; the first is %s", alike.list.count,
			  phrase_activity(page, group->members.at[0]));
		return;
	}
	vec_each (each, &alike.list)
		print_actors(page, *each, phrase_activity(page, (*each)->members.at[0]));
}

// For threads that hold something nobody waits for: the sections above say little about that.
static void print_holdings(struct page *page, const struct group *group)
{
	enum { SHOWN_HOLDERS = 6 };
	size_t holders = 0;
	vec_each (member, &group->members) {
		const struct actor *actor = *member;
		VEC(const void *) locks = {0};
		bool uncontended = false;
		vec_each (lock, &actor->holds) {
			if ((*lock)->kind->role != ROLE_LOCK)
				continue;
			vec_push(&locks, *lock);
			uncontended |= !(*lock)->waiters.count;
		}
		if (uncontended && (holders++ < SHOWN_HOLDERS || page->style.full))
			page_wrapped(page, INK_HELD, 2, "%s holds %s", phrase_actor(page, actor),
				     phrase_locks(page, locks.at, locks.count));
		vec_free(&locks);
	}
	if (holders > SHOWN_HOLDERS && !page->style.full)
		page_line(page, INK_HELD, "  ... and %zu more hold locks", holders - SHOWN_HOLDERS);
}

static int compare_sizes(const void *left, const void *right)
{
	const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;
	return COMPARE(b->members.count, a->members.count) ?: COMPARE(a->index, b->index);
}

// Among many hosts or ranks, the few that differ are the news.
static int compare_rarity(const void *left, const void *right)
{
	const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;
	return COMPARE(a->members.count, b->members.count) ?: COMPARE(a->index, b->index);
}

static void print_places(struct page *page, struct groups *places)
{
	vec_sort(&places->list, compare_sizes);
	page_gap(page);
	page_line(page, INK_HEADING, "  The others; dump --full prints their stacks:");
	size_t shown = page_limit(page, places->list.count, SHOWN_PLACES);
	for (size_t i = 0; i < shown; i++) {
		const struct group *group = places->list.at[i];
		const struct actor *first = group->members.at[0];
		size_t count = group->members.count;
		page_line(page, INK_PLAIN, "    %s%s: %s",
			  phrase_tally(page, group->members.at, count),
			  phrase_place(page, first->stack),
			  phrase_actors(page, group->members.at, count));
	}
	if (shown < places->list.count)
		page_line(page, INK_PLAIN, "    ... and %zu more in %zu other places",
			  groups_members_from(places, shown), places->list.count - shown);
}

static void print_gone_holders(struct page *page)
{
	CLEANUP(groups_deinit) struct groups gone = {0};
	vec_each (lock, &page->snapshot->locks)
		vec_each (holder, &(*lock)->holders)
			if (holder->last_stack)
				groups_add(&gone, (uint64_t)holder->tid, holder);
	size_t shown = page_limit(page, gone.list.count, SHOWN_GONE);
	for (size_t i = 0; i < shown; i++) {
		const struct holder *holder = gone.list.at[i]->members.at[0];
		page_line(page, INK_HEADING, "  %s is gone, and was last seen here",
			  phrase_holder(page, holder));
		print_frames(page, holder->last_stack, NULL, 0);
		page_gap(page);
	}
	if (shown < gone.list.count)
		page_line(page, INK_FAINT, "  ... and %zu more that are gone",
			  gone.list.count - shown);
}

void print_stacks(struct page *page)
{
	const struct snapshot *snapshot = page->snapshot;
	if (!snapshot->actors.count)
		return;
	AUTO_FREE enum rank *ranks = rank_actors(snapshot);
	CLEANUP(groups_deinit) struct groups stacks = {0}, places = {0};
	for (enum rank rank = 0; rank <= RANK_REST; rank++) {
		size_t start = stacks.list.count;
		vec_each (actor, &snapshot->actors)
			if (ranks[(*actor)->index] == rank)
				groups_add(&stacks, stack_key(page, *actor), *actor);
		if (stacks.list.count > start)
			qsort(stacks.list.at + start, stacks.list.count - start,
			      sizeof(*stacks.list.at),
			      snapshot->sources ? compare_rarity : compare_sizes);
	}

	page_gap(page);
	page_line(page, INK_HEADING, "Stacks");
	print_gone_holders(page);
	bool all = page->style.full || stacks.list.count <= FEW_STACKS ||
		   snapshot->actors.count <= FEW_THREADS;
	size_t last_line = page->lines + LINE_BUDGET;
	vec_each (each, &stacks.list) {
		const struct group *group = *each;
		const struct actor *foremost = group->members.at[0];
		if (!all && page->lines >= last_line && ranks[foremost->index] > RANK_UNSEEN) {
			vec_each (actor, &group->members)
				groups_add(&places, key_place(0, *actor), *actor);
			continue;
		}
		if (each != stacks.list.at)
			page_gap(page);
		print_stack_heading(page, group);
		print_holdings(page, group);
		print_frames(page, foremost->stack, group->members.at, group->members.count);
	}
	if (places.list.count)
		print_places(page, &places);
	print_unnamed_runtimes(page);
}
