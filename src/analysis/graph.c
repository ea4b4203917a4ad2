#include "analysis/graph.h"

struct node *graph_actor(const struct graph *graph, const struct actor *actor)
{
	return &graph->nodes[actor->index];
}

struct node *graph_gate(const struct graph *graph, const struct lock *lock, enum lock_mode mode)
{
	return &graph->nodes[graph->snapshot->actors.count + 2 * lock->index + mode];
}

static void connect(struct node *from, struct node *to)
{
	vec_push(&from->next, to);
	vec_push(&to->previous, from);
}

static bool has_only_readers(const struct lock *lock)
{
	vec_each (holder, &lock->holders)
		if (holder->mode == MODE_EXCLUSIVE)
			return false;
	return lock->holders.count > 0;
}

static void connect_gate(struct graph *graph, struct lock *lock, enum lock_mode mode)
{
	struct node *gate = graph_gate(graph, lock, mode);
	gate->lock = lock;
	gate->any = lock->any_holder;
	if (!gate->previous.count)
		return;
	if (mode == MODE_SHARED && has_only_readers(lock)) {
		vec_each (waiter, &lock->waiters)
			if (waiter->actor->wait_mode == MODE_EXCLUSIVE)
				connect(gate, graph_actor(graph, waiter->actor));
		return;
	}
	vec_each (holder, &lock->holders)
		if (holder->actor)
			connect(gate, graph_actor(graph, holder->actor));
}

void graph_init(struct graph *graph, const struct snapshot *snapshot)
{
	*graph = (struct graph){.snapshot = snapshot,
				.count = snapshot->actors.count + 2 * snapshot->locks.count};
	graph->nodes = allocate(graph->count, sizeof(*graph->nodes));
	vec_each (entry, &snapshot->actors) {
		struct actor *actor = *entry;
		graph_actor(graph, actor)->actor = actor;
		if (actor->waits_for)
			connect(graph_actor(graph, actor),
				graph_gate(graph, actor->waits_for, actor->wait_mode));
	}
	vec_each (lock, &snapshot->locks) {
		connect_gate(graph, *lock, MODE_EXCLUSIVE);
		connect_gate(graph, *lock, MODE_SHARED);
	}
}

void graph_deinit(struct graph *graph)
{
	for (size_t i = 0; i < graph->count; i++) {
		vec_free(&graph->nodes[i].next);
		vec_free(&graph->nodes[i].previous);
	}
	free(graph->nodes);
}

static bool could_be_stuck(const struct node *node, bool need_proof)
{
	if (!node->next.count)
		return false;
	if (node->actor)
		return !node->actor->timed && (node->actor->steady || !need_proof);
	if (!node->any)
		return true;
	// Someone that we cannot see may yet act.
	vec_each (holder, &node->lock->holders)
		if (!holder->actor && !holder->gone)
			return false;
	return !node->lock->more_holders;
}

// Starts from "everyone is stuck", and frees whoever waits for someone free.
void graph_mark_stuck(struct graph *graph, bool need_proof)
{
	node_list freed = {0};
	for (struct node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
		node->stuck = could_be_stuck(node, need_proof);
		node->stuck_next = node->next.count;
		if (!node->stuck)
			vec_push(&freed, node);
	}
	while (freed.count) {
		struct node *node = freed.at[--freed.count];
		vec_each (entry, &node->previous) {
			struct node *waiting = *entry;
			if (waiting->stuck && (--waiting->stuck_next == 0 || waiting->any)) {
				waiting->stuck = false;
				vec_push(&freed, waiting);
			}
		}
	}
	vec_free(&freed);
}

static struct node *other_gate(const struct graph *graph, const struct node *gate)
{
	struct node *exclusive = graph_gate(graph, gate->lock, MODE_EXCLUSIVE);
	return gate == exclusive ? graph_gate(graph, gate->lock, MODE_SHARED) : exclusive;
}

// Orders the members, which all bear the graph's last mark, along their edges.
static node_list walk_members(struct graph *graph, struct node *first)
{
	size_t member = graph->last_mark, visited = ++graph->last_mark;
	node_list ordered = {0}, waiting = {0};
	vec_push(&waiting, first);
	while (waiting.count) {
		struct node *node = waiting.at[--waiting.count];
		if (node->mark != member)
			continue;
		node->mark = visited;
		if (node->actor || other_gate(graph, node)->mark != visited)
			vec_push(&ordered, node);
		for (size_t i = node->next.count; i-- > 0;)
			vec_push(&waiting, node->next.at[i]);
	}
	vec_free(&waiting);
	return ordered;
}

struct search {
	struct graph *graph;
	node_list path, open;
	size_t visits;
	void (*found)(const node_list *, void *);
	void *context;
};

static void enter(struct search *search, struct node *node)
{
	node->order = node->low = ++search->visits;
	node->child = 0;
	node->on_stack = true;
	vec_push(&search->path, node);
	vec_push(&search->open, node);
}

static void close_component(struct search *search, struct node *root)
{
	size_t mark = ++search->graph->last_mark, size = 0;
	struct node *node = NULL, *lowest = root;
	for (; node != root && search->open.count; size++) {
		node = search->open.at[--search->open.count];
		node->on_stack = false;
		node->mark = mark;
		lowest = node < lowest ? node : lowest;
	}
	if (size < 2)
		return;
	node_list cycle = walk_members(search->graph, lowest);
	search->found(&cycle, search->context);
	vec_free(&cycle);
}

// Tarjan's algorithm, without recursion: a chain can be as long as the process has threads.
static void search_from(struct search *search, struct node *start)
{
	enter(search, start);
	while (search->path.count) {
		struct node *node = *vec_last(&search->path);
		if (node->child < node->next.count) {
			struct node *next = node->next.at[node->child++];
			if (next->stuck && !next->order)
				enter(search, next);
			else if (next->on_stack && next->order < node->low)
				node->low = next->order;
			continue;
		}
		if (--search->path.count && node->low < (*vec_last(&search->path))->low)
			(*vec_last(&search->path))->low = node->low;
		if (node->low == node->order)
			close_component(search, node);
	}
}

void graph_cycles(struct graph *graph, void (*found)(const node_list *cycle, void *context),
		  void *context)
{
	struct search search = {.graph = graph, .found = found, .context = context};
	for (size_t i = 0; i < graph->count; i++)
		graph->nodes[i].order = 0;
	for (size_t i = 0; i < graph->count; i++)
		if (graph->nodes[i].stuck && !graph->nodes[i].order)
			search_from(&search, &graph->nodes[i]);
	vec_free(&search.path);
	vec_free(&search.open);
}
