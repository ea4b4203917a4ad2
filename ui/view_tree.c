// Who blocks whom: each thread is drawn under the one that it waits for.
#include <inttypes.h>

#include "analysis/waits.h"
#include "ui/detail_parts.h"
#include "ui/view_forest.h"
#include "ui/words.h"

// Deeper rows are indented no further, and show their depth as a number.
enum { MAX_INDENT = 6 };

struct lines {
	const char *fork, *last, *through, *cycle_top, *cycle_member;
};

static const struct lines unicode_lines = {"├─ ", "└─ ", "│  ", "┌► ", "├► "};
static const struct lines ascii_lines = {"|- ", "`- ", "|  ", ",> ", "|> "};

struct item {
	const struct branch *branch;
	const char *indent, *joint;
	size_t depth;
	struct actor **folded; // when the row stands for several
	size_t count;
	bool closes_cycle; // the row leads back to branch, the cycle's first member
};

static const struct actor *actor_of(const void *pointer)
{
	const struct item *item = pointer;
	return item->closes_cycle ? NULL : item->branch->actor;
}

static struct cell who(const struct item *item)
{
	const struct branch *branch = item->branch;
	if (branch->lock) {
		const struct holder *holder = telling_holder(branch->lock);
		if (holder)
			return cell_format("%s%s", inference_mark(holder),
					   holder_label(holder).text);
		return cell_format("%s", branch->lock->kind->role == ROLE_EVENT
						 ? "(nobody)"
						 : missing_holder(branch->lock));
	}
	if (item->closes_cycle)
		return cell_format("back to %" PRIu64, branch->actor->id);
	if (item->count > 1)
		return cell_format("%zu threads", item->count);
	const char *mark = "";
	vec_each (lock, &branch->actor->holds)
		if (!*mark && (*lock)->waiters.count)
			mark = inference_mark(lock_holder(*lock, branch->actor));
	return cell_format("%s%s", mark, actor_label(branch->actor).text);
}

static struct cell tree_cell(const void *pointer)
{
	const struct item *item = pointer;
	if (item->depth > MAX_INDENT)
		return cell_format("%s[%zu] %s", item->indent, item->depth, who(item).text);
	return cell_format("%s%s%s", item->indent, item->joint, who(item).text);
}

static struct cell state_cell(const void *pointer)
{
	const struct item *item = pointer;
	const struct branch *branch = item->branch;
	if (item->closes_cycle)
		return cell_format("%s", branch->standing == STANDING_DEADLOCKED
						 ? "DEADLOCK"
						 : "not known to be stuck");
	if (branch->lock) {
		const struct holder *holder = telling_holder(branch->lock);
		return cell_format("%s", !holder ? "" : holder->gone ? "gone" : "not sampled");
	}
	return cell_format("%s", actor_doing(branch->actor));
}

static struct cell blocks_cell(const void *pointer)
{
	const struct item *item = pointer;
	const struct branch *branch = item->branch;
	// A member of a cycle also blocks the next.
	size_t count = item->closes_cycle ? 0 : branch->below + branch->in_cycle;
	return count ? cell_format("%zu", count) : cell_format("%s", "");
}

static struct cell waited_cell(const void *pointer)
{
	const struct item *item = pointer;
	if (!actor_of(item))
		return cell_format("%s", "");
	double longest = actor_wait_s(item->branch->actor);
	for (size_t i = 0; item->folded && i < item->count; i++)
		longest = fmax(longest, actor_wait_s(item->folded[i]));
	return wait_cell(longest);
}

// A holder's stack from before or after its hold would accuse the wrong code.
static bool stack_is_telling(const struct actor *actor)
{
	vec_each (lock, &actor->holds)
		if (!actor->waits_for && (*lock)->kind->role == ROLE_LOCK &&
		    (*lock)->waiters.count && !actor_holds_now(actor, *lock))
			return false;
	return true;
}

static struct cell function_cell(const void *item)
{
	const struct actor *actor = actor_of(item);
	if (actor && !stack_is_telling(actor))
		return cell_format("(not seen while holding)");
	return cell_format("%s", actor ? own_function(actor->stack).text : "");
}

static struct cell line_cell(const void *item)
{
	const struct actor *actor = actor_of(item);
	return cell_format("%s",
			   actor && stack_is_telling(actor) ? own_line(actor->stack).text : "");
}

