// A thread waits on memory that is no longer a lock.
#include "analysis/search.h"
#include "analysis/sentence.h"

static void find(struct analysis *analysis)
{
	vec_each (lock, &analysis->snapshot->locks)
		if ((*lock)->state == LOCK_INVALID && has_steady_waiter(*lock, false))
			add_about_lock(analysis, *lock);
}

static void summarise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	put_waiters(out, snapshot, finding, "waits on", "wait on");
	fprintf(out, ", which is not a valid lock (%s)", finding->locks.at[0]->note ?: "?");
	put_queue(out, finding, true);
}

static void advise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	(void)snapshot;
	(void)finding;
	fputs("look for a lock that was freed, overrun or never initialised, as with "
	      "AddressSanitizer",
	      out);
}

const struct finding_kind finding_invalid_lock = {
	.name = "invalid-lock",
	.heading = "INVALID LOCK",
	.noun = "invalid lock",
	.number = 3,
	.is_hang = true,
	.find = find,
	.summarise = summarise,
	.advise = advise,
};
