// Every thread, with those at fault first.
#include <sys/param.h>

#include "profile/trends.h"
#include "ui/detail_parts.h"
#include "ui/view_parts.h"
#include "ui/words.h"

// A thread that was busy within this many slots keeps its place among the busy ones.
enum { LATELY_SLOTS = 10 };

struct item {
	const struct actor *actor;
	const struct actor_trend *trend; // or NULL
	enum standing standing;
	size_t slots; // of the strip that any thread has filled
};

// Plain characters, which need neither colour nor Unicode to be told apart.
static const struct mark marks[] = {
	[ACTIVITY_WORKING] = {"=", STYLE_GOOD},	    [ACTIVITY_WAITING] = {"W", STYLE_HANG},
	[ACTIVITY_SPINNING] = {"S", STYLE_WARNING}, [ACTIVITY_IDLE] = {".", STYLE_DIM},
	[ACTIVITY_BLOCKED] = {"_", STYLE_DIM},	    [ACTIVITY_COUNT] = {" ", STYLE_DIM},
};

static const struct actor *actor_of(const void *item)
{
	return ((const struct item *)item)->actor;
}

static struct cell name_cell(const void *item)
{
	return cell_format("%s", actor_label(actor_of(item)).text);
}

static const char *state_word(const struct actor *actor)
{
	enum actor_activity activity = actor_activity(actor);
	if (actor->state == THREAD_STOPPED || actor->state == THREAD_EXITED)
		return thread_state_names[actor->state];
	if (activity != ACTIVITY_WORKING)
		return activity_names[activity];
	if (actor->state == THREAD_UNINTERRUPTIBLE)
		return "in kernel";
	return actor->state == THREAD_RUNNING ? "running" : "sleeping";
}

static size_t waiters_behind(const struct actor *actor, bool *inferred)
{
	size_t count = 0;
	vec_each (lock, &actor->holds) {
		if ((*lock)->kind->role != ROLE_LOCK || !(*lock)->waiters.count)
			continue;
		count += (*lock)->waiters.count;
		*inferred |= *inference_mark(lock_holder(*lock, actor)) != '\0';
	}
	return count;
}

static struct cell state_cell(const void *pointer)
{
	const struct item *item = pointer;
	bool inferred = false;
	size_t behind = waiters_behind(item->actor, &inferred);
	const char *mark = inferred ? "?" : "";
	if (item->standing == STANDING_DEADLOCKED)
		return cell_format("%sDEADLOCK", mark);
	if (item->standing == STANDING_STUCK)
		return cell_format("STUCK");
	if (item->standing == STANDING_STALLS && !behind)
		return cell_format("BLOCKS");
	if (item->standing != STANDING_ORDINARY)
		return cell_format("%sBLOCKS %zu", mark, behind);
	struct cell cell = cell_format("%s", state_word(item->actor));
	return actor_activity(item->actor) == ACTIVITY_WORKING ? styled_cell(STYLE_GOOD, cell)
							       : cell;
}

static double cpu(const void *pointer)
{
	const struct item *item = pointer;
	return item->trend ? item->trend->cpu : NAN;
}

static struct cell cpu_cell(const void *item)
{
	return isnan(cpu(item)) ? cell_format("-") : cell_format("%.0f%%", 100 * cpu(item));
}

static struct cell holds_cell(const void *item)
{
	const struct actor *actor = actor_of(item);
	const struct lock *busiest = NULL;
	size_t count = 0;
	vec_each (lock, &actor->holds) {
		if ((*lock)->kind->role != ROLE_LOCK)
			continue;
		count++;
		if (!busiest || (*lock)->waiters.count > busiest->waiters.count)
			busiest = *lock;
	}
	if (!busiest)
		return cell_format("%s", "");
	const char *mark = inference_mark(lock_holder(busiest, actor));
	if (count == 1)
		return cell_format("%s%s", mark, lock_short_name(busiest).text);
	return cell_format("%s%s +%zu", mark, lock_short_name(busiest).text, count - 1);
}

static struct cell waits_cell(const void *item)
{
	const struct lock *lock = actor_of(item)->waits_for;
	return cell_format("%s", lock ? lock_short_name(lock).text : "");
}

