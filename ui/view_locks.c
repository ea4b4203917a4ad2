// The locks that are waited for now, and those that lately were.
#include "analysis/waits.h"
#include "base/text.h"
#include "profile/trends.h"
#include "ui/detail_parts.h"
#include "ui/view_parts.h"
#include "ui/words.h"

enum rank { RANK_HANG, RANK_STALL, RANK_LOCK, RANK_DEPENDENCY, RANK_EVENT };

static const double FADES_AFTER_S = 2;

struct item {
	const struct lock *lock;
	const struct lock_trend *trend; // or NULL
	bool is_past;			// lock is from trend->last
	enum rank rank;
};

static const struct lock *lock_of(const void *item)
{
	return ((const struct item *)item)->lock;
}

static struct cell name_cell(const void *item)
{
	return lock_cell(lock_of(item));
}

static struct cell kind_cell(const void *item)
{
	return cell_format("%s", lock_of(item)->kind->name);
}

static struct cell holder_cell(const void *pointer)
{
	const struct item *item = pointer;
	if (!item->is_past)
		return holders_cell(item->lock);
	if (!item->lock->holders.count)
		return cell_format("-");
	return cell_format("was %s", holders_cell(item->lock).text);
}

static struct cell doing_cell(const void *pointer)
{
	const struct item *item = pointer;
	const struct holder *holder = telling_holder(item->lock);
	const struct actor *actor = holder ? holder->actor : NULL;
	if (item->is_past && actor && holder->current && actor->stack->count)
		return cell_format("was in %s", own_function(actor->stack).text);
	if (item->is_past)
		return cell_format("%s", "");
	if (!holder)
		return cell_format("%s", item->lock->note ?: "");
	if (!actor)
		return cell_format("%s", holder->gone ? "gone" : "(not sampled)");
	// What the thread did before or after its hold says nothing about the lock.
	if (!holder->current && item->lock->kind->role == ROLE_LOCK)
		return cell_format("(not seen while holding)");
	if (!actor->stack->count)
		return cell_format("%s", actor_doing(actor));
	return cell_format("%s: %s", own_function(actor->stack).text, actor_doing(actor));
}

static double waiters(const void *pointer)
{
	const struct item *item = pointer;
	return item->is_past ? 0 : (double)item->lock->waiters.count;
}

static struct cell waiters_cell(const void *item)
{
	return cell_format("%.0f", waiters(item));
}

static double longest(const void *item)
{
	return waiters(item) > 0 ? actor_wait_s(lock_of(item)->waiters.at->actor) : NAN;
}

static struct cell longest_cell(const void *item)
{
	return wait_cell(longest(item));
}

static double share(const void *pointer)
{
	const struct item *item = pointer;
	return item->trend ? item->trend->share : 0;
}

static struct cell recent_cell(const void *item)
{
	return share_cell(share(item));
}

static const struct column columns[] = {
	{"LOCK", name_cell, .min_width = 16},
	{"KIND", kind_cell, .min_width = 8, .expendable = 4},
	{"HOLDER", holder_cell, .min_width = 16},
	{"DOING", doing_cell, .min_width = 12, .expendable = 2},
	{"WAITERS", waiters_cell, .min_width = 7, .right_aligned = true, .sort_key = waiters},
	{"LONGEST", longest_cell, .min_width = 7, .expendable = 1, .right_aligned = true,
	 .sort_key = longest},
	{"SHARE", recent_cell, .min_width = 9, .expendable = 3, .sort_key = share},
};

static void add_row(struct table *table, const struct item *item)
{
	static const enum style styles[] = {STYLE_HANG, STYLE_WARNING, STYLE_PLAIN, STYLE_DIM,
					    STYLE_DIM};
	bool faded = item->rank == RANK_LOCK && !(waiters(item) > 0) &&
		     (!item->trend || item->trend->quiet_s > FADES_AFTER_S);
	// By whole percents, so that near equals do not keep changing places.
	size_t percents_left = (size_t)lround(100 * (1 - share(item)));
	vec_push(&table->rows, (struct row){.key = item->lock->key,
					    .item = item,
					    .lock = item->is_past ? NULL : item->lock,
					    .awaited = item->lock,
					    .rank = 2 * (int)item->rank + faded,
					    .order = percents_left << 24 | table->rows.count,
					    .style = faded ? STYLE_DIM : styles[item->rank]});
}

static struct item *current_items(const struct scene *scene, struct arena *arena)
{
	static const enum rank role_ranks[] = {[ROLE_LOCK] = RANK_LOCK,
					       [ROLE_DEPENDENCY] = RANK_DEPENDENCY,
					       [ROLE_EVENT] = RANK_EVENT};
	const struct snapshot *snapshot = scene->snapshot;
	struct item *items = arena_allocate(arena, (snapshot->locks.count + 1) * sizeof(*items));
	vec_each (lock, &snapshot->locks)
		items[(*lock)->index] =
			(struct item){*lock, trends_lock(scene->trends, (*lock)->key),
				      .rank = role_ranks[(*lock)->kind->role]};
	vec_each (finding, &snapshot->findings) {
		enum rank rank = finding->kind->is_hang ? RANK_HANG : RANK_STALL;
		vec_each (lock, &finding->locks)
			if (rank < items[(*lock)->index].rank)
				items[(*lock)->index].rank = rank;
	}
	return items;
}

static void list_locks(const struct scene *scene, struct table *table)
{
	const struct trends *trends = scene->trends;
	const struct item *items = current_items(scene, &table->arena);
	AUTO_FREE bool *listed = allocate(trends->locks.count + 1, sizeof(*listed));
	for (const struct item *item = items; item->lock; item++) {
		const struct lock *lock = item->lock;
		// A snapshot also has each condvar's mutex, which is noise while nobody wants it.
		bool in_use = lock->waiters.count || lock->holders.count || lock->requested;
		if (item->rank >= RANK_LOCK && (!in_use || is_quiet_pipe(lock)))
			continue;
		if (item->trend)
			listed[item->trend - trends->locks.at] = true;
		add_row(table, item);
	}
	vec_each (trend, &trends->locks) {
		if (!trend->last || listed[trend - trends->locks.at])
			continue;
		struct item *item = arena_allocate(&table->arena, sizeof(*item));
		*item = (struct item){trend->last->locks.at[0], trend, true, RANK_LOCK};
		add_row(table, item);
	}
}

static void describe_lock(const struct scene *scene, const void *pointer, struct detail *detail)
{
	const struct item *item = pointer;
	if (item->is_past)
		detail_add(detail, STYLE_WARNING, "Nobody waits now. %s ago, with %zu waiter%s:",
			   duration_text(item->trend->quiet_s).text, item->trend->last_waiters,
			   plural(item->trend->last_waiters));
	detail_describe_lock(detail, scene->snapshot, item->lock);
}

const struct view locks_view = {
	.name = "Locks",
	.columns = columns,
	.column_count = ARRAY_SIZE(columns),
	.when_empty = "No thread is waiting for a lock.",
	.list = list_locks,
	.describe = describe_lock,
};
