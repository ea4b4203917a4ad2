// lockwatch report: a profile from one or more recordings.
#include <string.h>

#include "cli/output.h"
#include "cli/run.h"
#include "report/counterparts.h"
#include "report/html.h"
#include "report/profile_report.h"
#include "report/viewers.h"
#include "store/recording.h"
#include "symbols/later.h"
#include "target/core_file.h"

// The recordings to report, or those of the base.
struct side {
	const word_list *files;
	struct profile *profile;
	struct builds builds;
};

struct report {
	const struct options *options;
	enum report_format format;
	bool warns_aloud;
	struct side now, base;
	struct tracks tracks;
	struct keyed *opened; // each file's side, by its device and inode
	struct arena arena;
};

static void warn(struct report *report, bool aloud, const char *path, const char *text)
{
	AUTO_FREE char *message =
		strstr(text, path) ? copy_string(text) : format_string("%s: %s", path, text);
	profile_warn(report->now.profile, message);
	if (aloud)
		command_say("warning: %s", message);
}

static struct error *add_sample(struct report *report, struct side *side, double start_s,
				const struct recorded_sample *sample)
{
	profile_add(side->profile, sample->snapshot, sample->at_s, sample->weight_s);
	if (report->base.profile)
		builds_note(&side->builds, sample->snapshot);
	if (report->format != REPORT_TRACE ||
	    tracks_add(&report->tracks, side->profile, sample->snapshot, start_s, sample->at_s,
		       sample->weight_s))
		return NULL;
	return error_create(
		0,
		"the trace passes %d events at %.1fs, which is more than a viewer opens; "
		"narrow it with --from, --to, --thread or --lock",
		MAX_TRACK_EVENTS, sample->at_s);
}

static struct error *add_file(struct report *report, struct side *side, const char *path)
{
	const struct options *options = report->options;
	struct recording *recording;
	struct error *error = recording_open(path, &recording);
	if (error && looks_like_core(path, false)) {
		error_destroy(error);
		return core_is_for_dump(path);
	}
	if (error)
		return error;
	struct naming *naming =
		options->debug_dirs.count ? naming_create(command_symbol_options(options)) : NULL;
	if (naming)
		recording_set_editor(recording, naming_apply, naming);
	double to_s = options->report.to_s;
	struct recorded_sample sample = {0};
	bool empty = true;
	while (!(error = recording_next(recording, &sample)) && sample.snapshot) {
		empty = false;
		error = add_sample(report, side, recording_info(recording)->time, &sample);
		if (error || (to_s > 0 && sample.at_s >= to_s))
			break;
	}
	if (!error && empty) {
		error = recording_why_empty(recording);
		if (side->files->count > 1) { // the others may have some
			warn(report, true, path, error->message);
			error_destroy(error);
			error = NULL;
		}
	} else if (!error && !sample.snapshot && recording_damage(recording))
		warn(report, report->warns_aloud, path, recording_damage(recording));
	recording_close(recording);
	naming_destroy(naming);
	return error;
}

// Returns the side that has the file already, if any.
static const struct side *claim_file(struct report *report, struct side *side, const char *path)
{
	struct stat status;
	if (!identify_input(path, &status))
		return NULL; // opening it will say why
	const uint64_t id[] = {status.st_dev, status.st_ino};
	struct keyed *entry = keyed_obtain(&report->opened, &report->arena, id, sizeof(id));
	const struct side *earlier = entry->item;
	entry->item = side;
	return earlier;
}

static struct error *add_files(struct report *report, struct side *side)
{
	const struct report_options *given = &report->options->report;
	const char *of_base = side == &report->base ? " of the base" : "";
	vec_each (path, side->files) {
		const struct side *earlier = claim_file(report, side, *path);
		if (earlier == side) {
			warn(report, report->warns_aloud, *path, "given twice, and counted once");
			continue;
		}
		if (earlier)
			return error_create(0,
					    "%s is both the base and what is compared with it; "
					    "run 'lockwatch report --base OLD NEW'",
					    *path);
		if (path != side->files->at)
			profile_next_source(side->profile);
		struct error *error = add_file(report, side, *path);
		if (error)
			return error;
	}
	profile_finish(side->profile);
	if (!profile_summary(side->profile)->samples && given->from_s > 0)
		return error_create(0,
				    "the recording%s ends before --from %gs; give an earlier time",
				    of_base, given->from_s);
	if (!profile_summary(side->profile)->samples)
		return error_create(0, "there is no sample%s to report; record again, for longer",
				    of_base);
	if (report->warns_aloud && profile_doubt(side->profile))
		command_say("warning%s: " CANNOT_TELL_WAITS, of_base, profile_doubt(side->profile));
	return NULL;
}

