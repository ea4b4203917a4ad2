#include "report/html_data.h"

#include <string.h>
#include <sys/param.h>

#include "report/html_pool.h"

// These bound the size of the page. Rows are counted for each metric.
enum { MAX_ROWS = 2500, MAX_STACKS = 10000, MAX_CALLS = 400000, MAX_INVERSIONS = 50 };

// A timeline's slot is one letter for each activity: its share of the slot, from 'a' to 'u'.
enum { SHARE_STEPS = 20, MAX_RUNS = 300000 };

#define KEY(name) (1U << KEY_##name)

static const struct grouping {
	const char *name;
	unsigned keys;
} GROUPINGS[] = {
	{"locks", KEY(SYNC_OBJ)},
	{"lockLines", KEY(SYNC_OBJ) | KEY(FUNCTION) | KEY(LINE)},
	{"lockThreads", KEY(SYNC_OBJ) | KEY(THREAD) | KEY(FUNCTION)},
	{"functions", KEY(FUNCTION) | KEY(MODULE)},
	{"lines", KEY(FUNCTION) | KEY(LINE)},
	{"threads", KEY(THREAD)},
	{"modules", KEY(MODULE)},
	{"processes", KEY(PROCESS)},
	{"stacks", KEY(SYNC_OBJ) | KEY(LINE) | KEY(STACK)},
};

struct writer {
	FILE *out;
	const struct profile_summary *summary;
	struct html_pool pool;
};

static const char *comma(size_t index)
{
	return index ? "," : "";
}

static void write_number(FILE *out, const char *before, double number)
{
	if (isfinite(number))
		fprintf(out, "%s%.6g", before, number);
	else
		fprintf(out, "%snull", before);
}

