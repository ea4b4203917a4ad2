// Whoever must act no longer exists.
#include "analysis/search.h"
#include "analysis/sentence.h"

static bool is_orphaned(const struct lock *lock)
{
	size_t gone = 0;
	vec_each (holder, &lock->holders)
		gone += holder->gone;
	return gone && (!lock->any_holder || (gone == lock->holders.count && !lock->more_holders));
}

static void find(struct analysis *analysis)
{
	vec_each (lock, &analysis->snapshot->locks)
		if (is_orphaned(*lock) && has_steady_waiter(*lock, false))
			add_about_lock(analysis, *lock);
}

static void summarise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	const struct lock *lock = finding->locks.at[0];
	const struct holder *holder = telling_holder(lock);
	put_waiters(out, snapshot, finding, "waits for", "wait for");
	if (holder) {
		bool owned = lock->kind->role == ROLE_LOCK;
		fputs(owned ? ", whose owner" : ", but ", out);
		if (!owned || holder->tid) {
			fputs(owned ? ", " : "", out);
			put_holder(out, snapshot, holder);
			fputs(owned ? "," : "", out);
		}
		fprintf(out, " %s", holder->reason ?: "no longer exists");
		const struct frame *last =
			holder->last_stack ? stack_own_frame(holder->last_stack) : NULL;
		if (last)
			fprintf(out, "; it was last seen in %s", frame_place(last).text);
	}
	put_queue(out, finding, true);
}

static void advise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	(void)snapshot;
	const struct lock *lock = finding->locks.at[0];
	if (lock->kind->role != ROLE_LOCK)
		fputs("look for an exit or a fork that took the thread away; then restart the "
		      "process",
		      out);
	else
		fprintf(out,
			"look for an exit, a cancellation or a fork while %s was held; then "
			"restart %s",
			lock_label(lock).text, "the processes that use it");
}

const struct finding_kind finding_orphaned = {
	.name = "orphaned",
	.heading = "ORPHANED",
	.noun = "orphaned lock",
	.number = 1,
	.is_hang = true,
	.find = find,
	.summarise = summarise,
	.advise = advise,
};
