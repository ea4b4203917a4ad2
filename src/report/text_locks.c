// Locks with their holders and waiters, and the idle waits.
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "report/page.h"

enum { SHOWN_LOCKS = 14, SHOWN_IDLE = 10, SHOWN_PLACES = 4, FEW_HOLDERS = 6 };

static void print_lock_heading(struct page *page, const struct lock *lock)
{
	const char *facts = lock->detail ?: "";
	if (lock->name && lock->address && !lock->has_namesake)
		facts = phrase_append(page, facts, phrase(page, "0x%" PRIx64, lock->address));
	if (lock->pid && page->snapshot->processes.count > 1)
		facts = phrase_append(page, facts, phrase(page, "pid %d", lock->pid));
	if (lock->mutex)
		facts = phrase_append(page, facts,
				      phrase(page, "with %s", phrase_lock(page, lock->mutex)));

	const char *news = phrase_count(page, lock->waiters.count, "waiter");
	if (lock->unchanged_s > 0 && !lock_spinner(lock))
		news = phrase(page, "%s, unchanged for %s", news,
			      duration_text(lock->unchanged_s).text);
	if (lock->note)
		news = phrase(page, "%s; %s", news, lock->note);
	page_line(page, INK_HEADING, "  %s%s: %s", phrase_lock(page, lock),
		  *facts ? phrase(page, " (%s)", facts) : "", news);
}

// What follows a holder's name.
static const char *phrase_holder_news(struct page *page, const struct holder *holder)
{
	const struct actor *actor = holder->actor;
	if (holder->gone) {
		const char *place =
			holder->last_stack ? phrase_place(page, holder->last_stack) : "";
		return phrase(page, "gone%s%s", *place ? ", last seen" : "", place);
	}
	if (!actor)
		return "outside this snapshot";
	const char *activity = phrase_activity(page, actor);
	return phrase(page, "%s%s%s", activity, phrase_place_after(page, activity, actor->stack),
		      holder->current ? "" : " (seen at another moment)");
}

static void print_holders(struct page *page, const struct lock *lock)
{
	static const char *const without_holders[] = {
		[LOCK_UNKNOWN] = "holder unknown",
		[LOCK_HELD] = "held, holder unknown",
		[LOCK_FREE] = "free",
		[LOCK_INVALID] = "this memory is not a valid lock",
	};
	CLEANUP(groups_deinit) struct groups alike = {0};
	bool apart = page->style.full || lock->holders.count <= FEW_HOLDERS;
	vec_each (holder, &lock->holders) {
		uint64_t key = hash_mix(key_place(holder->mode, holder->actor), holder->evidence);
		groups_add(&alike, apart ? (uintptr_t)holder : hash_mix(key, holder->gone), holder);
	}
	size_t shown = page_limit(page, alike.list.count, FEW_HOLDERS);
	for (size_t i = 0; i < shown; i++) {
		const struct holder *first = alike.list.at[i]->members.at[0];
		size_t others = alike.list.at[i]->members.count - 1;
		page_line(page, INK_HELD, "    %s %s%s, which is %s%s",
			  holder_relation(lock, first), phrase_holder(page, first),
			  phrase_evidence(page, first), phrase_holder_news(page, first),
			  others ? phrase(page, ", and %zu more like it", others) : "");
	}
	if (shown < alike.list.count)
		page_line(page, INK_HELD, "    ... and %zu more holders",
			  groups_members_from(&alike, shown));

	if (!lock->holders.count || lock->state == LOCK_INVALID)
		page_line(page, INK_HELD, "    %s", without_holders[lock->state]);
	else if (lock->more_holders)
		page_line(page, INK_HELD, "    there may be other holders, which are not known");
	if (lock->any_holder && lock->holders.count > 1)
		page_line(page, INK_HELD, "    any one of them can end the wait");
}

static void print_waiters(struct page *page, const struct lock *lock)
{
	CLEANUP(groups_deinit) struct groups places = {0};
	vec_each (waiter, &lock->waiters) {
		const struct actor *actor = waiter->actor;
		uint64_t key = hash_mix(key_place(actor->wait_mode, actor), actor->timed);
		groups_add(&places, hash_mix(key, actor->spinning), actor);
	}
	size_t shown = page_limit(page, places.list.count, SHOWN_PLACES);
	for (size_t i = 0; i < shown; i++) {
		const struct group *group = places.list.at[i];
		const struct actor *longest = group->members.at[0];
		size_t count = group->members.count;
		struct duration_text time = duration_text(actor_wait_s(longest));
		page_line(page, INK_PLAIN, "    %s%s%s%s: %s",
			  longest->spinning ? SEEN_SPINNING : "waiting",
			  phrase_manner(page, longest), phrase_place(page, longest->stack),
			  actor_wait_s(longest) > 0
				  ? phrase(page, " for %s%s", count > 1 ? "up to " : "", time.text)
				  : "",
			  phrase_actors(page, group->members.at, count));
	}
	if (shown < places.list.count)
		page_line(page, INK_PLAIN, "    ... and %zu more waiters elsewhere",
			  groups_members_from(&places, shown));
}

