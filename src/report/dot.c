// The wait graph: thread -> lock it waits for -> holder. Alike locks share a node, and so do the
// threads that stand in the same relation to them.
#include <string.h>
#include <unistr.h>

#include "base/escape.h"
#include "base/text.h"
#include "model/verdict.h"
#include "report/page.h"

enum { LOCK_NODES = 24, PLACES_PER_LOCK = 4, FEW_HOLDERS = 4, LABEL_WIDTH = 64 };

#define CYCLE_STYLE ", color=\"#c62828\", penwidth=2.5"

struct actor_facts {
	const struct group *node; // NULL when the thread is not drawn
	const struct actor *next; // in its cycle, if it is in one
	bool root;
};

struct graph {
	struct page page; // for its phrases
	struct groups locks, actors;
	const struct group **lock_nodes; // by lock index
	struct actor_facts *facts;	 // by thread index
};

// One line of a label. Graphviz gives meaning to backslashes and to HTML entities.
static void put_line(FILE *out, const char *text)
{
	text += strspn(text, ", ");
	if (!*text)
		return;
	AUTO_FREE char *safe = escape_terminal(text);
	const char *end = safe;
	for (size_t width = 0; *end && width < LABEL_WIDTH; width++)
		end += u8_strmblen((const uint8_t *)end);
	for (const char *at = safe; at < end; at++) {
		if (*at == '"' || *at == '\\')
			fputc('\\', out);
		fputc(*at, out);
		if (*at == '&')
			fputs("amp;", out);
	}
	fputs(*end ? "...\\n" : "\\n", out);
}

// Beyond LOCK_NODES, what is left shares one node, and the idle waits another.
static void place_locks(struct graph *graph)
{
	CLEANUP(groups_deinit) struct groups alike = {0};
	group_locks(graph->page.snapshot, true, &alike);
	vec_each (group, &alike.list) {
		vec_each (member, &(*group)->members) {
			const struct lock *lock = *member;
			size_t key = (*group)->index;
			if (key >= LOCK_NODES)
				key = LOCK_NODES + lock_is_idle(lock);
			graph->lock_nodes[lock->index] = groups_add(&graph->locks, key, lock);
		}
	}
}

static void note_findings(struct graph *graph)
{
	vec_each (finding, &graph->page.snapshot->findings) {
		size_t count = finding->kind->is_cycle ? finding->actors.count : 0;
		for (size_t i = 0; i < count; i++)
			graph->facts[finding->actors.at[i]->index].next =
				finding->actors.at[(i + 1) % count];
		if (finding->root)
			graph->facts[finding->root->index].root = true;
	}
}

// Threads may share a node when they wait for and hold the same nodes.
static uint64_t edges_key(const struct graph *graph, const struct actor *actor)
{
	const struct actor_facts *facts = &graph->facts[actor->index];
	uint64_t key = hash_mix(key_text(facts->root, ""), facts->next != NULL);
	if (actor->waits_for)
		key = hash_mix(key, (uintptr_t)graph->lock_nodes[actor->waits_for->index]);
	key = key_text(key, "holds");
	const struct group *last = NULL;
	vec_each (hold, &graph->page.holds[actor->index]) {
		const struct group *node = graph->lock_nodes[hold->lock->index];
		if (node->members.count == 1 && hold->lock->holders.count <= FEW_HOLDERS)
			return hash_mix(key, (uintptr_t)actor);
		if (node != last)
			key = hash_mix(key, (uintptr_t)node);
		last = node;
	}
	return key;
}

static void place_actors(struct graph *graph)
{
	CLEANUP(groups_deinit) struct groups peers = {0};
	vec_each (actor, &graph->page.snapshot->actors)
		if ((*actor)->waits_for || (*actor)->holds.count)
			groups_add(&peers, edges_key(graph, *actor), *actor);
	vec_each (group, &peers.list) {
		CLEANUP(groups_deinit) struct groups places = {0};
		vec_each (member, &(*group)->members) {
			const struct actor *actor = *member;
			size_t place = groups_add(&places, key_place(0, actor), actor)->index;
			uint64_t key = (*group)->index * (PLACES_PER_LOCK + 1) +
				       (place < PLACES_PER_LOCK ? place : PLACES_PER_LOCK);
			graph->facts[actor->index].node = groups_add(&graph->actors, key, actor);
		}
	}
}

