// The locks that are waited for now, and those that lately were.
#include <inttypes.h>

#include "analysis/waits.h"
#include "base/text.h"
#include "profile/trends.h"
#include "ui/view_parts.h"

enum rank { RANK_HANG, RANK_STALL, RANK_LOCK, RANK_DEPENDENCY, RANK_EVENT };

static const double FADES_AFTER_S = 2;

struct item {
	const struct lock *lock;
	const struct lock_trend *trend; // or NULL
	bool is_past;			// lock is from trend->last
	enum rank rank;
	double share;
};

enum { NAME, KIND, HOLDER, DOING, WAITERS, LONGEST, SHARE };

static const struct column columns[] = {
	[NAME] = {"LOCK", .min_width = 16},
	[KIND] = {"KIND", .min_width = 8, .expendable = 4},
	[HOLDER] = {"HOLDER", .min_width = 16},
	[DOING] = {"DOING", .min_width = 12, .expendable = 2},
	[WAITERS] = {"WAITERS", COLUMN_NUMBER, .min_width = 7},
	[LONGEST] = {"LONGEST", COLUMN_NUMBER, .min_width = 7, .expendable = 1},
	[SHARE] = {"SHARE", COLUMN_BAR, .min_width = 9, .expendable = 3},
};

static struct cell holder_cell(const struct item *item)
{
	const struct holder *holder = telling_holder(item->lock);
	if (!holder)
		return cell_text(item->is_past ? "-" : missing_holder(item->lock));
	struct cell cell =
		first_of_cell(holder, holder_label(holder).text, item->lock->holders.count);
	return item->is_past ? cell_format("was %s", cell.text) : cell;
}

static struct cell doing_cell(const struct item *item)
{
	const struct holder *holder = telling_holder(item->lock);
	const struct actor *actor = holder ? holder->actor : NULL;
	if (item->is_past && actor && holder->current && actor->stack->count)
		return cell_format("was in %s", own_function(actor->stack).text);
	if (item->is_past)
		return cell_text("");
	if (!holder)
		return cell_text(item->lock->note);
	if (!actor)
		return cell_text(holder->gone ? "gone" : "(not sampled)");
	// What the thread did before or after its hold says nothing about the lock.
	if (!holder->current && item->lock->kind->role == ROLE_LOCK)
		return cell_format("(not seen while holding)");
	if (!actor->stack->count)
		return cell_text(actor_doing(actor));
	return cell_format("%s: %s", own_function(actor->stack).text, actor_doing(actor));
}

static struct cell make_cell(const void *pointer, size_t column)
{
	const struct item *item = pointer;
	const struct lock *lock = item->lock;
	size_t waiters = item->is_past ? 0 : lock->waiters.count;
	switch (column) {
	case NAME: // without its kind, if it has a name or an address
		if (!lock->name && lock->address)
			return cell_format("0x%" PRIx64, lock->address);
		return cell_text(lock_short_name(lock).text);
	case KIND:
		return cell_text(lock->kind->name);
	case HOLDER:
		return holder_cell(item);
	case DOING:
		return doing_cell(item);
	case WAITERS:
		return cell_number((double)waiters, cell_format("%zu", waiters));
	case LONGEST:
		return wait_cell(waiters ? actor_wait_s(lock->waiters.at->actor) : NAN);
	default:
		return share_cell(item->share);
	}
}

static void add_row(struct table *table, struct item *item)
{
	static const enum style styles[] = {STYLE_HANG, STYLE_WARNING, STYLE_PLAIN, STYLE_DIM,
					    STYLE_DIM};
	item->share = item->trend ? item->trend->share : 0;
	bool faded = item->rank == RANK_LOCK && (item->is_past || !item->lock->waiters.count) &&
		     (!item->trend || item->trend->quiet_s > FADES_AFTER_S);
	// By whole percents, so that near equals do not keep changing places.
	size_t percents_left = (size_t)lround(100 * (1 - item->share));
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
	AUTO_FREE bool *listed = allocate(trends->locks.count + 1, sizeof(*listed));
	for (struct item *item = current_items(scene, &table->arena); item->lock; item++) {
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
		*item = (struct item){trend->last->locks.at[0], trend, .is_past = true,
				      .rank = RANK_LOCK};
		add_row(table, item);
	}
}

static void describe_lock(const void *pointer, struct detail *detail)
{
	const struct item *item = pointer;
	if (item->is_past)
		detail_add(detail, STYLE_WARNING, "Nobody waits now. %s ago, with %zu waiter%s:",
			   duration_text(item->trend->quiet_s).text, item->trend->last_waiters,
			   plural(item->trend->last_waiters));
	detail_describe_lock(detail, item->lock);
}

const struct view locks_view = {
	.name = "Locks",
	.table = {.columns = columns, .column_count = ARRAY_SIZE(columns), .cell = make_cell},
	.when_empty = "No thread is waiting for a lock.",
	.list = list_locks,
	.describe = describe_lock,
};