static double waited(const void *item)
{
	return actor_wait_s(actor_of(item));
}

static struct cell waited_cell(const void *item)
{
	return wait_cell(waited(item));
}

static struct cell function_cell(const void *item)
{
	const struct stack *stack = actor_of(item)->stack;
	const struct frame *own = stack_own_frame(stack);
	// In a stripped runtime, the first frame with a name is only the thread's start.
	if (own && own->runtime && !stack->frames[0].function && stack->frames[0].module)
		return cell_format("(%s)", stack->frames[0].module);
	return cell_format("%s", own_function(stack).text);
}

static struct cell line_cell(const void *item)
{
	return cell_format("%s", own_line(actor_of(item)->stack).text);
}

static struct cell strip_cell(const void *pointer)
{
	const struct item *item = pointer;
	struct cell cell = {.shape = CELL_STRIP};
	for (size_t i = STRIP_SLOTS - item->slots; item->trend && i < STRIP_SLOTS; i++)
		cell.marks[cell.mark_count++] = marks[item->trend->strip[i]];
	return cell;
}

static double slots_waiting(const void *pointer)
{
	const struct item *item = pointer;
	int count = 0;
	for (size_t i = 0; item->trend && i < STRIP_SLOTS; i++)
		count += item->trend->strip[i] == ACTIVITY_WAITING ||
			 item->trend->strip[i] == ACTIVITY_SPINNING;
	return count;
}

static const struct column columns[] = {
	{"THREAD", name_cell, .min_width = 15},
	{"STATE", state_cell, .min_width = 12},
	{"CPU", cpu_cell, .min_width = 4, .expendable = 3, .right_aligned = true, .sort_key = cpu},
	{"HOLDS", holds_cell, .min_width = 11},
	{"WAITS FOR", waits_cell, .min_width = 11},
	{"TIME", waited_cell, .min_width = 7, .expendable = 2, .right_aligned = true,
	 .sort_key = waited},
	{"FUNCTION", function_cell, .min_width = 10, .expendable = 1},
	{"LINE", line_cell, .min_width = 24, .expendable = 5},
	{"RECENT", strip_cell, .min_width = 6, .expendable = 4, .sort_key = slots_waiting},
};

static bool is_busy(enum actor_activity activity)
{
	return activity == ACTIVITY_WORKING || activity == ACTIVITY_WAITING ||
	       activity == ACTIVITY_SPINNING;
}

static bool was_busy_lately(const struct item *item)
{
	for (size_t i = STRIP_SLOTS - LATELY_SLOTS; item->trend && i < STRIP_SLOTS; i++)
		if (is_busy(item->trend->strip[i]))
			return true;
	return is_busy(actor_activity(item->actor));
}

static void list_threads(const struct scene *scene, struct table *table)
{
	const struct snapshot *snapshot = scene->snapshot;
	const enum standing *standings = find_standings(snapshot, &table->arena);
	vec_each (entry, &snapshot->actors) {
		const struct actor *actor = *entry;
		struct item *item = arena_allocate(&table->arena, sizeof(*item));
		*item = (struct item){actor, trends_actor(scene->trends, actor_key(actor)),
				      standings[actor->index],
				      MIN(scene->trends->point_count, STRIP_SLOTS)};
		bool resting = item->standing == STANDING_ORDINARY && !was_busy_lately(item);
		vec_push(&table->rows,
			 (struct row){.key = actor_key(actor),
				      .item = item,
				      .actor_id = actor_key(actor),
				      .awaited = actor->waits_for,
				      .rank = (int)item->standing + resting,
				      .order = actor->index,
				      .style = resting ? STYLE_DIM
						       : standing_style(item->standing)});
	}
}

static void describe_thread(const struct scene *scene, const void *item, struct detail *detail)
{
	detail_describe_actor(detail, scene->snapshot, actor_of(item));
	detail_add(detail, STYLE_DIM,
		   "RECENT:  = working   W waiting for a lock   S spinning   . idle   _ blocked");
}

const struct view threads_view = {
	.name = "Threads",
	.columns = columns,
	.column_count = ARRAY_SIZE(columns),
	.when_empty = "No thread was seen.",
	.list = list_threads,
	.describe = describe_thread,
};
