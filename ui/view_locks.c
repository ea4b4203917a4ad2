// The table of locks, and the stacks of one lock's holders and waiters.
#include <inttypes.h>

#include "base/text.h"
#include "ui/view.h"
#include "ui/words.h"

enum rank { RANK_HANG, RANK_STALL, RANK_LOCK, RANK_DEPENDENCY, RANK_EVENT };

static struct cell name_cell(const void *item)
{
	const struct lock *lock = item;
	if (!lock->name && lock->address) // the kind has a column of its own
		return cell_format("0x%" PRIx64, lock->address);
	return cell_format("%s", lock_label(lock).text);
}

static struct cell kind_cell(const void *item)
{
	return cell_format("%s", ((const struct lock *)item)->kind);
}

static const char *without_holder(const struct lock *lock)
{
	if (lock->role == ROLE_EVENT)
		return "-";
	if (lock->state == LOCK_FREE)
		return "(free)";
	return lock->state == LOCK_INVALID ? "(not a lock)" : "(unknown)";
}

static struct cell holder_cell(const void *item)
{
	const struct lock *lock = item;
	if (!lock->holders.count)
		return cell_format("%s", without_holder(lock));
	// The mark comes first, so that a narrow column cannot turn an inference into a fact.
	const struct holder *holder = lock->holders.at;
	const char *mark = holder->evidence == EVIDENCE_INFERRED ? "?" : "";
	if (lock->holders.count == 1)
		return cell_format("%s%s", mark, holder_label(holder).text);
	return cell_format("%s%s +%zu", mark, holder_label(holder).text, lock->holders.count - 1);
}

static struct cell doing_cell(const void *item)
{
	const struct lock *lock = item;
	if (!lock->holders.count)
		return cell_format("%s", lock->note ? lock->note : "");
	const struct holder *holder = lock->holders.at;
	const struct thread *thread = holder->thread;
	if (!thread)
		return cell_format("%s", holder->gone ? "gone" : "(not sampled)");
	// What the thread did before or after its hold says nothing about the lock.
	if (!holder->current)
		return cell_format("(not seen while holding)");
	const struct frame *own = stack_own_frame(thread->stack);
	if (!own)
		return cell_format("%s", thread_doing(thread));
	return cell_format("%s: %s", frame_short_name(own).text, thread_doing(thread));
}

static struct cell waiters_cell(const void *item)
{
	return cell_format("%zu", ((const struct lock *)item)->waiters.count);
}

static struct cell longest_cell(const void *item)
{
	const struct lock *lock = item;
	double wait_s = lock->waiters.count ? thread_wait_s(lock->waiters.at->thread) : NAN;
	return cell_format("%s", wait_s > 0 ? duration_text(wait_s).text : "-");
}

static const struct column lock_columns[] = {
	{"LOCK", name_cell, .min_width = 14},
	{"KIND", kind_cell, .min_width = 7, .expendable = 3},
	{"HOLDER", holder_cell, .min_width = 14},
	{"DOING", doing_cell, .min_width = 18, .expendable = 2},
	{"WAITERS", waiters_cell, .min_width = 7, .right_aligned = true},
	{"LONGEST", longest_cell, .min_width = 7, .expendable = 1, .right_aligned = true},
};

// A reader on an empty pipe is idle, unless someone waits behind it.
static bool is_quiet_pipe(const struct lock *lock)
{
	vec_each (waiter, &lock->waiters)
		vec_each (held, &waiter->thread->holds)
			if ((*held)->waiters.count)
				return false;
	return name_matches(lock->kind, "pipe") && name_matches(lock->detail, "empty");
}

static void list_locks(const struct scene *scene, struct table *table)
{
	const struct snapshot *snapshot = scene->snapshot;
	static const int role_ranks[] = {[ROLE_LOCK] = RANK_LOCK,
					 [ROLE_DEPENDENCY] = RANK_DEPENDENCY,
					 [ROLE_EVENT] = RANK_EVENT};
	vec_each (entry, &snapshot->locks) {
		const struct lock *lock = *entry;
		struct row row = {.key = lock->key,
				  .item = lock,
				  .lock = lock,
				  .rank = role_ranks[lock->role],
				  .order = lock->index,
				  .style = lock->role == ROLE_LOCK ? STYLE_PLAIN : STYLE_DIM};
		vec_push(&table->rows, row);
	}
	vec_each (finding, &snapshot->findings) {
		int rank = finding->kind == FINDING_STALL ? RANK_STALL : RANK_HANG;
		vec_each (lock, &finding->locks) {
			struct row *row = &table->rows.at[(*lock)->index];
			if (rank < row->rank) {
				row->rank = rank;
				row->style = rank == RANK_HANG ? STYLE_HANG : STYLE_WARNING;
			}
		}
	}

	// A snapshot also has each condvar's mutex, which is noise while nobody holds or wants it.
	size_t kept = 0;
	vec_each (row, &table->rows) {
		const struct lock *lock = row->item;
		if (((lock->waiters.count || lock->holders.count) && !is_quiet_pipe(lock)) ||
		    row->rank < RANK_LOCK)
			table->rows.at[kept++] = *row;
	}
	table->rows.count = kept;
}

static void describe_holder(const struct holder *holder, struct detail *detail)
{
	const struct thread *thread = holder->thread;
	const char *doing = holder->gone ? "gone" : "not sampled";
	detail_add(detail, STYLE_STRONG, "%s%s %s is %s",
		   holder->evidence == EVIDENCE_INFERRED ? "inferred " : "",
		   holder->mode == MODE_SHARED ? "reader" : "holder", holder_label(holder).text,
		   thread ? thread_doing(thread) : doing);
	if (holder->reason)
		detail_add(detail, STYLE_PLAIN, "  %s", holder->reason);

	if (thread) {
		if (!holder->current)
			detail_add(
				detail, STYLE_WARNING,
				"  this stack may be from just before or after it held the lock");
		detail_add_stack(detail, thread->stack, holder->frame);
	} else if (holder->last_stack) {
		detail_add(detail, STYLE_PLAIN, "  last seen in:");
		detail_add_stack(detail, holder->last_stack, -1);
	}
}

static void describe_lock(const struct scene *scene, const void *item, struct detail *detail)
{
	(void)scene;
	const struct lock *lock = item;
	struct arena *arena = &detail->arena;
	const char *title = arena_copy(arena, lock_label(lock).text);
	if (lock->name && lock->address && !lock->has_namesake)
		title = arena_format(arena, "%s: %s 0x%" PRIx64, title, lock->kind, lock->address);
	detail->title = lock->detail ? arena_format(arena, "%s, %s", title, lock->detail) : title;

	if (lock->note)
		detail_add(detail, STYLE_PLAIN, "%s", lock->note);
	vec_each (holder, &lock->holders)
		describe_holder(holder, detail);
	if (lock->holders.count && lock->more_holders)
		detail_add(detail, STYLE_DIM, "there may be other holders");
	if (!lock->holders.count && lock->role == ROLE_LOCK && !lock->note)
		detail_add(detail, STYLE_DIM, "no holder %s", without_holder(lock));

	VEC(struct thread *) waiters = {0};
	vec_each (waiter, &lock->waiters)
		vec_push(&waiters, waiter->thread);
	detail_add_threads(detail, "waiter", waiters.at, waiters.count);
	vec_free(&waiters);
}

const struct view locks_view = {
	.name = "Locks",
	.columns = lock_columns,
	.column_count = ARRAY_SIZE(lock_columns),
	.when_empty = "No thread is waiting for a lock.",
	.list = list_locks,
	.describe = describe_lock,
};
