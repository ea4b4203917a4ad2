// Every thread, with those at fault first.
#include <sys/param.h>

#include "profile/trends.h"
#include "report/groups.h"
#include "ui/view_parts.h"

// A thread that was busy within this many slots keeps its place among the busy ones.
enum { LATELY_SLOTS = 10 };

struct item {
	const struct actor *actor;
	const struct actor_trend *trend; // or NULL
	enum standing standing;
	size_t count; // of the coroutines that it stands for
	size_t slots; // of the strip that any thread has filled
};

// Plain characters, which need neither colour nor Unicode to be told apart.
static const struct mark marks[] = {
	[ACTIVITY_WORKING] = {"=", STYLE_GOOD},	    [ACTIVITY_WAITING] = {"W", STYLE_HANG},
	[ACTIVITY_SPINNING] = {"S", STYLE_WARNING}, [ACTIVITY_IDLE] = {".", STYLE_DIM},
	[ACTIVITY_BLOCKED] = {"_", STYLE_DIM},	    [ACTIVITY_COUNT] = {" ", STYLE_DIM},
};

enum { NAME, STATE, CPU, HOLDS, WAITS_FOR, TIME, FUNCTION, LINE, RECENT };

static const struct column columns[] = {
	[NAME] = {"THREAD", .min_width = 15},
	[STATE] = {"STATE", .min_width = 12},
	[CPU] = {"CPU", COLUMN_NUMBER, .min_width = 4, .expendable = 3},
	[HOLDS] = {"HOLDS", .min_width = 11},
	[WAITS_FOR] = {"WAITS FOR", .min_width = 11},
	[TIME] = {"TIME", COLUMN_NUMBER, .min_width = 7, .expendable = 2},
	[FUNCTION] = {"FUNCTION", .min_width = 10, .expendable = 1},
	[LINE] = {"LINE", .min_width = 24, .expendable = 5},
	[RECENT] = {"RECENT", COLUMN_STRIP, .min_width = 6, .expendable = 4},
};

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

static struct cell state_cell(const struct item *item)
{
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
	struct cell cell = cell_text(state_word(item->actor));
	cell.style = actor_activity(item->actor) == ACTIVITY_WORKING ? STYLE_GOOD : STYLE_PLAIN;
	return cell;
}

static struct cell holds_cell(const struct actor *actor)
{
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
		return cell_text("");
	return first_of_cell(lock_holder(busiest, actor), lock_short_name(busiest).text, count);
}

static struct cell function_cell(const struct stack *stack)
{
	const struct frame *own = stack_own_frame(stack);
	// In a stripped runtime, the first frame with a name is only the thread's start.
	if (own && own->runtime && !stack->frames[0].function && stack->frames[0].module)
		return cell_format("(%s)", stack->frames[0].module);
	return cell_text(own_function(stack).text);
}

// It sorts by the time spent on locks.
static struct cell strip_cell(const struct actor_trend *trend, size_t slots)
{
	struct cell cell = {
		.marks = marks, .strip = trend->strip + STRIP_SLOTS - slots, .strip_length = slots};
	for (size_t i = 0; i < STRIP_SLOTS; i++)
		cell.number +=
			trend->strip[i] == ACTIVITY_WAITING || trend->strip[i] == ACTIVITY_SPINNING;
	return cell;
}

static struct cell make_cell(const void *pointer, size_t column)
{
	const struct item *item = pointer;
	const struct actor *actor = item->actor;
	double cpu = item->trend ? item->trend->cpu : NAN;
	switch (column) {
	case NAME:
		return item->count > 1 ? cell_format("%zu %ss", item->count, actor->noun)
				       : cell_text(actor_label(actor).text);
	case STATE:
		return state_cell(item);
	case CPU:
		return cell_number(cpu,
				   isnan(cpu) ? cell_text("-") : cell_format("%.0f%%", 100 * cpu));
	case HOLDS:
		return holds_cell(actor);
	case WAITS_FOR:
		return cell_text(actor->waits_for ? lock_short_name(actor->waits_for).text : "");
	case TIME:
		return wait_cell(actor_wait_s(actor));
	case FUNCTION:
		return function_cell(actor->stack);
	case LINE:
		return cell_text(own_line(actor->stack).text);
	default:
		return item->trend ? strip_cell(item->trend, item->slots) : cell_text("");
	}
}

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

// Ordinary coroutines with one stack share a row, unless they wait for different locks.
static uint64_t row_key(const struct actor *actor, enum standing standing)
{
	if (actor->thread || actor->holds.count || standing != STANDING_ORDINARY)
		return actor->index;
	bool waits = actor_activity(actor) == ACTIVITY_WAITING;
	return hash_mix(hash_mix(hash_mix(actor->stack->hash, (uint64_t)actor->pid), actor->state),
			waits ? actor->waits_for->index + 1 : 0);
}

static void list_threads(const struct scene *scene, struct table *table)
{
	const struct snapshot *snapshot = scene->snapshot;
	const enum standing *standings = find_standings(snapshot, &table->arena);
	CLEANUP(groups_deinit) struct groups alike = {0};
	vec_each (actor, &snapshot->actors)
		groups_add(&alike, row_key(*actor, standings[(*actor)->index]), *actor);
	vec_each (group, &alike.list) {
		const struct actor *actor = (*group)->members.at[0];
		struct item *item = arena_allocate(&table->arena, sizeof(*item));
		*item = (struct item){actor, trends_actor(scene->trends, actor_key(actor)),
				      standings[actor->index], (*group)->members.count,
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

static void describe_thread(const void *item, struct detail *detail)
{
	detail_describe_actor(detail, ((const struct item *)item)->actor);
	detail_add(detail, STYLE_DIM,
		   "RECENT:  = working   W waiting for a lock   S spinning   . idle   _ blocked");
}

const struct view threads_view = {
	.name = "Threads",
	.table = {.columns = columns, .column_count = ARRAY_SIZE(columns), .cell = make_cell},
	.when_empty = "No thread was seen.",
	.list = list_threads,
	.describe = describe_thread,
};