static void write_row(struct writer *writer, const struct profile_row *row, bool with_stack)
{
	FILE *out = writer->out;
	const char *texts[] = {row->sync_obj, row->kind,   row->thread, row->function,
			       row->line,     row->module, row->process};
	fputc('[', out);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		fprintf(out, "%d,", pool_text(&writer->pool, texts[i]));
	fprintf(out, "%d,%d,%d,%zu", row->tid, row->pid,
		pool_stack(&writer->pool, with_stack ? row->stack : NULL), row->waits);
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

struct rank {
	double seconds;
	size_t row;
};

static int compare_ranks(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;
	return COMPARE(b->seconds, a->seconds) ?: COMPARE(a->row, b->row);
}

static struct rank *rank_rows(const struct profile_table *table, int metric)
{
	struct rank *ranks = allocate(table->rows.count + 1, sizeof(*ranks));
	for (size_t i = 0; i < table->rows.count; i++)
		ranks[i] = (struct rank){table->rows.at[i].metrics[metric].seconds, i};
	qsort(ranks, table->rows.count, sizeof(*ranks), compare_ranks);
	return ranks;
}

// The metrics take turns to add their next largest row, so a limit cuts all of them alike.
static void write_rows(struct writer *writer, const struct profile_table *table)
{
	bool with_stack = table->keys & KEY(STACK);
	size_t depth = MIN(table->rows.count, with_stack ? MAX_STACKS : MAX_ROWS), count = 0;
	AUTO_FREE bool *written = allocate(table->rows.count + 1, sizeof(*written));
	struct rank *ranks[METRIC_COUNT];
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		ranks[metric] = rank_rows(table, metric);
	for (size_t i = 0; i < depth && pool_call_count(&writer->pool) < MAX_CALLS; i++)
		for (int metric = 0; metric < METRIC_COUNT; metric++) {
			struct rank rank = ranks[metric][i];
			if (!(rank.seconds > 0) || written[rank.row])
				continue;
			written[rank.row] = true;
			fputs(comma(count++), writer->out);
			write_row(writer, &table->rows.at[rank.row], with_stack);
		}
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		free(ranks[metric]);
}

static void write_tables(struct writer *writer, const struct profile *profile)
{
	fputs(",\n\"tables\":{", writer->out);
	for (size_t i = 0; i < ARRAY_SIZE(GROUPINGS); i++) {
		struct profile_table table;
		profile_group(profile, GROUPINGS[i].keys, METRIC_WAIT, &table);
		fprintf(writer->out, "%s\n\"%s\":{\"count\":%zu,\"rows\":[", comma(i),
			GROUPINGS[i].name, table.rows.count);
		write_rows(writer, &table);
		fputs("]}", writer->out);
		profile_table_deinit(&table);
	}
	fputc('}', writer->out);
}

static void write_texts(struct writer *writer, const char *name, const char *const *texts,
			size_t count)
{
	fprintf(writer->out, ",\n\"%s\":[", name);
	for (size_t i = 0; i < count; i++)
		fprintf(writer->out, "%s%d", comma(i), pool_text(&writer->pool, texts[i]));
	fputc(']', writer->out);
}

static void write_order(struct writer *writer, const char *before, const struct lock_order *order)
{
	struct html_pool *pool = &writer->pool;
	int held = pool_text(pool, order->held), wanted = pool_text(pool, order->wanted);
	int thread = pool_text(pool, order->thread), stack = pool_stack(pool, order->stack);
	fprintf(writer->out, "%s[%d,%d,%d,%d,%d,%zu]", before, held, wanted, thread, order->tid,
		stack, order->samples);
}

static void write_summary(struct writer *writer)
{
	FILE *out = writer->out;
	const struct profile_summary *summary = writer->summary;
	fprintf(out, ",\"sources\":%zu,\"samples\":%zu,\"threads\":%zu,\"time\":%.0f",
		summary->sources, summary->samples, summary->threads,
		isfinite(summary->time) ? summary->time : 0);
	write_number(out, ",\"duration\":", summary->duration_s);
	write_number(out, ",\"idle\":", summary->idle_s);
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		write_number(out, metric ? "," : ",\"totals\":[", summary->total_s[metric]);
	fputc(']', out);
	write_texts(writer, "processes", summary->processes.at, summary->processes.count);
	write_texts(writer, "warnings", summary->warnings.at, summary->warnings.count);

	fputs(",\n\"findings\":[", out);
	for (size_t i = 0; i < summary->findings.count; i++) {
		const struct seen_finding *finding = &summary->findings.at[i];
		fprintf(out, "%s[\"%s\",%d", comma(i), finding->kind->name,
			pool_text(&writer->pool, finding->summary));
		write_number(out, ",", finding->at_s);
		fputc(']', out);
	}
	fprintf(out, "],\n\"inversionCount\":%zu,\"inversions\":[", summary->inversions.count);
	for (size_t i = 0; i < MIN(summary->inversions.count, MAX_INVERSIONS); i++) {
		write_order(writer, i ? ",[" : "[", &summary->inversions.at[i].one);
		write_order(writer, ",", &summary->inversions.at[i].other);
		fputc(']', out);
	}
	fputc(']', out);
}

struct run {
	char shares[ACTIVITY_COUNT + 1];
	int lock;
};

static struct run slot_run(struct writer *writer, const struct thread_timeline *line, size_t slot)
{
	struct run run = {.lock = pool_text(&writer->pool, line->lock[slot])};
	for (int activity = 0; activity < ACTIVITY_COUNT; activity++) {
		double share = line->seconds[slot][activity] / writer->summary->slot_s;
		// A short wait must not be rounded away.
		double steps = share > 1e-4 ? fmax(round(fmin(share, 1) * SHARE_STEPS), 1) : 0;
		run.shares[activity] = (char)('a' + (int)steps);
	}
	return run;
}

// Writes each run of equal slots as its length, shares and lock. Returns how many there were.
static size_t write_runs(struct writer *writer, const struct thread_timeline *line)
{
	size_t count = 0;
	for (size_t first = 0, next; first < TIMELINE_SLOTS; first = next) {
		struct run run = slot_run(writer, line, first);
		for (next = first + 1; next < TIMELINE_SLOTS; next++) {
			struct run other = slot_run(writer, line, next);
			if (other.lock != run.lock || strcmp(other.shares, run.shares) != 0)
				break;
		}
		fprintf(writer->out, "%s%zu,\"%s\",%d", comma(count++), next - first, run.shares,
			run.lock);
	}
	return count;
}

static double seconds_waited(const struct thread_timeline *line)
{
	double seconds = 0;
	for (size_t slot = 0; slot < TIMELINE_SLOTS; slot++)
		seconds += line->seconds[slot][ACTIVITY_WAITING] +
			   line->seconds[slot][ACTIVITY_SPINNING];
	return seconds;
}

// The threads that waited longest come first, and so are the last to be left out.
static void write_timeline(struct writer *writer)
{
	FILE *out = writer->out;
	const struct profile_summary *summary = writer->summary;
	size_t count = summary->timelines.count, runs = 0;
	AUTO_FREE struct rank *ranks = allocate(count + 1, sizeof(*ranks));
	for (size_t i = 0; i < count; i++)
		ranks[i] = (struct rank){seconds_waited(summary->timelines.at[i]), i};
	qsort(ranks, count, sizeof(*ranks), compare_ranks);

	fprintf(out, ",\n\"timeline\":{\"steps\":%d", SHARE_STEPS);
	write_number(out, ",\"start\":", summary->timeline_start_s);
	write_number(out, ",\"slot\":", summary->slot_s);
	for (int activity = 0; activity < ACTIVITY_COUNT; activity++)
		fprintf(out, "%s\"%s\"", activity ? "," : ",\"activities\":[",
			activity_names[activity]);
	fputs("],\"threads\":[", out);
	for (size_t i = 0; i < count && runs < MAX_RUNS; i++) {
		const struct thread_timeline *line = summary->timelines.at[ranks[i].row];
		int name = pool_text(&writer->pool, line->name);
		fprintf(out, "%s[%d,%d,%d,%d,[", comma(i), name, line->tid,
			pool_text(&writer->pool, line->process), line->pid);
		runs += write_runs(writer, line);
		fputs("]]", out);
	}
	fputs("]}", out);
}

void html_write_data(FILE *out, const struct profile *profile, enum metric first)
{
	struct writer writer = {.out = out, .summary = profile_summary(profile)};
	fprintf(out, "{\"first\":\"%s\",\"enoughSamples\":%d", metric_name(first), ENOUGH_SAMPLES);
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		fprintf(out, "%s\"%s\"", metric ? "," : ",\"metrics\":[",
			metric_name((enum metric)metric));
	fputc(']', out);
	write_summary(&writer);
	write_tables(&writer, profile);
	write_timeline(&writer);
	fputs(",\n", out);
	pool_write(out, &writer.pool);
	fputc('}', out);
	pool_deinit(&writer.pool);
}
