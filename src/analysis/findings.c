#include "analysis/findings.h"

#include <ctype.h>

#include "analysis/search.h"

const struct finding_kind *const finding_kinds[] = {
#define FINDING_KIND(id) &finding_##id,
#include "analysis/kinds.def"
	NULL};

// A file may hold a finding that our own search would never make.
static bool is_well_formed(const struct finding *finding)
{
	vec_each (actor, &finding->actors)
		if (!(*actor)->waits_for)
			return false;
	return finding->actors.count && finding->locks.count;
}

void summarise_findings(struct snapshot *snapshot)
{
	vec_each (finding, &snapshot->findings) {
		char text[4096] = "";
		FILE *out = is_well_formed(finding) ? fmemopen(text, sizeof(text) - 1, "w") : NULL;
		if (!out)
			continue;
		finding->kind->summarise(out, snapshot, finding);
		fclose(out);
		text[0] = (char)toupper((unsigned char)text[0]);
		finding->summary = arena_copy(&snapshot->arena, text);
	}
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
