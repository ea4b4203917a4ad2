// A thread cannot run at all: it is stopped, traced or frozen, or the kernel will not let it go.
#include "analysis/events.h"
#include "analysis/search.h"
#include "analysis/sentence.h"

static bool is_awaited(const struct actor *actor)
{
	vec_each (lock, &actor->holds)
		if ((*lock)->waiters.count && (*lock)->waiters.at->actor->pid != actor->pid &&
		    holders_are_halted(*lock))
			return true;
	return false;
}

// In any process but the first, it may just be the root of whoever waits for it.
static void find_halted(struct analysis *analysis)
{
	for (struct crew crew = {0}; crew_next(analysis->snapshot, &crew);) {
		struct actor *first = NULL;
		for (struct actor **each = crew.begin; each < crew.end; each++) {
			if (!actor_is_halted(*each))
				continue;
			first = first ?: *each;
			// Its waits stand still only because it does.
			analysis->explained[(*each)->index] |= (*each)->waits_for != NULL;
		}
		if (first && !crew.process->followed &&
		    (crew.process == analysis->snapshot->processes.at || !is_awaited(first)))
			add_finding(analysis)->root = first;
	}
}

static bool holds_others_up(const struct actor *actor)
{
	vec_each (lock, &actor->holds)
		if ((*lock)->kind->role == ROLE_LOCK && (*lock)->waiters.count)
			return true;
	return false;
}

static void find_uninterruptible(struct analysis *analysis)
{
	vec_each (each, &analysis->snapshot->actors) {
		struct actor *actor = *each;
		if (actor->state == THREAD_UNINTERRUPTIBLE && !actor->waits_for &&
		    analysis->settle_s > 0 && actor->watched_s >= analysis->settle_s &&
		    !holds_others_up(actor))
			add_finding(analysis)->root = actor;
	}
}

static void summarise_halted(FILE *out, const struct snapshot *snapshot,
			     const struct finding *finding)
{
	bool whole = true;
	vec_each (actor, &snapshot->actors)
		whole &= (*actor)->pid != finding->root->pid || (*actor)->state == THREAD_STOPPED ||
			 (*actor)->state == THREAD_EXITED;
	if (whole)
		fputs(process_label(snapshot_process(snapshot, finding->root->pid)).text, out);
	else
		put_actor(out, snapshot, finding->root);
	fprintf(out, " is %s.", actor_doing(finding->root));
}

static void summarise_uninterruptible(FILE *out, const struct snapshot *snapshot,
				      const struct finding *finding)
{
	put_actor(out, snapshot, finding->root);
	fputs(" is stuck in the kernel: it ", out);
	put_activity(out, finding->root);
	fputc('.', out);
}

static void advise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	(void)snapshot;
	fputs(finding->root->remedy ?: "see /proc/PID/status", out);
}

const struct finding_kind finding_halted = {
	.name = "stall",
	.cause = "stopped",
	.heading = "STALL",
	.noun = "stall",
	.number = 4,
	.is_about_root = true,
	.find = find_halted,
	.summarise = summarise_halted,
	.advise = advise,
};

const struct finding_kind finding_uninterruptible = {
	.name = "stall",
	.cause = "uninterruptible",
	.heading = "STALL",
	.noun = "stall",
	.number = 4,
	.is_about_root = true,
	.find = find_uninterruptible,
	.summarise = summarise_uninterruptible,
	.advise = advise,
};
