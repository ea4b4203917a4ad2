// The code that lately made others wait or idle, grouped as `lockwatch report` groups it.
#include "base/text.h"
#include "model/keyed.h"
#include "profile/trends.h"
#include "ui/view_parts.h"

enum { OPTION_GROUP, OPTION_METRIC };

static const char *const group_names[] = {"function", "line",	 "sync-obj", "thread",
					  "module",   "process", "stack"};
static const char *const group_titles[] = {"FUNCTION", "LINE",	  "LOCK", "THREAD",
					   "MODULE",   "PROCESS", "STACK"};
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
	size_t samples;
	double share, threads;
	const struct profile_summary *summary;
};

enum { NAME, PLACE, EFFECT, SHARE, THREADS, SAMPLES };

static const struct column columns[] = {
	[NAME] = {.min_width = 20},
	[PLACE] = {"MOSTLY IN", .min_width = 14, .expendable = 3},
	[EFFECT] = {"EFFECT", .min_width = 11, .expendable = 1},
	[SHARE] = {"SHARE", COLUMN_BAR, .min_width = 10},
	[THREADS] = {"THREADS", COLUMN_NUMBER, .min_width = 7, .expendable = 2},
	[SAMPLES] = {"SAMPLES", COLUMN_NUMBER, .min_width = 7},
};

static struct cell make_cell(const void *pointer, size_t column)
{
	const struct item *item = pointer;
	const struct stack *stack = item->stack;
	switch (column) {
	case NAME:
		return cell_text(item->names_function && stack && stack->count
					 ? own_function(stack).text
					 : item->name);
	case PLACE:
		if (stack && !stack->count && !starts_with(item->name, NO_STACK))
			return cell_text(stack_absence(stack).text);
		return cell_text(item->names_function ? own_line(stack).text
						      : own_function(stack).text);
	case EFFECT:
		return cell_text(metric_words[item->metric].brief);
	case SHARE:
		return share_cell(item->share);
	case THREADS:
		return cell_number(item->threads, cell_format("%.2f", item->threads));
	default:
		return cell_number((double)item->samples, cell_format("%zu", item->samples));
	}
}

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
				      .samples = estimate.samples,
				      .summary = summary,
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
	table->first_title = group_titles[scene->choices[OPTION_GROUP]];
	add_rows(scene, table, key, metrics[scene->choices[OPTION_METRIC]]);
	if (scene->choices[OPTION_METRIC] == 0)
		add_rows(scene, table, key, METRIC_IDLENESS);
}

static void describe_blame(const void *pointer, struct detail *detail)
{
	const struct item *item = pointer;
	detail->title = item->name;
	struct cell when = cell_text("In this one sample,");
	if (item->summary->samples != 1)
		when = cell_format("Over the last %s, on average",
				   duration_text(item->summary->duration_s).text);
	detail_add_paragraph(detail, STYLE_STRONG, 0,
			     "%s %.2f threads %s: %.0f%% of all %s, from %zu sample%s%s.",
			     when.text, item->threads, metric_words[item->metric].meaning,
			     100 * item->share, metric_name(item->metric), item->samples,
			     plural(item->samples),
			     item->samples < ENOUGH_SAMPLES ? ", too few to rely on" : "");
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
	.table = {.columns = columns, .column_count = ARRAY_SIZE(columns), .cell = make_cell},
	.when_empty = "Nothing of this kind was sampled lately.",
	.options = options,
	.option_count = ARRAY_SIZE(options),
	.list = list_blame,
	.describe = describe_blame,
};
