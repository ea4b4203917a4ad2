// The HTML page: the files in html/, which the assembler embeds, around the profile as JSON. Only
// html/data.js reads that, so it may change at any time. Texts and stacks are referred to by index.
#include "report/html.h"

#include <string.h>
#include <sys/param.h>

#include "base/escape.h"
#include "model/keyed.h"

// These bound the size of the page. Rows are counted for each metric.
enum { MAX_ROWS = 2500, MAX_STACKS = 10000, MAX_CALLS = 400000, MAX_INVERSIONS = 50 };
enum { LONGEST_TEXT = 2048, NONE = -1 };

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
	struct keyed *texts, *frames;
	struct keyed *calls; // a frame under its caller: stacks share their outer ends
	struct keyed *stacks;
	VEC(int) innermost_calls; // of those
	bool keeps_interpreter;
	struct arena arena;
};

enum frame_sort { FRAME_OWN, FRAME_RUNTIME, FRAME_MISSING };

static int index_of(struct writer *writer, struct keyed **table, const void *key, size_t size)
{
	return (int)keyed_obtain(table, &writer->arena, key, size)->number - 1;
}

static int text_index(struct writer *writer, const char *text)
{
	return text ? index_of(writer, &writer->texts, text, strlen(text)) : NONE;
}

static int call_index(struct writer *writer, int caller, const char *name, const char *place,
		      enum frame_sort sort)
{
	int name_index = text_index(writer, name);
	int frame[] = {name_index, text_index(writer, place), (int)sort};
	int call[] = {caller, index_of(writer, &writer->frames, frame, sizeof(frame))};
	return index_of(writer, &writer->calls, call, sizeof(call));
}

static int add_calls(struct writer *writer, const struct stack *stack)
{
	if (!stack->count)
		return call_index(writer, NONE, stack_absence(stack).text, NULL, FRAME_MISSING);
	int call = stack->cut ? call_index(writer, NONE, "(stack cut short)", stack->cut,
					   FRAME_MISSING)
			      : NONE;
	for (size_t i = stack->count; i-- > 0;) {
		const struct frame *frame = &stack->frames[i];
		if (frame->interpreter && !writer->keeps_interpreter)
			continue;
		struct frame_text line = frame_line(frame);
		call = call_index(writer, call, frame_function(frame).text,
				  *line.text ? line.text : frame->module,
				  frame->runtime ? FRAME_RUNTIME : FRAME_OWN);
	}
	return call;
}

// That of its innermost call.
static int stack_index(struct writer *writer, const struct stack *stack)
{
	if (!stack)
		return NONE;
	uintptr_t address = (uintptr_t)stack;
	size_t index = (size_t)index_of(writer, &writer->stacks, &address, sizeof(address));
	if (index == writer->innermost_calls.count)
		vec_push(&writer->innermost_calls, add_calls(writer, stack));
	return writer->innermost_calls.at[index];
}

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

// Each is followed by a comma.
static void write_fields(struct writer *writer, const char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fprintf(writer->out, "%d,", text_index(writer, texts[i]));
}

static void write_row(struct writer *writer, const struct profile_row *row, bool with_stack)
{
	FILE *out = writer->out;
	const char *texts[] = {row->sync_obj, row->kind,   row->thread, row->function,
			       row->line,     row->module, row->process};
	fputc('[', out);
	write_fields(writer, texts, ARRAY_SIZE(texts));
	fprintf(out, "%d,%d,%d,%zu", row->tid, row->pid,
		stack_index(writer, with_stack ? row->stack : NULL), row->waits);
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
	for (size_t i = 0; i < depth && HASH_COUNT(writer->calls) < MAX_CALLS; i++)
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
		fprintf(writer->out, "%s%d", comma(i), text_index(writer, texts[i]));
	fputc(']', writer->out);
}

static void write_order(struct writer *writer, const char *before, const struct lock_order *order)
{
	int held = text_index(writer, order->held), wanted = text_index(writer, order->wanted);
	int thread = text_index(writer, order->thread), stack = stack_index(writer, order->stack);
	fprintf(writer->out, "%s[%d,%d,%d,%d,%d,%zu]", before, held, wanted, thread, order->tid,
		stack, order->samples);
}

static void write_finding(struct writer *writer, const struct seen_finding *finding)
{
	FILE *out = writer->out;
	const char *texts[] = {finding->kind->noun, finding->summary, finding->next};
	fputc('[', out);
	write_fields(writer, texts, ARRAY_SIZE(texts));
	fprintf(out, "%d,%zu", finding->kind->is_hang, finding->more_waiters);
	write_number(out, ",", finding->at_s);
	for (size_t i = 0; i < finding->member_count; i++) {
		const struct seen_member *member = &finding->members[i];
		const char *words[] = {member->name,	member->process,  member->doing,
				       member->wanted,	member->relation, member->holder,
				       member->inferred};
		fputs(",[", out);
		write_fields(writer, words, ARRAY_SIZE(words));
		fprintf(out, "%d,%d]", member->is_root, stack_index(writer, member->stack));
	}
	fputc(']', out);
}

