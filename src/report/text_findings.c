// The verdict.
#include <string.h>
#include <sys/param.h>

#include "analysis/sentence.h"
#include "base/text.h"
#include "report/page.h"

enum {
	SHORT_CYCLE = 8,    // members that are always listed
	ALIKE_SHOWN = 2,    // of members or findings that differ only in their names
	SHOWN_FINDINGS = 8, // that are described, unless they are all there is
	SHOWN_PLACES = 4,
};

static const struct holder *holder_of(struct page *page, const struct lock *lock,
				      const struct actor *actor)
{
	vec_each (hold, &page->holds[actor->index])
		if (hold->lock == lock)
			return hold->holder;
	return NULL;
}

// " holds a, b and", with the lock that closes the cycle first. Being joined is not holding.
static const char *phrase_holding(struct page *page, const struct actor *actor,
				  const struct lock *first)
{
	VEC(const void *) locks = {0};
	if (first && first->kind->role == ROLE_LOCK && holder_of(page, first, actor))
		vec_push(&locks, first);
	vec_each (hold, &page->holds[actor->index])
		if (hold->lock != first && hold->lock->kind->role == ROLE_LOCK &&
		    hold->holder != lock_releaser(hold->lock))
			vec_push(&locks, hold->lock);
	const char *text = "";
	if (locks.count)
		text = phrase(page, " holds %s and", phrase_locks(page, locks.at, locks.count));
	vec_free(&locks);
	return text;
}

static void print_whereabouts(struct page *page, const struct actor *actor)
{
	const char *parked = phrase_parked(page, actor);
	const char *place =
		stack_own_frame(actor->stack)
			? phrase_place_after(page, phrase_activity(page, actor), actor->stack)
			: " with no stack";
	if (*place || *parked)
		page_line(page, INK_PLAIN, "     %s%s", place,
			  *place ? parked : parked + strlen(","));
}

static const struct actor *member_at(const struct finding *finding, size_t index)
{
	return finding->actors.at[index % finding->actors.count];
}

// The edge from a member to the next one; NULL in a file that does not record it.
static const struct holder *edge_from(struct page *page, const struct finding *finding,
				      size_t index)
{
	return holder_of(page, member_at(finding, index)->waits_for, member_at(finding, index + 1));
}

static void print_member(struct page *page, const struct finding *finding, size_t index)
{
	const struct actor *actor = member_at(finding, index);
	const struct actor *previous = member_at(finding, index + finding->actors.count - 1);
	const struct holder *next = edge_from(page, finding, index);
	const char *edge = "";
	if (next) {
		const struct lock *lock = actor->waits_for;
		edge = phrase(page, ", %s %s%s%s",
			      lock->kind->role == ROLE_LOCK ? holder_relation(lock, next)
							    : "which needs",
			      next->actor == actor ? "itself" : phrase_holder(page, next),
			      lock->holders.count > 1 ? " among others" : "",
			      phrase_evidence(page, next));
	}
	const char *holding = phrase_holding(page, actor, previous->waits_for);
	const char *name = phrase_actor(page, actor);
	if (*holding)
		page_line(page, INK_PLAIN, "  %s%s", name, holding);
	page_line(page, INK_PLAIN, "  %s is %s%s", *holding ? "   " : name,
		  phrase_activity(page, actor), edge);
	print_whereabouts(page, actor);
}

static void print_skipped_members(struct page *page, const struct finding *finding, size_t start,
				  size_t end)
{
	if (start == end)
		return;
	const struct actor *first = member_at(finding, start);
	bool one_place = true;
	size_t inferred = 0;
	for (size_t i = start; i < end; i++) {
		const struct holder *edge = edge_from(page, finding, i);
		one_place &= key_place(0, member_at(finding, i)) == key_place(0, first);
		inferred += edge && edge->evidence == EVIDENCE_INFERRED;
	}
	page_line(page, INK_FAINT, "  ... %s, each waiting for the next%s%s",
		  phrase_count(page, end - start, "more thread"),
		  one_place ? phrase_place(page, first->stack) : "",
		  inferred ? phrase(page, " [%zu inferred]", inferred) : "");
}

// A long cycle keeps its order, its first members at each place in the code, and its last.
static void print_cycle(struct page *page, const struct finding *finding)
{
	CLEANUP(groups_deinit) struct groups places = {0};
	size_t count = finding->actors.count, unprinted = 0, printed = 0;
	bool whole = page->style.full || count <= SHORT_CYCLE;
	for (size_t i = 0; i < count; i++) {
		const struct actor *actor = member_at(finding, i);
		size_t alike = groups_add(&places, key_place(0, actor), actor)->members.count;
		if (whole || i + 1 == count || (alike <= ALIKE_SHOWN && printed < SHORT_CYCLE)) {
			print_skipped_members(page, finding, unprinted, i);
			print_member(page, finding, i);
			unprinted = i + 1;
			printed++;
		}
	}
}

