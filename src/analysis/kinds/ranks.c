// Every rank of an MPI job stays in a call, and the calls do not fit together.
#include "analysis/events.h"
#include "analysis/search.h"
#include "analysis/sentence.h"
#include "base/text.h"
#include "model/keyed.h"

enum { NAMED_RANKS = 3 };

struct call_count {
	UT_hash_handle hh;
	uint64_t key;
	size_t count;
};

// False if some rank is in none, or has not stayed there.
static bool list_callers(const struct analysis *analysis, actor_list *ret, bool *whole_job)
{
	int expected = 0;
	struct call_count *ranks = NULL;
	bool all_stay = true;
	for (struct crew crew = {0}; crew_next(analysis->snapshot, &crew);) {
		struct actor *caller = NULL;
		for (struct actor **each = crew.begin; each < crew.end && !caller; each++)
			if (waits_in_mpi(*each))
				caller = *each;
		if (!caller && crew.process->ranks <= 0)
			continue;
		if (!caller || !(caller->watched_s >= analysis->settle_s) ||
		    analysis->explained[caller->index])
			all_stay = false;
		uint64_t rank = (uint64_t)(crew.process->ranks > 0 ? crew.process->rank
								   : crew.process->pid);
		hash_obtain(ranks, rank);
		expected = crew.process->ranks > expected ? crew.process->ranks : expected;
		vec_push(ret, caller);
	}
	size_t count = HASH_COUNT(ranks); // one file may have been given twice
	hash_destroy(ranks, free);
	*whole_job = count >= (size_t)expected;
	return all_stay && count > 1;
}

static uint64_t call_key(const struct actor *actor)
{
	return key_text(0, actor->waits_for->name);
}

static struct call_count *count_of(struct call_count **calls, const struct actor *actor)
{
	uint64_t key = call_key(actor);
	return hash_obtain(*calls, key);
}

// The call that fewest ranks are in.
static uint64_t rarest_call(const actor_list *callers, size_t *ret_calls, size_t *ret_count)
{
	struct call_count *calls = NULL, *rarest = NULL;
	vec_each (caller, callers)
		count_of(&calls, *caller)->count++;
	for (struct call_count *call = calls; call; call = call->hh.next)
		if (!rarest || call->count <= rarest->count)
			rarest = call;
	uint64_t key = rarest ? rarest->key : 0;
	*ret_count = rarest ? rarest->count : 0;
	*ret_calls = HASH_COUNT(calls);
	hash_destroy(calls, free);
	return key;
}

static void find(struct analysis *analysis)
{
	actor_list callers = {0};
	bool whole_job = false;
	size_t calls, rare_count;
	if (analysis->settle_s > 0 && list_callers(analysis, &callers, &whole_job)) {
		uint64_t rare = rarest_call(&callers, &calls, &rare_count);
		bool all_collective = true;
		vec_each (caller, &callers)
			all_collective &= (*caller)->waits_for->kind == &kind_mpi_collective;
		// Ranks that we lack may be what the others wait for, and one collective fits.
		if (all_collective ? calls > 1 : whole_job) {
			struct finding *finding = add_finding(analysis);
			bool has_odd = calls > 1 && 2 * rare_count < callers.count;
			vec_each (caller, &callers) {
				if (has_odd && !finding->root && call_key(*caller) == rare) {
					finding->root = *caller;
					analysis->explained[(*caller)->index] = true;
					continue;
				}
				add_member(analysis, finding, *caller);
				add_lock(finding, (*caller)->waits_for);
			}
		}
	}
	vec_free(&callers);
}

static void put_rank(FILE *out, const struct snapshot *snapshot, const struct actor *actor)
{
	fputs(process_label(snapshot_process(snapshot, actor->pid)).text, out);
	fputc(' ', out);
	put_activity(out, actor);
}

static void summarise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	if (finding->root) {
		put_rank(out, snapshot, finding->root);
		fputs(", unlike the others: ", out);
	} else {
		fputs("every rank waits for another: ", out);
	}
	struct call_count *calls = NULL;
	vec_each (actor, &finding->actors)
		count_of(&calls, *actor)->count++;
	size_t named = 0;
	vec_each (actor, &finding->actors) {
		struct call_count *call = count_of(&calls, *actor);
		if (!call->count || named++ >= NAMED_RANKS)
			continue;
		fputs(named > 1 ? "; " : "", out);
		put_rank(out, snapshot, *actor);
		if (call->count > 1)
			fprintf(out, ", as %s %zu more", call->count > 2 ? "are" : "is",
				call->count - 1);
		call->count = 0;
	}
	hash_destroy(calls, free);
	fputs(named > NAMED_RANKS ? "; and so on." : ".", out);
}

static void advise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	if (finding->root)
		fprintf(out, "see how %s came to skip or add a call, as on an error path",
			process_label(snapshot_process(snapshot, finding->root->pid)).text);
	else
		fputs("check that the ranks make their calls in one order, and that each receive "
		      "has a send",
		      out);
}

const struct finding_kind finding_ranks = {
	.name = "stall",
	.cause = "ranks",
	.heading = "STALL",
	.noun = "stall",
	.number = 4,
	.find = find,
	.summarise = summarise,
	.advise = advise,
};
