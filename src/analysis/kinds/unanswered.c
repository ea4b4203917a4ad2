// Threads wait for results that nobody is at work on. Some thread or signal might yet bring them.
#include "analysis/events.h"
#include "analysis/search.h"
#include "analysis/sentence.h"

static bool is_expecting(const struct analysis *analysis, const struct actor *actor)
{
	return waits_for_event(actor) && actor->expects_result &&
	       has_lasted(actor, analysis->settle_s) && !analysis->explained[actor->index];
}

// One thread that waits for a result is ordinary, unless that blocks an event loop. So is a pool
// that rests at a barrier.
static bool is_suspicious(const struct analysis *analysis, const struct crew *crew)
{
	const struct lock *first = NULL;
	bool several = false;
	for (struct actor **each = crew->begin; each < crew->end; each++) {
		const struct actor *actor = *each;
		if (is_at_work(actor))
			return false;
		if (!is_expecting(analysis, actor))
			continue;
		several |= (first && first != actor->waits_for) ||
			   (actor->blocks_loop && actor->waits_for->kind->gives_result);
		first = first ?: actor->waits_for;
		vec_each (lock, &actor->holds)
			several |= actor->waits_for->kind->is_barrier &&
				   (*lock)->kind == &kind_join && (*lock)->waiters.count;
	}
	return several;
}

static void find(struct analysis *analysis)
{
	for (struct crew crew = {0};
	     analysis->settle_s > 0 && crew_next(analysis->snapshot, &crew);) {
		if (!is_suspicious(analysis, &crew))
			continue;
		struct finding *finding = add_finding(analysis);
		for (struct actor **each = crew.begin; each < crew.end; each++) {
			if (!is_expecting(analysis, *each))
				continue;
			add_member(analysis, finding, *each);
			if ((*each)->waits_for->waiters.at->actor == *each || !finding->locks.count)
				add_lock(finding, (*each)->waits_for);
		}
		add_queue(analysis, finding);
	}
}

static void summarise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	put_each_wait(out, snapshot, finding);
	if (finding->locks.at[0]->kind->is_barrier && finding->locks.at[0]->note)
		fprintf(out, " (%s)", finding->locks.at[0]->note);
	fputs("; no thread of the process is at work, so only a signal or one that is idle now "
	      "could end that",
	      out);
	put_queue(out, finding, true);
}

static void advise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	(void)snapshot;
	fputs(finding->locks.at[0]->kind->is_barrier
		      ? "look for a member that returned, threw or was never started"
		      : "find who should give these results: if that is one of these threads, as "
			"when a pool or an event loop waits on its own queue, it is a deadlock",
	      out);
}

const struct finding_kind finding_unanswered = {
	.name = "stall",
	.cause = "unanswered",
	.heading = "STALL",
	.noun = "stall",
	.number = 4,
	.find = find,
	.summarise = summarise,
	.advise = advise,
};