static const struct column columns[] = {
	{"WHO BLOCKS WHOM", tree_cell, .min_width = 40},
	{"BLOCKS", blocks_cell, .min_width = 6, .expendable = 3, .right_aligned = true},
	{"DOING", state_cell, .min_width = 22},
	{"TIME", waited_cell, .min_width = 7, .expendable = 2, .right_aligned = true},
	{"FUNCTION", function_cell, .min_width = 12, .expendable = 1},
	{"LINE", line_cell, .min_width = 24, .expendable = 4},
};

static void add_row(struct table *table, struct item value)
{
	struct item *item = arena_allocate(&table->arena, sizeof(*item));
	*item = value;
	const struct branch *branch = item->branch;
	const struct actor *actor = branch->actor;
	const struct lock *lock = actor ? actor->waits_for : branch->lock;
	uint64_t key = !actor ? lock->key : item->folded ? branch->likeness : actor_key(actor);
	bool is_calm = branch->standing == STANDING_ORDINARY && !branch->contending &&
		       !(lock && lock->kind->role == ROLE_LOCK);
	vec_push(&table->rows,
		 (struct row){.key = item->closes_cycle ? ~key : key,
			      .item = item,
			      .order = table->rows.count,
			      .style = is_calm ? STYLE_DIM : standing_style(branch->standing),
			      .actor_id = actor_of(item) ? actor_key(actor) : 0,
			      .awaited = actor ? lock : NULL,
			      .lock = item->closes_cycle ? NULL : lock});
}

// How many of the children, from first on, fit in one row.
static size_t count_alike(const struct branch *parent, size_t first)
{
	const struct branch *model = parent->children[first];
	size_t end = first + 1;
	while (!model->child_count && end < parent->child_count &&
	       parent->children[end]->likeness == model->likeness &&
	       parent->children[end]->actor->waits_for == model->actor->waits_for)
		end++;
	return end - first;
}

static void add_descendants(struct table *table, const struct lines *lines,
			    const struct branch *root, const char *indent)
{
	struct level {
		const struct branch *parent;
		const char *indent;
		size_t next;
	};
	VEC(struct level) path = {0};
	vec_push(&path, (struct level){root, indent, 0});
	while (path.count) {
		struct level *level = vec_last(&path);
		if (level->next == level->parent->child_count) {
			path.count--;
			continue;
		}
		struct branch **children = level->parent->children + level->next;
		struct item item = {children[0], level->indent, .depth = path.count,
				    .count = count_alike(level->parent, level->next)};
		level->next += item.count;
		bool is_last = level->next == level->parent->child_count;
		item.joint = is_last ? lines->last : lines->fork;
		if (item.count > 1)
			item.folded =
				arena_allocate(&table->arena, item.count * sizeof(struct actor *));
		for (size_t i = 0; item.folded && i < item.count; i++)
			item.folded[i] = children[i]->actor;
		add_row(table, item);
		if (!item.branch->child_count)
			continue;
		const char *deeper = item.depth >= MAX_INDENT
					     ? item.indent
					     : arena_format(&table->arena, "%s%s", item.indent,
							    is_last ? "   " : lines->through);
		vec_push(&path, (struct level){item.branch, deeper, 0});
	}
	vec_free(&path);
}

static void list_tree(const struct scene *scene, struct table *table)
{
	const struct lines *lines = theme_is_unicode() ? &unicode_lines : &ascii_lines;
	struct forest forest = grow_forest(scene->snapshot, &table->arena);
	for (const struct tree *tree = forest.trees; tree < forest.trees + forest.count; tree++) {
		for (size_t i = 0; i < tree->root_count; i++) {
			const char *joint = i ? lines->cycle_member : lines->cycle_top;
			add_row(table, (struct item){tree->roots[i], "",
						     tree->is_cycle ? joint : "", .count = 1});
			add_descendants(table, lines, tree->roots[i],
					tree->is_cycle ? lines->through : "");
		}
		if (tree->is_cycle)
			add_row(table, (struct item){tree->roots[0], "", lines->last, .count = 1,
						     .closes_cycle = true});
	}
}

static void describe_branch(const struct scene *scene, const void *pointer, struct detail *detail)
{
	const struct item *item = pointer;
	if (item->branch->lock)
		detail_describe_lock(detail, scene->snapshot, item->branch->lock);
	else if (item->folded)
		detail_describe_waiters(detail, scene->snapshot, item->folded, item->count);
	else
		detail_describe_actor(detail, scene->snapshot, item->branch->actor);
}

const struct view tree_view = {
	.name = "Tree",
	.columns = columns,
	.column_count = ARRAY_SIZE(columns),
	.when_empty = "No thread is waiting for another.",
	.keeps_order = true,
	.list = list_tree,
	.describe = describe_branch,
};