static struct error *add_base(struct report *report)
{
	struct error *error = add_files(report, &report->base);
	if (!error && profile_summary(report->base.profile)->sources !=
			      profile_summary(report->now.profile)->sources)
		warn(report, report->warns_aloud, "--base",
		     "the two sides have different numbers of files, whose times add up; repeat "
		     "--base for each file of the base");
	return error;
}

// --sort orders rows and --metric picks what a graph shows. Each stands in for the other.
static enum metric leading_metric(const struct report_options *given, enum report_format format)
{
	bool draws = format == REPORT_FOLDED || format == REPORT_HTML || format == REPORT_PPROF;
	int first = draws ? given->metric : given->sort,
	    second = draws ? given->sort : given->metric;
	return first != NOT_CHOSEN ? first : second != NOT_CHOSEN ? second : METRIC_WAIT;
}

static struct key_list chosen_keys(const struct report *report)
{
	const struct key_list *given = &report->options->report.keys;
	if (given->count || (report->format != REPORT_JSON && report->format != REPORT_CSV))
		return *given;
	return report->base.profile
		       ? (struct key_list){{KEY_LOCK_CLASS, KEY_FUNCTION}, 2}
		       : (struct key_list){{KEY_SYNC_OBJ, KEY_THREAD, KEY_FUNCTION}, 3};
}

static void render(FILE *out, const void *context)
{
	const struct report *report = context;
	const struct options *options = report->options;
	const struct report_options *given = &options->report;
	struct baseline base = {report->base.profile, &report->base.builds, &report->now.builds};
	struct key_list keys = chosen_keys(report);
	struct profile_view view = {
		.profile = report->now.profile,
		.base = base.profile ? &base : NULL,
		.key_count = keys.count,
		.sort = leading_metric(given, report->format),
		.top = given->top,
		.filtered = given->threads.count || options->locks.count,
		.detailed = options->locks.count > 0,
		.style = {.full = options->full, .colour = command_wants_colour(out)},
	};
	memcpy(view.order, keys.at, sizeof(keys.at));
	switch (report->format) {
	case REPORT_TEXT:
		(view.base ? report_comparison_text : report_profile_text)(out, &view);
		break;
	case REPORT_JSON:
		report_profile_json(out, &view);
		break;
	case REPORT_CSV:
		report_profile_csv(out, &view);
		break;
	case REPORT_FOLDED:
		report_profile_folded(out, &view);
		break;
	case REPORT_HTML:
		report_html(out, &view);
		break;
	case REPORT_PPROF:
		report_pprof(out, &view);
		break;
	case REPORT_TRACE:
		report_trace(out, view.profile, &report->tracks);
		break;
	}
}

static struct side side_of(const struct options *options, const word_list *files, bool timeline)
{
	const struct report_options *given = &options->report;
	struct profile_options filters = {
		.from_s = given->from_s,
		.to_s = given->to_s,
		.threads = given->threads.at,
		.thread_count = given->threads.count,
		.locks = options->locks.at,
		.lock_count = options->locks.count,
		.timeline = timeline,
	};
	return (struct side){files, files->count ? profile_create(&filters) : NULL, {0}};
}

static void side_deinit(struct side *side)
{
	profile_destroy(side->profile);
	builds_deinit(&side->builds);
}

static struct error *check_output(const struct output *output, enum report_format format)
{
	if (format == REPORT_PPROF && strcmp(output->path ?: "-", "-") == 0 &&
	    isatty(STDOUT_FILENO))
		return error_create(0, "pprof's format is not text; add -o FILE.pb.gz");
	return output_check(output);
}

int command_report(const struct options *options)
{
	const struct report_options *given = &options->report;
	word_list inputs = {0};
	vec_each (path, &given->files)
		vec_push(&inputs, *path);
	vec_each (path, &given->bases)
		vec_push(&inputs, *path);
	struct output output = {options->output, FILE_OTHER, options->force, inputs.at,
				inputs.count};
	enum report_format format = options_report_format(options);
	struct report report = {
		.options = options,
		.format = format,
		// Text on standard output shows its own warnings.
		.warns_aloud = format != REPORT_TEXT || options->output,
		.now = side_of(options, &given->files, format == REPORT_HTML),
		.base = side_of(options, &given->bases, false),
	};
	struct error *error = check_output(&output, format) ?: add_files(&report, &report.now);
	if (!error && report.base.profile)
		error = add_base(&report);
	if (!error)
		error = output_write(&output, (struct content){render, &report});
	bool hang = profile_verdict(report.now.profile) == VERDICT_HANG;
	side_deinit(&report.now);
	side_deinit(&report.base);
	tracks_deinit(&report.tracks);
	HASH_CLEAR(hh, report.opened);
	arena_deinit(&report.arena);
	vec_free(&inputs);
	return command_status(error, hang ? STATUS_HANG : STATUS_OK);
}
