// Who blocks whom: each thread is drawn under the one that it waits for.
#include <inttypes.h>

#include "analysis/waits.h"
#include "ui/view_forest.h"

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
	double longest_s;  // of their waits
	bool closes_cycle; // the row leads back to branch, the cycle's first member
};

enum { WHO, BLOCKS, DOING, TIME, FUNCTION, LINE };

static const struct column columns[] = {
	[WHO] = {"WHO BLOCKS WHOM", .min_width = 40},
	[BLOCKS] = {"BLOCKS", COLUMN_NUMBER, .min_width = 6, .expendable = 3},
	[DOING] = {"DOING", .min_width = 22},
	[TIME] = {"TIME", COLUMN_NUMBER, .min_width = 7, .expendable = 2},
	[FUNCTION] = {"FUNCTION", .min_width = 12, .expendable = 1},
	[LINE] = {"LINE", .min_width = 24, .expendable = 4},
};

static struct cell who(const struct item *item)
{
	const struct branch *branch = item->branch;
	if (branch->lock) {
		const struct holder *holder = telling_holder(branch->lock);
		if (holder)
			return first_of_cell(holder, holder_label(holder).text, 1);
		return cell_text(branch->lock->kind->role == ROLE_EVENT
					 ? "(nobody)"
					 : missing_holder(branch->lock));
	}
	if (item->closes_cycle)
		return cell_format("back to %" PRIu64, branch->actor->id);
	if (item->count > 1)
		return cell_format("%zu %ss", item->count, branch->actor->noun);
	const char *mark = "";
	vec_each (lock, &branch->actor->holds)
		if (!*mark && (*lock)->waiters.count)
			mark = inference_mark(lock_holder(*lock, branch->actor));
	return cell_format("%s%s", mark, actor_label(branch->actor).text);
}

static const char *doing(const struct item *item)
{
	const struct branch *branch = item->branch;
	if (item->closes_cycle)
		return branch->standing == STANDING_DEADLOCKED ? "DEADLOCK"
							       : "not known to be stuck";
	if (branch->actor)
		return actor_doing(branch->actor);
	const struct holder *holder = telling_holder(branch->lock);
	return !holder ? "" : holder->gone ? "gone" : "not sampled";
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

static struct cell make_cell(const void *pointer, size_t column)
{
	const struct item *item = pointer;
	const struct actor *actor = item->closes_cycle ? NULL : item->branch->actor;
	// A member of a cycle also blocks the next.
	size_t blocked = item->closes_cycle ? 0 : item->branch->below + item->branch->in_cycle;
	if (column == WHO && item->depth > MAX_INDENT)
		return cell_format("%s[%zu] %s", item->indent, item->depth, who(item).text);
	if (column == WHO)
		return cell_format("%s%s%s", item->indent, item->joint, who(item).text);
	if (column == BLOCKS)
		return blocked ? cell_format("%zu", blocked) : cell_text("");
	if (column == DOING)
		return cell_text(doing(item));
	if (!actor)
		return cell_text("");
	if (column == TIME)
		return wait_cell(item->longest_s);
	if (!stack_is_telling(actor))
		return cell_text(column == FUNCTION ? "(not seen while holding)" : "");
	return cell_text(column == FUNCTION ? own_function(actor->stack).text
					    : own_line(actor->stack).text);
}

static void add_row(struct table *table, struct item value)
{
	struct item *item = arena_allocate(&table->arena, sizeof(*item));
	*item = value;
	const struct branch *branch = item->branch;
	const struct actor *actor = branch->actor;
	const struct lock *lock = actor ? actor->waits_for : branch->lock;
	item->longest_s = actor ? actor_wait_s(actor) : NAN;
	for (size_t i = 0; item->folded && i < item->count; i++)
		item->longest_s = fmax(item->longest_s, actor_wait_s(item->folded[i]));
	uint64_t key = !actor ? lock->key : item->folded ? branch->likeness : actor_key(actor);
	bool is_calm = branch->standing == STANDING_ORDINARY && !branch->contending &&
		       !(lock && lock->kind->role == ROLE_LOCK);
	vec_push(&table->rows,
		 (struct row){.key = item->closes_cycle ? ~key : key,
			      .item = item,
			      .order = table->rows.count,
			      .style = is_calm ? STYLE_DIM : standing_style(branch->standing),
			      .actor_id = actor && !item->closes_cycle ? actor_key(actor) : 0,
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

static void describe_branch(const void *pointer, struct detail *detail)
{
	const struct item *item = pointer;
	if (item->branch->lock)
		detail_describe_lock(detail, item->branch->lock);
	else if (item->folded)
		detail_describe_waiters(detail, item->folded, item->count);
	else
		detail_describe_actor(detail, item->branch->actor);
}

const struct view tree_view = {
	.name = "Tree",
	.table = {.columns = columns,
		  .column_count = ARRAY_SIZE(columns),
		  .cell = make_cell,
		  .keeps_order = true},
	.when_empty = "No thread is waiting for another.",
	.list = list_tree,
	.describe = describe_branch,
};
