// The code that lately made others wait or idle, grouped as `lockwatch report` groups it.
#include "base/text.h"
#include "model/keyed.h"
#include "profile/trends.h"
#include "ui/view_parts.h"
#include "ui/words.h"

enum { OPTION_GROUP, OPTION_METRIC };

static const char *const group_names[] = {"function", "line",	 "sync-obj", "thread",
					  "module",   "process", "stack"};
static const enum group_key group_keys[] = {KEY_FUNCTION, KEY_LINE,    KEY_SYNC_OBJ, KEY_THREAD,
					    KEY_MODULE,	  KEY_PROCESS, KEY_STACK};

// The first lists both of the metrics that name a cause, one after the other.
static const char *const metric_names[] = {"causes", "blame", "idleness", "wait", "spin", "work"};
static const enum metric metrics[] = {METRIC_BLAME, METRIC_BLAME, METRIC_IDLENESS,
				      METRIC_WAIT,  METRIC_SPIN,  METRIC_WORK};

static const struct view_option options[] = {
	[OPTION_GROUP] = {'g', "group by another thing", group_names, ARRAY_SIZE(group_names)},
	[OPTION_METRIC] = {'m', "show another metric", metric_names, ARRAY_SIZE(metric_names)},
};

static const struct {
	const char *brief, *meaning;
} metric_words[] = {
	[METRIC_WAIT] = {"waits", "waited for a lock here"},
	[METRIC_SPIN] = {"spins", "spun on a lock here"},
	[METRIC_BLAME] = {"others wait", "waited for a lock that was held here"},
	[METRIC_IDLENESS] = {"others idle", "sat idle while this ran"},
	[METRIC_WORK] = {"works", "worked here"},
};

struct item {
	const char *name;
	const struct stack *stack; // the weightiest; NULL for an unknown holder
	bool names_function;
	enum metric metric;
	struct estimate estimate;
	double share, threads;
};

static struct cell name_cell(const void *pointer)
{
	const struct item *item = pointer;
	if (item->names_function && item->stack && item->stack->count)
		return cell_format("%s", own_function(item->stack).text);
	return cell_format("%s", item->name);
}

static struct cell place_cell(const void *pointer)
{
	const struct item *item = pointer;
	if (item->names_function)
		return cell_format("%s", own_line(item->stack).text);
	return cell_format("%s", item->stack ? own_function(item->stack).text : "");
}

static struct cell effect_cell(const void *item)
{
	return cell_format("%s", metric_words[((const struct item *)item)->metric].brief);
}

static double share(const void *item)
{
	return ((const struct item *)item)->share;
}

static struct cell bar_cell(const void *item)
{
	return share_cell(share(item));
}

static double threads(const void *item)
{
	return ((const struct item *)item)->threads;
}

static struct cell threads_cell(const void *item)
{
	return cell_format("%.2f", threads(item));
}

static double samples(const void *item)
{
	return (double)((const struct item *)item)->estimate.samples;
}

static struct cell samples_cell(const void *item)
{
	return cell_format("%.0f", samples(item));
}

#define COLUMNS(title)                                                                   \
	{                                                                                \
		{title, name_cell, .min_width = 20},                                     \
			{"MOSTLY IN", place_cell, .min_width = 14, .expendable = 3},     \
			{"EFFECT", effect_cell, .min_width = 11, .expendable = 1},       \
			{"SHARE", bar_cell, .min_width = 10, .sort_key = share},         \
			{"THREADS",	  threads_cell,		 .min_width = 7,         \
			 .expendable = 2, .right_aligned = true, .sort_key = threads},   \
			{"SAMPLES", samples_cell, .min_width = 7, .right_aligned = true, \
			 .sort_key = samples},                                           \
	}

static const struct column columns[KEY_COUNT][6] = {
	[KEY_SYNC_OBJ] = COLUMNS("LOCK"),     [KEY_THREAD] = COLUMNS("THREAD"),
	[KEY_FUNCTION] = COLUMNS("FUNCTION"), [KEY_LINE] = COLUMNS("LINE"),
	[KEY_MODULE] = COLUMNS("MODULE"),     [KEY_PROCESS] = COLUMNS("PROCESS"),
	[KEY_STACK] = COLUMNS("STACK"),
};

