#include "analysis/findings.h"

#include <ctype.h>
#include <string.h>

#include "analysis/search.h"

const struct finding_kind *const finding_kinds[] = {
#define FINDING_KIND(id) &finding_##id,
#include "analysis/kinds.def"
	NULL};

const struct finding_kind *finding_kind_stored(uint64_t number, const char *cause)
{
	const struct finding_kind *usual = NULL;
	for (const struct finding_kind *const *kind = finding_kinds; *kind; kind++) {
		if ((*kind)->number != number)
			continue;
		if (!(*kind)->cause)
			usual = *kind;
		else if (cause && strcmp((*kind)->cause, cause) == 0)
			return *kind;
	}
	return usual;
}

// A file may hold a finding that our own search would never make.
static bool is_well_formed(const struct finding *finding)
{
	vec_each (actor, &finding->actors)
		if (!(*actor)->waits_for)
			return false;
	return finding->kind->is_about_root ? finding->root != NULL
					    : finding->actors.count && finding->locks.count;
}

// NULL unless the finding is well formed.
static char *put_into_words(struct snapshot *snapshot, const struct finding *finding,
			    void (*put)(FILE *, const struct snapshot *, const struct finding *))
{
	char text[4096] = "";
	FILE *out = is_well_formed(finding) ? fmemopen(text, sizeof(text) - 1, "w") : NULL;
	if (!out)
		return NULL;
	put(out, snapshot, finding);
	fclose(out);
	return arena_copy(&snapshot->arena, text);
}

static void summarise(struct snapshot *snapshot, struct finding *finding)
{
	char *text = put_into_words(snapshot, finding, finding->kind->summarise);
	if (text)
		text[0] = (char)toupper((unsigned char)text[0]);
	finding->summary = text ?: finding->summary;
}

void summarise_findings(struct snapshot *snapshot)
{
	vec_each (finding, &snapshot->findings)
		summarise(snapshot, finding);
}

void advise_findings(struct snapshot *snapshot)
{
	vec_each (finding, &snapshot->findings)
		finding->next =
			finding->next ?: put_into_words(snapshot, finding, finding->kind->advise);
}

static void note_unproven(const node_list *cycle, void *context)
{
	// Sampling again at once does not help a cycle that needs watching.
	bool moved = false, needs_watching = false;
	vec_each (node, cycle) {
		const struct actor *actor = (*node)->actor;
		moved |= actor && !actor->steady;
		needs_watching |= actor && actor->spinning;
	}
	*(bool *)context |= moved && !needs_watching;
}

static void note_unsteady(const node_list *cycle, void *context)
{
	vec_each (node, cycle)
		*(bool *)context |= (*node)->actor && !(*node)->actor->steady;
}

bool has_unproven_cycle(const struct snapshot *snapshot)
{
	struct graph graph;
	bool found = false;
	graph_init(&graph, snapshot);
	graph_mark_stuck(&graph, false);
	graph_cycles(&graph, note_unsteady, &found);
	graph_deinit(&graph);
	return found;
}

static bool analyse(struct snapshot *snapshot, double settle_s, bool at_rest)
{
	struct analysis analysis = {.snapshot = snapshot, .settle_s = settle_s, .at_rest = at_rest};
	bool unproven_cycle = false;
	analysis.explained = allocate(snapshot->actors.count, sizeof(bool));
	graph_init(&analysis.graph, snapshot);

	graph_mark_stuck(&analysis.graph, false);
	graph_cycles(&analysis.graph, note_unproven, &unproven_cycle);
	// Every hang has its own members before any takes the rest as its queue.
	for (const struct finding_kind *const *kind = finding_kinds; *kind; kind++) {
		analysis.kind = *kind;
		analysis.kind->find(&analysis);
		if (analysis.kind->is_hang && !(kind[1] && kind[1]->is_hang))
			vec_each (finding, &snapshot->findings)
				add_queue(&analysis, finding);
	}
	summarise_findings(snapshot);
	advise_findings(snapshot);

	graph_deinit(&analysis.graph);
	free(analysis.explained);
	return unproven_cycle;
}

bool find_hangs(struct snapshot *snapshot, double settle_s)
{
	return analyse(snapshot, settle_s, false);
}

void find_hangs_at_rest(struct snapshot *snapshot)
{
	snapshot_drop_findings(snapshot);
	analyse(snapshot, 0, true);
}

void find_across_hosts(struct snapshot *snapshot)
{
	// Each rank must have been watched, for however long its own dump chose.
	struct analysis analysis = {.snapshot = snapshot, .settle_s = 1e-3, .kind = &finding_ranks};
	size_t known = snapshot->findings.count;
	analysis.explained = allocate(snapshot->actors.count + 1, sizeof(bool));
	finding_ranks.find(&analysis);
	if (snapshot->findings.count > known)
		summarise(snapshot, vec_last(&snapshot->findings));
	advise_findings(snapshot);
	free(analysis.explained);
}