static void print_waiters(struct page *page, const struct finding *finding)
{
	CLEANUP(groups_deinit) struct groups places = {0};
	vec_each (actor, &finding->actors)
		groups_add(&places, key_place((uintptr_t)(*actor)->waits_for, *actor), *actor);
	size_t shown = page_limit(page, places.list.count, SHOWN_PLACES);
	for (size_t i = 0; i < shown; i++) {
		const struct group *group = places.list.at[i];
		const struct actor *first = group->members.at[0];
		size_t count = group->members.count;
		page_line(page, INK_PLAIN, "  %s %s %s",
			  phrase_actors(page, group->members.at, count), count == 1 ? "is" : "are",
			  phrase_activity(page, first));
		print_whereabouts(page, first);
	}
	if (shown < places.list.count)
		page_line(page, INK_FAINT, "  ... and %zu more %ss, waiting elsewhere",
			  groups_members_from(&places, shown), common_noun(&finding->actors));
}

static void print_root(struct page *page, const struct actor *root)
{
	page_line(page, INK_HEADING, "  Root: %s%s is %s", phrase_actor(page, root),
		  phrase_holding(page, root, NULL), phrase_activity(page, root));
	print_whereabouts(page, root);
}

static void print_finding(struct page *page, const struct finding *finding)
{
	page_wrapped(page, finding->kind->is_hang ? INK_HANG : INK_WARNING, 0, "%s%s%s%s",
		     finding->kind->heading, finding->inferred ? " [inferred]" : "",
		     finding->summary ? ": " : "", finding->summary ?: "");
	if (finding->kind->is_cycle)
		print_cycle(page, finding);
	else
		print_waiters(page, finding);
	if (finding->root)
		print_root(page, finding->root);
	size_t queued = finding->queued.count;
	if (queued)
		page_line(page, INK_PLAIN, "  %s %s queued behind: %s",
			  phrase_count(page, queued,
				       phrase(page, "more %s", common_noun(&finding->queued))),
			  queued == 1 ? "is" : "are",
			  phrase_actors(page, (const void *const *)finding->queued.at, queued));
	if (finding->next)
		page_wrapped(page, INK_PLAIN, 2, "Next: %s.", finding->next);
	page_gap(page);
}

// A sum, so that it does not matter at which member a cycle starts.
static uint64_t finding_key(const struct finding *finding)
{
	uint64_t places = 0;
	size_t count = finding->actors.count;
	for (size_t i = 0; i < (finding->kind->is_cycle ? count : MIN(count, 1)); i++)
		places += key_place(0, finding->actors.at[i]);
	uint64_t key = hash_mix(key_place(places, finding->root), finding->kind->number);
	return hash_mix(key, finding->inferred);
}

static void print_alike(struct page *page, const struct group *group, size_t shown)
{
	VEC(const void *) actors = {0};
	const struct finding *first = group->members.at[0];
	for (size_t i = shown; i < group->members.count; i++) {
		const struct finding *finding = group->members.at[i];
		vec_each (actor, &finding->actors)
			vec_push(&actors, *actor);
	}
	page_line(page, INK_HEADING, "... and %zu more %ss in the same code, among %s%s",
		  group->members.count - shown, first->kind->noun,
		  first->actors.count && !first->actors.at[0]->thread ? "" : "threads ",
		  phrase_actors(page, actors.at, actors.count));
	page_gap(page);
	vec_free(&actors);
}

void print_findings(struct page *page)
{
	CLEANUP(groups_deinit) struct groups alike = {0}, left = {0};
	vec_each (finding, &page->snapshot->findings)
		groups_add(&alike, finding_key(finding), finding);

	size_t printed = 0;
	vec_each (each, &alike.list) {
		const struct group *group = *each;
		size_t count = group->members.count, shown = page_limit(page, count, ALIKE_SHOWN);
		if (printed >= SHOWN_FINDINGS && !page->style.full) {
			vec_each (finding, &group->members)
				groups_add(&left, ((const struct finding *)*finding)->kind->number,
					   *finding);
			continue;
		}
		for (size_t i = 0; i < shown; i++)
			print_finding(page, group->members.at[i]);
		if (shown < count)
			print_alike(page, group, shown);
		printed += shown;
	}

	const char *rest = "";
	vec_each (group, &left.list) {
		const struct finding *first = (*group)->members.at[0];
		rest = phrase_append(
			page, rest, phrase_count(page, (*group)->members.count, first->kind->noun));
	}
	if (*rest) {
		page_line(page, INK_HEADING, "Not shown: %s; dump --full lists them.", rest);
		page_gap(page);
	}
	double watched_s = page->snapshot->watched_s;
	if (!snapshot_has_hang(page->snapshot))
		page_line(page, INK_PLAIN, "A stall is no proven hang: it may end by itself.%s",
			  watched_s > 0 ? phrase(page, " Watched for %s; --settle watches longer.",
						 duration_text(watched_s).text)
					: "");
}