// Innermost first and without the runtime, since the end of a long name is cut off.
static const char *stack_name(const struct profile_row *row, struct arena *arena)
{
	struct cell name = {0};
	size_t length = 0;
	for (size_t i = 0; row->stack && i < row->stack->count && length < sizeof(name.text); i++)
		if (!row->stack->frames[i].runtime)
			length += (size_t)snprintf(name.text + length, sizeof(name.text) - length,
						   "%s%s", length ? " < " : "",
						   frame_short_name(&row->stack->frames[i]).text);
	return arena_copy(arena, length ? name.text : row->folded);
}

static const char *row_name(const struct profile_row *row, enum group_key key, struct arena *arena)
{
	pid_t id = row->tid ?: row->pid;
	const char *name = row->function ?: row->line ?: row->sync_obj ?: row->thread
			   ?: row->module ?: row->process;
	if (key == KEY_STACK)
		return stack_name(row, arena);
	if (id)
		return arena_format(arena, "%d (%s)", id, name ?: "?");
	return name ? arena_copy(arena, name) : key == KEY_SYNC_OBJ ? "(no lock)" : "(unknown)";
}

static void add_rows(const struct scene *scene, struct table *table, enum group_key key,
		     enum metric metric)
{
	const struct profile_summary *summary = profile_summary(scene->trends->profile);
	struct profile_table groups;
	profile_group_metric(scene->trends->profile, 1U << key, metric, &groups);
	vec_each (row, &groups.rows) {
		struct item *item = arena_allocate(&table->arena, sizeof(*item));
		struct estimate estimate = row->metrics[metric];
		*item = (struct item){.name = row_name(row, key, &table->arena),
				      .stack = row->stack,
				      .names_function = key == KEY_FUNCTION,
				      .metric = metric,
				      .estimate = estimate,
				      .share = estimate.seconds / summary->total_s[metric],
				      .threads = estimate.seconds / summary->duration_s};
		bool says_little =
			estimate.samples < ENOUGH_SAMPLES && summary->samples >= ENOUGH_SAMPLES;
		vec_push(&table->rows,
			 (struct row){.key = key_text(metric, row->folded ?: item->name),
				      .item = item,
				      .actor_id = (uint64_t)row->tid,
				      .is_blamed = true,
				      // Until the user chooses, the top row is the selected one.
				      .rank = table->rows.count > 0,
				      .order = table->rows.count,
				      .style = says_little ? STYLE_DIM : STYLE_PLAIN});
	}
	profile_table_deinit(&groups);
}

static void list_blame(const struct scene *scene, struct table *table)
{
	enum group_key key = group_keys[scene->choices[OPTION_GROUP]];
	table->columns = columns[key];
	add_rows(scene, table, key, metrics[scene->choices[OPTION_METRIC]]);
	if (scene->choices[OPTION_METRIC] == 0)
		add_rows(scene, table, key, METRIC_IDLENESS);
}

static void describe_blame(const struct scene *scene, const void *pointer, struct detail *detail)
{
	const struct item *item = pointer;
	const struct profile_summary *summary = profile_summary(scene->trends->profile);
	struct arena *arena = &detail->arena;
	size_t count = item->estimate.samples;
	detail->snapshot = scene->snapshot;
	detail->title = item->name;
	const char *when = summary->samples == 1
				   ? "In this one sample,"
				   : arena_format(arena, "Over the last %s, on average",
						  duration_text(summary->duration_s).text);
	detail_add_paragraph(detail, STYLE_STRONG, 0,
			     arena_format(arena,
					  "%s %.2f threads %s: %.0f%% of all %s, from %zu "
					  "sample%s%s.",
					  when, item->threads, metric_words[item->metric].meaning,
					  100 * item->share, metric_name(item->metric), count,
					  plural(count),
					  count < ENOUGH_SAMPLES ? ", too few to rely on" : ""));
	if (!item->stack) {
		detail_add_paragraph(detail, STYLE_PLAIN, 0,
				     "The lock was changing hands, or its holder was not caught "
				     "holding it. The metric wait shows where others waited.");
		return;
	}
	detail_add(detail, STYLE_PLAIN, "Its weightiest stack:");
	detail_add_stack(detail, item->stack);
}

const struct view blame_view = {
	.name = "Blame",
	.columns = columns[KEY_FUNCTION],
	.column_count = ARRAY_SIZE(columns[0]),
	.when_empty = "Nothing of this kind was sampled lately.",
	.options = options,
	.option_count = ARRAY_SIZE(options),
	.list = list_blame,
	.describe = describe_blame,
};