static void write_filters(struct writer *writer, const struct profile_options *options)
{
	write_texts(writer, "threadFilter", options->threads, options->thread_count);
	write_texts(writer, "lockFilter", options->locks, options->lock_count);
	write_number(writer->out, ",\"from\":", options->from_s);
	write_number(writer->out, ",\"to\":", options->to_s);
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
		fputs(comma(i), out);
		write_finding(writer, &summary->findings.at[i]);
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
	struct run run = {.lock = text_index(writer, line->lock[slot])};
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
	for (size_t row = 0; row < count; row++)
		ranks[row] = (struct rank){seconds_waited(summary->timelines.at[row]), row};
	qsort(ranks, count, sizeof(*ranks), compare_ranks);

	fprintf(out, ",\n\"timeline\":{\"steps\":%d", SHARE_STEPS);
	write_number(out, ",\"start\":", summary->timeline_start_s);
	write_number(out, ",\"slot\":", summary->slot_s);
	for (int activity = 0; activity < ACTIVITY_COUNT; activity++)
		fprintf(out, "%s\"%s\"", activity ? "," : ",\"activities\":[",
			activity_names[activity]);
	fputs("],\"threads\":[", out);
	size_t i = 0;
	for (; i < count && runs < MAX_RUNS; i++) {
		const struct thread_timeline *line = summary->timelines.at[ranks[i].row];
		int name = text_index(writer, line->name);
		fprintf(out, "%s[%d,%d,%d,%d,[", comma(i), name, line->tid,
			text_index(writer, line->process), line->pid);
		runs += write_runs(writer, line);
		fputs("]]", out);
	}
	fprintf(out, "],\"isWhole\":%d}", i == count && count < MAX_TIMELINES);
}

// What a terminal must not see would also hide or reorder text in a browser. Without '<', nothing
// can end the script element that the JSON is in.
static void write_text(FILE *out, const char *text)
{
	char visible[LONGEST_TEXT];
	fputc('"', out);
	for (const char *at = escape_terminal_into(visible, sizeof(visible), text); *at; at++)
		if (strchr("\"\\<>&", *at))
			fprintf(out, "\\u%04x", *at);
		else
			fputc(*at, out);
	fputc('"', out);
}

// The keys are arrays of int, and are written end to end.
static void write_numbers(FILE *out, const char *name, const struct keyed *table)
{
	size_t count = 0;
	fprintf(out, ",\n\"%s\":[", name);
	for (const struct keyed *entry = table; entry; entry = entry->hh.next)
		for (size_t at = 0; at < entry->hh.keylen; at += sizeof(int)) {
			int number;
			memcpy(&number, entry->key + at, sizeof(number));
			fprintf(out, "%s%d", comma(count++), number);
		}
	fputc(']', out);
}

static void write_data(FILE *out, const struct profile_view *view)
{
	const struct profile *profile = view->profile;
	struct writer writer = {.out = out,
				.summary = profile_summary(profile),
				.keeps_interpreter = view->style.full};
	fprintf(out, "{\"first\":\"%s\",\"enoughSamples\":%d", metric_name(view->sort),
		ENOUGH_SAMPLES);
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		fprintf(out, "%s\"%s\"", metric ? "," : ",\"metrics\":[",
			metric_name((enum metric)metric));
	fputc(']', out);
	fprintf(out, ",\"sampler\":%d", text_index(&writer, writer.summary->sampler));
	fprintf(out, ",\"undecided\":%d", text_index(&writer, profile_undecided(profile)));
	fprintf(out, ",\"doubt\":%d", text_index(&writer, profile_doubt(profile)));
	write_filters(&writer, profile_options(profile));
	write_summary(&writer);
	write_tables(&writer, profile);
	write_timeline(&writer);
	fputs(",\n\"texts\":[", out);
	for (const struct keyed *entry = writer.texts; entry; entry = entry->hh.next) {
		fputs(comma(entry->number - 1), out);
		write_text(out, entry->key);
	}
	fputc(']', out);
	write_numbers(out, "frames", writer.frames);
	write_numbers(out, "calls", writer.calls);
	fputc('}', out);
	HASH_CLEAR(hh, writer.texts);
	HASH_CLEAR(hh, writer.frames);
	HASH_CLEAR(hh, writer.calls);
	HASH_CLEAR(hh, writer.stacks);
	vec_free(&writer.innermost_calls);
	arena_deinit(&writer.arena);
}

#define ASSET(file) ".incbin \"src/report/html/" file "\"\n"
#define EMBED(name, assets)                                                          \
	__asm__(".pushsection .rodata\n" #name ":\n" assets ".byte 0\n.popsection"); \
	extern const char name[] __attribute__((visibility("hidden"))) // NOLINT(bugprone-macro-*)

EMBED(html_page, ASSET("page.html"));
EMBED(html_style, ASSET("style.css"));
// One script, so each file sees what those before it declare.
// clang-format off
EMBED(html_script,
      ASSET("data.js") ASSET("dom.js") ASSET("route.js") ASSET("words.js") ASSET("parts.js")
      ASSET("findings.js") ASSET("summary.js") ASSET("locks.js") ASSET("tables.js") ASSET("flame.js")
      ASSET("timeline.js") ASSET("graph.js") ASSET("main.js"));
// clang-format on

// Copies the page up to the mark, and returns what follows the mark.
static const char *copy_until(FILE *out, const char *page, const char *mark)
{
	const char *end = strstr(page, mark);
	if (!end)
		abort();
	fwrite(page, 1, (size_t)(end - page), out);
	return end + strlen(mark);
}

void report_html(FILE *out, const struct profile_view *view)
{
	const char *rest = copy_until(out, html_page, "@style@");
	fputs(html_style, out);
	rest = copy_until(out, rest, "@data@");
	write_data(out, view);
	rest = copy_until(out, rest, "@script@");
	fputs(html_script, out);
	fputs(rest, out);
}