static void draw_actors(struct graph *graph, const struct group *node)
{
	struct page *page = &graph->page;
	const struct actor *first = node->members.at[0];
	const struct actor_facts *facts = &graph->facts[first->index];
	bool alone = node->members.count == 1, one_place = true;
	vec_each (actor, &node->members)
		one_place &= key_place(0, *actor) == key_place(0, first);

	fprintf(page->out, "  t%zu [label=\"", node->index);
	put_line(page->out, alone ? phrase_actor(page, first)
				  : phrase_tally(page, node->members.at, node->members.count));
	if (alone && !first->waits_for)
		put_line(page->out, phrase_activity(page, first));
	put_line(page->out, one_place ? phrase_place(page, first->stack) : "in various places");
	if (alone)
		put_line(page->out, phrase_parked(page, first));
	fprintf(page->out, "\", shape=box, style=\"rounded,filled\", fillcolor=\"%s\"%s%s];\n",
		facts->next   ? "#ffebee"
		: facts->root ? "#fff3cd"
			      : "white",
		alone ? "" : ", peripheries=2", facts->next ? CYCLE_STYLE : "");
}

static const char *lock_news(const struct lock *lock)
{
	if (lock->state == LOCK_INVALID)
		return "not a valid lock";
	if (lock_is_idle(lock))
		return "idle wait";
	if (!lock->holders.count)
		return lock->state == LOCK_FREE ? "free" : "holder unknown";
	if (lock->any_holder && lock->holders.count > 1)
		return "any one holder can end the wait";
	return lock->more_holders ? "may have other holders" : "";
}

static void draw_locks(struct graph *graph, const struct group *node)
{
	struct page *page = &graph->page;
	const struct lock *first = node->members.at[0];
	size_t count = node->members.count;
	bool in_cycle = false, mixed = node->key >= LOCK_NODES && count > 1;
	vec_each (lock, &node->members)
		vec_each (waiter, &((const struct lock *)*lock)->waiters)
			in_cycle |= graph->facts[waiter->actor->index].next != NULL;

	fprintf(page->out, "  l%zu [label=\"", node->index);
	put_line(page->out,
		 count == 1 ? phrase_lock(page, first)
			    : phrase_count(page, count, mixed ? "other lock" : first->kind->name));
	if (!mixed || lock_is_idle(first))
		put_line(page->out, lock_news(first));
	fprintf(page->out, "\", style=filled, fillcolor=\"%s\"%s%s];\n",
		lock_is_idle(first) ? "#eeeeee" : "#e3f2fd", count > 1 ? ", peripheries=2" : "",
		in_cycle ? CYCLE_STYLE : "");
}

static void draw_wait(struct graph *graph, const struct group *node)
{
	const struct actor *first = node->members.at[0];
	if (!first->waits_for)
		return;
	bool alike = true;
	vec_each (member, &node->members) {
		const struct actor *actor = *member;
		alike &= actor->spinning == first->spinning && actor->timed == first->timed &&
			 actor->wait_mode == first->wait_mode;
	}
	fprintf(graph->page.out, "  t%zu -> l%zu [label=\" %s%s \"%s];\n", node->index,
		graph->lock_nodes[first->waits_for->index]->index,
		alike && first->spinning ? "spins" : "waits",
		alike ? phrase_manner(&graph->page, first) : "",
		graph->facts[first->index].next ? CYCLE_STYLE : "");
}

// Holders that are gone, or outside the snapshot, have no thread to stand for them.
static void draw_absent(struct graph *graph, const struct group *holders, const char *id)
{
	struct page *page = &graph->page;
	const struct holder *first = holders->members.at[0];
	size_t count = holders->members.count;
	fprintf(page->out, "  %s [label=\"", id);
	put_line(page->out,
		 count == 1 ? phrase_holder(page, first) : phrase_count(page, count, "holder"));
	put_line(page->out, first->gone ? "gone" : "outside this snapshot");
	fputs("\", shape=box, style=\"rounded,dashed\"];\n", page->out);
}

