// The HTML page: the files in html/, which the assembler embeds, around the profile as JSON. Only
// html/data.js reads that, so it may change at any time.
#include "report/html.h"

#include <string.h>
#include <sys/param.h>

#include "report/counterparts.h"
#include "report/html_writer.h"

enum { MAX_INVERSIONS = 50 };

// A timeline's slot is one letter for each activity: its share of the slot, from 'a' to 'u'.
enum { SHARE_STEPS = 20, MAX_RUNS = 300000 };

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

static void write_headline(struct writer *writer, struct headline headline)
{
	FILE *out = writer->out;
	fprintf(out, ",\n\"headline\":{\"kind\":\"%s\",\"text\":%d", headline_names[headline.kind],
		text_index(writer, headline.text));
	fprintf(out, ",\"hasSerial\":%s", headline.has_serial_sections ? "true" : "false");
	write_number(out, ",\"notable\":", headline.notable_s);
	for (int blockage = NOT_BLOCKED + 1; blockage < BLOCKAGE_COUNT; blockage++) {
		fprintf(out, ",\"%s\":", blockage_names[blockage]);
		write_number(out, "", headline.blocked_s[blockage]);
	}
	fputc('}', out);
}

static void write_summary(struct writer *writer, const struct profile *profile)
{
	FILE *out = writer->out;
	const struct profile_summary *summary = profile_summary(profile);
	fprintf(out, "\"sampler\":%d", text_index(writer, summary->sampler));
	fprintf(out, ",\"undecided\":%d", text_index(writer, profile_undecided(profile)));
	fprintf(out, ",\"doubt\":%d", text_index(writer, profile_doubt(profile)));
	fprintf(out, ",\"sources\":%zu,\"samples\":%zu,\"threads\":%zu,\"time\":%.0f",
		summary->sources, summary->samples, summary->threads,
		isfinite(summary->time) ? summary->time : 0);
	write_number(out, ",\"duration\":", summary->duration_s);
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
		double share = line->seconds[slot][activity] /
			       profile_summary(writer->view->profile)->slot_s;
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
	const struct profile_summary *summary = profile_summary(writer->view->profile);
	size_t count = summary->timelines.count, runs = 0;
	AUTO_FREE struct rank *ranks = allocate(count + 1, sizeof(*ranks));
	for (size_t row = 0; row < count; row++)
		ranks[row] = (struct rank){seconds_waited(summary->timelines.at[row]), row};
	sort_ranks(ranks, count);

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

static void write_data(FILE *out, const struct profile_view *view)
{
	const struct profile *profile = view->profile;
	struct writer writer = {.out = out, .view = view};
	fputc('{', out);
	write_summary(&writer, profile);
	fprintf(out, ",\"first\":\"%s\",\"enoughSamples\":%d", metric_name(view->sort),
		ENOUGH_SAMPLES);
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		fprintf(out, "%s\"%s\"", metric ? "," : ",\"metrics\":[",
			metric_name((enum metric)metric));
	fputc(']', out);
	write_filters(&writer, profile_options(profile));
	write_headline(&writer, profile_headline(profile));
	if (view->base) {
		fputs(",\n\"base\":{", out);
		write_summary(&writer, view->base->profile);
		fputc('}', out);
		write_comparison(&writer);
	}
	write_tables(&writer);
	write_timeline(&writer);
	writer_finish(&writer);
	fputc('}', out);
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
      ASSET("findings.js") ASSET("shares.js") ASSET("summary.js") ASSET("locks.js") ASSET("tables.js") ASSET("flame.js")
      ASSET("timeline.js") ASSET("graph.js") ASSET("comparison.js") ASSET("main.js"));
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
