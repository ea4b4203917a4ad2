// The tables of the HTML page's JSON.
#include "report/html_writer.h"
#include "report/row_names.h"

// These bound the size of the page. Rows are counted for each metric.
enum { MAX_ROWS = 2500, MAX_STACKS = 10000, MAX_CALLS = 400000 };

#define KEY(name) (1U << KEY_##name)

enum {
	LOCK = KEY(LOCK_CLASS),
	PLACE = KEY(FUNCTION) | KEY(LINE) | ONLY_SOURCE_LINES,
	SECTION_LINE = KEY(SECTION) | WITHIN_SECTION,
	EVERY_METRIC = METRIC_COUNT,
};

static const struct grouping {
	const char *name;
	unsigned keys;
	int metric; // the one that the rows were charged with
} GROUPINGS[] = {
	{"locks", LOCK, EVERY_METRIC},
	{"instances", LOCK | KEY(SYNC_OBJ) | KEY(ADDRESS), EVERY_METRIC},
	{"sections", LOCK | KEY(SECTION), EVERY_METRIC},
	{"lockLines", LOCK | KEY(FUNCTION) | KEY(LINE), EVERY_METRIC},
	{"lockThreads", LOCK | KEY(THREAD) | KEY(SECTION), EVERY_METRIC},
	{"regions", KEY(REGION), EVERY_METRIC},
	{"functions", KEY(FUNCTION) | KEY(MODULE), EVERY_METRIC},
	{"lines", KEY(FUNCTION) | KEY(LINE), EVERY_METRIC},
	{"threads", KEY(THREAD), EVERY_METRIC},
	{"modules", KEY(MODULE), EVERY_METRIC},
	{"processes", KEY(PROCESS), EVERY_METRIC},
	{"held", LOCK | SECTION_LINE | PLACE, METRIC_BLAME},
	{"waited", LOCK | SECTION_LINE, METRIC_WAIT},
	{"blocked", LOCK | SECTION_LINE | KEY(REGION) | BY_BLOCKAGE, METRIC_BLOCKED},
	{"serial", PLACE, METRIC_IDLENESS},
	{"late", KEY(REGION) | PLACE, METRIC_IDLENESS},
	{"stacks", LOCK | SECTION_LINE | KEY(LINE) | KEY(STACK) | BY_BLOCKAGE, EVERY_METRIC},
};

static void write_row(struct writer *writer, const struct profile_row *row, bool with_stack)
{
	FILE *out = writer->out;
	const struct stack *stack = with_stack ? row->stack : NULL;
	AUTO_FREE char *unheld = row->lock_class ? row_unheld_note(row) : NULL;
	const char *texts[] = {row->lock_class, row_lock_name(row), row->kind,
			       row->sync_obj,	row->address,	    row->thread,
			       row->function,	row->line,	    row_callee(row),
			       row->section,	row->section_line,  row->region,
			       row->module,	row->process,	    blockage_names[row->blockage],
			       unheld};
	fputc('[', out);
	write_fields(writer, texts, ARRAY_SIZE(texts));
	fprintf(out, "%d,%d,%d,%d,%d,%d,%zu,%zu", row->tid, row->pid ?: row->lock_pid,
		stack_index(writer, stack), frame_depth(writer, stack, row->own_frame),
		frame_depth(writer, stack, row->section_frame),
		row->own_frame == row->section_frame, row->waits, row->instances);
	write_number(out, ",", row->hottest_share);
	write_number(out, ",", row_imbalance(row));
	for (int metric = 0; metric < METRIC_COUNT; metric++) {
		const struct estimate *estimate = &row->metrics[metric];
		if (!estimate->samples) {
			fputs(",0", out);
			continue;
		}
		write_number(out, ",[", estimate->seconds);
		write_number(out, ",", estimate->low_s);
		write_number(out, ",", estimate->high_s);
		fprintf(out, ",%zu]", estimate->samples);
	}
	fputc(']', out);
}

static double row_weight(const void *rows, size_t row, enum metric metric)
{
	return ((const struct profile_row *)rows)[row].metrics[metric].seconds;
}

static void write_table(struct writer *writer, const struct grouping *grouping)
{
	const struct profile *profile = writer->view->profile;
	struct profile_table table;
	if (grouping->metric == EVERY_METRIC)
		profile_group(profile, grouping->keys, METRIC_WAIT, &table);
	else
		profile_group_metric(profile, grouping->keys, (enum metric)grouping->metric,
				     &table);
	row_choice chosen = choose_rows(table.rows.at, table.rows.count, row_weight,
					grouping->keys & KEY(STACK) ? MAX_STACKS : MAX_ROWS);
	fprintf(writer->out, "\n\"%s\":{\"count\":%zu,\"rows\":[", grouping->name,
		table.rows.count);
	bool with_stack = grouping->keys & (KEY(STACK) | BY_BLOCKAGE);
	for (size_t i = 0;
	     i < chosen.count && !(with_stack && HASH_COUNT(writer->calls) >= MAX_CALLS); i++) {
		fputs(comma(i), writer->out);
		write_row(writer, &table.rows.at[chosen.at[i]], with_stack);
	}
	fputs("]}", writer->out);
	vec_free(&chosen);
	profile_table_deinit(&table);
}

void write_tables(struct writer *writer)
{
	for (size_t i = 0; i < ARRAY_SIZE(GROUPINGS); i++) {
		fputs(i ? "," : ",\n\"tables\":{", writer->out);
		write_table(writer, &GROUPINGS[i]);
	}
	fputc('}', writer->out);
}
