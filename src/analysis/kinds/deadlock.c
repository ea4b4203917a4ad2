// A cycle of waits, none of which can end.
#include <inttypes.h>

#include "analysis/search.h"
#include "analysis/sentence.h"

enum { MAX_NAMED_MEMBERS = 4 };

static void add_cycle(const node_list *cycle, void *context)
{
	struct finding *finding = add_finding(context);
	vec_each (node, cycle) {
		if ((*node)->actor)
			add_member(context, finding, (*node)->actor);
		else
			add_lock(finding, (*node)->lock);
	}
}

static void find(struct analysis *analysis)
{
	graph_mark_stuck(&analysis->graph, true);
	graph_cycles(&analysis->graph, add_cycle, analysis);
}

// With again, next has been introduced already, and its id is enough.
static void put_edge(FILE *out, const struct snapshot *snapshot, const struct actor *actor,
		     const struct actor *next, bool again)
{
	const struct lock *lock = actor->waits_for;
	const struct holder *holder = lock_holder(lock, next);
	if (lock->kind == &kind_join)
		fputs(" waits to join ", out);
	else if (lock->kind->role != ROLE_LOCK)
		fprintf(out, " is %s, and so waits for ", actor_doing(actor));
	else
		fprintf(out, " %s %s, %s ", actor->spinning ? "spins on" : "waits for",
			lock_label(lock).text, holder ? held_by(lock, holder) : "behind");
	if (again)
		fprintf(out, "%s %" PRIu64, noun_of(snapshot, next), next->id);
	else
		put_actor(out, snapshot, next);
	put_evidence(out, holder);
}

// The member that this one waits for. Where cycles overlap, that may not be the next in the list.
static size_t successor(const struct finding *finding, size_t member)
{
	size_t count = finding->actors.count;
	// A reader does not wait for its own hold, but for a writer that does.
	size_t last = finding->actors.at[member]->wait_mode == MODE_SHARED ? count - 1 : count;
	for (size_t ahead = 1; ahead <= last; ahead++)
		if (lock_holder(finding->actors.at[member]->waits_for,
				finding->actors.at[(member + ahead) % count]))
			return (member + ahead) % count;
	return member + 1 < count ? member + 1 : 0;
}

static void put_cycle(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	struct actor *const *members = finding->actors.at;
	size_t at = 0;
	for (int named = 0; named < MAX_NAMED_MEMBERS; named++) {
		size_t next = successor(finding, at);
		fputs(named ? ", which" : "", out);
		if (members[at]->waits_for->kind->role != ROLE_LOCK &&
		    !members[at]->waits_for->holders.count) {
			fprintf(out, " is %s; no thread can end that wait, as all are blocked",
				actor_doing(members[at]));
			return;
		}
		put_edge(out, snapshot, members[at], members[next], next == 0);
		if (next <= at)
			return;
		at = next;
	}
	fputs(", and so on round the cycle", out);
}

static void put_self_deadlock(FILE *out, const struct finding *finding)
{
	const struct actor *actor = finding->actors.at[0];
	const struct lock *lock = actor->waits_for;
	if (lock->kind->role != ROLE_LOCK) {
		fprintf(out, " is %s, which only it could end", actor_doing(actor));
		return;
	}
	fprintf(out, " %s %s, which it %s%s", actor->spinning ? "spins on" : "waits for",
		lock_label(lock).text,
		lock->kind->guards_initialiser ? "is itself initialising" : "already holds",
		finding->inferred ? " (inferred)" : "");
	put_interruption(out, actor->stack);
}

static void summarise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	size_t count = finding->actors.count;
	if (count > 2)
		fprintf(out, "%zu %ss wait for each other: ", count, common_noun(&finding->actors));
	put_actor(out, snapshot, finding->actors.at[0]);
	if (count == 1)
		put_self_deadlock(out, finding);
	else
		put_cycle(out, snapshot, finding);
	put_queue(out, finding, true);
}

static void advise(FILE *out, const struct snapshot *snapshot, const struct finding *finding)
{
	(void)snapshot;
	const struct lock *channel = NULL, *other = NULL;
	vec_each (lock, &finding->locks) {
		channel = (*lock)->kind->other_end ? *lock : channel;
		other = (*lock)->kind->role == ROLE_LOCK ? other : *lock;
	}
	if (channel)
		fputs("have each side drain what it reads, and close each end that it does not "
		      "need, before it waits for another",
		      out);
	else if (other)
		fprintf(out, "hold nothing that the others need while waiting for %s",
			lock_label(other).text);
	else if (finding->actors.count == 1)
		fprintf(out, "keep that path from taking %s a second time",
			lock_label(finding->locks.at[0]).text);
	else
		fputs("take these locks in one order everywhere", out);
	fputs("; the process will not recover, so restart it", out);
}

const struct finding_kind finding_deadlock = {
	.name = "deadlock",
	.heading = "DEADLOCK",
	.noun = "deadlock",
	.number = 0,
	.is_hang = true,
	.is_cycle = true,
	.find = find,
	.summarise = summarise,
	.advise = advise,
};