static size_t count_waiters(const struct group *group, size_t start)
{
	size_t count = 0;
	for (size_t i = start; i < group->members.count; i++)
		count += ((const struct lock *)group->members.at[i])->waiters.count;
	return count;
}

// Returns how many locks it described.
static size_t print_lock_group(struct page *page, const struct group *group)
{
	size_t count = group->members.count, shown = page_limit(page, count, 1);
	for (size_t i = 0; i < shown; i++) {
		print_lock_heading(page, group->members.at[i]);
		print_holders(page, group->members.at[i]);
		print_waiters(page, group->members.at[i]);
	}
	const struct lock *first = group->members.at[0];
	if (shown < count)
		page_line(page, INK_HEADING, "  ... and %s like it, with %s: %s",
			  phrase_count(page, count - shown,
				       phrase(page, "more %s", first->kind->name)),
			  phrase_count(page, count_waiters(group, shown), "waiter"),
			  phrase_locks(page, group->members.at + shown, count - shown));
	return shown;
}

// As "futex in run (pool.c:12)" is, by where its first waiter is.
static bool is_named_by_place(const struct lock *lock)
{
	const struct frame *frame =
		lock->waiters.count ? stack_own_frame(lock->waiters.at->actor->stack) : NULL;
	return frame && lock->name && strcmp(lock->name, lock_name_at(lock, frame).text) == 0;
}

static size_t print_idle_group(struct page *page, const struct group *group)
{
	// The line ends with the place, so a name that only repeats it is left out.
	struct lock plain = *(const struct lock *)group->members.at[0], *lock = &plain;
	if (is_named_by_place(lock)) {
		plain.name = NULL;
		plain.has_namesake = false;
	}
	const char *what = phrase_count(page, group->members.count, lock->kind->name);
	if (group->members.count == 1)
		what = phrase(page, "%s%s%s", phrase_lock(page, lock),
			      lock->mutex ? phrase(page, " with %s", phrase_lock(page, lock->mutex))
					  : "",
			      lock->note && !lock->mutex ? phrase(page, " (%s)", lock->note) : "");
	else if (lock->name)
		what = phrase(page, "%s (%s)", what,
			      phrase_locks(page, group->members.at, group->members.count));

	// The group goes by each lock's first waiter, and the others may be anywhere.
	const struct actor *first = lock->waiters.count ? lock->waiters.at->actor : NULL;
	bool one_place = true;
	vec_each (member, &group->members)
		vec_each (waiter, &((const struct lock *)*member)->waiters)
			one_place &= key_place(0, waiter->actor) == key_place(0, first);
	size_t waiters = count_waiters(group, 0);
	page_line(page, INK_PLAIN, "  %s on %s%s%s",
		  waiters == 1 && first
			  ? phrase_actor(page, first)
			  : phrase_count(page, waiters, first ? first->noun : "thread"),
		  what, first ? phrase_place_after(page, what, first->stack) : "",
		  one_place ? "" : " and elsewhere");
	return 1;
}

static void print_section(struct page *page, const struct groups *groups, bool idle)
{
	size_t printed = 0, locks_left = 0, waiters_left = 0;
	vec_each (each, &groups->list) {
		const struct group *group = *each;
		if (lock_is_idle(group->members.at[0]) != idle)
			continue;
		if (!printed) {
			page_gap(page);
			page_line(page, INK_HEADING, idle ? "Idle waits" : "Locks");
		}
		if (page->style.full || printed < (idle ? SHOWN_IDLE : SHOWN_LOCKS)) {
			printed += idle ? print_idle_group(page, group)
					: print_lock_group(page, group);
		} else {
			locks_left += group->members.count;
			waiters_left += count_waiters(group, 0);
		}
	}
	if (locks_left)
		page_line(page, INK_PLAIN, "  ... and %zu more, with %s; dump --full lists them",
			  locks_left, phrase_count(page, waiters_left, "waiter"));
}

void print_locks(struct page *page)
{
	CLEANUP(groups_deinit) struct groups groups = {0};
	group_locks(page->snapshot, !page->style.full, &groups);
	print_section(page, &groups, false);
	print_section(page, &groups, true);
}