static void draw_holds(struct graph *graph, const struct group *node)
{
	struct page *page = &graph->page;
	CLEANUP(groups_deinit) struct groups edges = {0}, cycle = {0};
	vec_each (member, &node->members) {
		const struct lock *lock = *member;
		vec_each (holder, &lock->holders) {
			uintptr_t to = holder->actor
					       ? (uintptr_t)graph->facts[holder->actor->index].node
					       : holder->gone;
			groups_add(&edges,
				   hash_mix(hash_mix(key_text(to, ""), holder->mode),
					    holder->evidence),
				   holder);
		}
		vec_each (waiter, &lock->waiters) {
			const struct actor *next = graph->facts[waiter->actor->index].next;
			if (next)
				groups_add(&cycle, (uintptr_t)graph->facts[next->index].node, next);
		}
	}

	const struct lock *lock = node->members.at[0];
	vec_each (edge, &edges.list) {
		const struct holder *holder = (*edge)->members.at[0];
		const char *id = phrase(page, "a%zu_%zu", node->index, (*edge)->index);
		bool in_cycle = false, inferred = holder->evidence == EVIDENCE_INFERRED;
		if (holder->actor) {
			const struct group *to = graph->facts[holder->actor->index].node;
			id = phrase(page, "t%zu", to->index);
			vec_each (next, &cycle.list)
				in_cycle |= (*next)->key == (uintptr_t)to;
		} else {
			draw_absent(graph, *edge, id);
		}
		fprintf(page->out, "  l%zu -> %s [label=\" %s%s \"%s%s];\n", node->index, id,
			holder_relation(lock, holder), inferred ? " (inferred)" : "",
			inferred ? ", style=dashed" : "", in_cycle ? CYCLE_STYLE : "");
	}
}

static void draw_title(struct page *page)
{
	const struct snapshot *snapshot = page->snapshot;
	fputs("  label=\"", page->out);
	if (snapshot->processes.count) {
		const struct process *first = snapshot->processes.at;
		size_t others = snapshot->processes.count - 1;
		put_line(page->out,
			 phrase(page, "Process %d (%s)%s", first->pid, first->name ?: "?",
				others ? phrase(page, " and %zu more", others) : ""));
	}
	CLEANUP(groups_deinit) struct groups kinds = {0};
	vec_each (finding, &snapshot->findings)
		groups_add(&kinds, finding->kind->number, finding->kind);
	vec_each (group, &kinds.list) {
		const struct finding_kind *kind = (*group)->members.at[0];
		put_line(page->out,
			 phrase(page, "%s: %zu found", kind->name, (*group)->members.count));
	}
	const struct unseen *unseen = snapshot->unseen.at;
	const char *verdict = snapshot->unseen.count
				      ? phrase(page, CANNOT_TELL, unseen->what, unseen->next)
				      : "No hang found";
	while (!snapshot->findings.count && *verdict) {
		struct span line = wrap_line(&verdict, LABEL_WIDTH);
		put_line(page->out, phrase(page, "%.*s", line.length, line.text));
	}
	fputs("\";\n", page->out);
}

void report_dot(FILE *out, const struct snapshot *snapshot)
{
	struct graph graph = {
		.lock_nodes = allocate(snapshot->locks.count + 1, sizeof(*graph.lock_nodes)),
		.facts = allocate(snapshot->actors.count + 1, sizeof(*graph.facts)),
	};
	page_init(&graph.page, out, snapshot, (struct text_style){0});
	note_findings(&graph);
	place_locks(&graph);
	place_actors(&graph);

	fputs("digraph lockwatch {\n"
	      "  graph [fontname=\"Helvetica\", labelloc=t, nodesep=0.5];\n"
	      "  node [fontname=\"Helvetica\", fontsize=11];\n"
	      "  edge [fontname=\"Helvetica\", fontsize=10];\n",
	      out);
	draw_title(&graph.page);
	vec_each (node, &graph.actors.list) {
		draw_actors(&graph, *node);
		draw_wait(&graph, *node);
	}
	vec_each (node, &graph.locks.list) {
		draw_locks(&graph, *node);
		draw_holds(&graph, *node);
	}
	fputs("}\n", out);

	groups_deinit(&graph.actors);
	groups_deinit(&graph.locks);
	page_deinit(&graph.page);
	free(graph.facts);
	free(graph.lock_nodes);
}
