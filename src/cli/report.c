// lockwatch report: a profile from one or more recordings.
#include <string.h>

#include "cli/output.h"
#include "cli/run.h"
#include "report/html.h"
#include "report/profile_report.h"
#include "store/recording.h"
#include "symbols/later.h"

struct report {
	enum report_format format;
	struct profile_view view;
};

static void warn(struct profile *profile, bool aloud, const char *path, const char *text)
{
	AUTO_FREE char *message =
		strstr(text, path) ? copy_string(text) : format_string("%s: %s", path, text);
	profile_warn(profile, message);
	if (aloud)
		command_say("warning: %s", message);
}

static struct error *add_file(struct profile *profile, const char *path,
			      const struct options *options, bool aloud)
{
	struct recording *recording;
	struct error *error = recording_open(path, &recording);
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
		profile_add(profile, sample.snapshot, sample.at_s, sample.weight_s);
		if (to_s > 0 && sample.at_s >= to_s)
			break;
	}
	if (!error && empty) {
		error = recording_why_empty(recording);
		if (options->report.files.count > 1) { // the others may have some
			warn(profile, true, path, error->message);
			error_destroy(error);
			error = NULL;
		}
	} else if (!error && !sample.snapshot && recording_damage(recording))
		warn(profile, aloud, path, recording_damage(recording));
	recording_close(recording);
	naming_destroy(naming);
	return error;
}

static struct error *add_files(struct profile *profile, const struct options *options, bool aloud)
{
	const struct report_options *report = &options->report;
	for (size_t i = 0; i < report->files.count; i++) {
		const char *path = report->files.at[i];
		size_t earlier = 0;
		while (earlier < i && !same_file(report->files.at[earlier], path))
			earlier++;
		if (earlier < i) {
			warn(profile, aloud, path, "given twice, and counted once");
			continue;
		}
		if (i)
			profile_next_source(profile);
		struct error *error = add_file(profile, path, options, aloud);
		if (error)
			return error;
	}
	if (!profile_summary(profile)->samples && report->from_s > 0)
		return error_create(0, "the recording ends before --from %gs; give an earlier time",
				    report->from_s);
	if (!profile_summary(profile)->samples)
		return error_create(0, "there is no sample to report; record again, for longer");
	if (aloud && profile_doubt(profile))
		command_say("warning: " CANNOT_TELL_WAITS, profile_doubt(profile));
	return NULL;
}

static void render(FILE *out, const void *context)
{
	const struct report *report = context;
	struct profile_view view = report->view;
	view.style.colour = command_wants_colour(out);
	if (!view.key_count && (report->format == REPORT_JSON || report->format == REPORT_CSV)) {
		view.order[view.key_count++] = KEY_SYNC_OBJ;
		view.order[view.key_count++] = KEY_THREAD;
		view.order[view.key_count++] = KEY_FUNCTION;
	}
	switch (report->format) {
	case REPORT_TEXT:
		report_profile_text(out, &view);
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
	}
}

// --sort orders rows and --metric picks what a graph shows. Each stands in for the other.
static enum metric leading_metric(const struct report_options *given, enum report_format format)
{
	bool draws = format == REPORT_FOLDED || format == REPORT_HTML;
	int first = draws ? given->metric : given->sort,
	    second = draws ? given->sort : given->metric;
	return first != NOT_CHOSEN ? first : second != NOT_CHOSEN ? second : METRIC_WAIT;
}

int command_report(const struct options *options)
{
	const struct report_options *given = &options->report;
	struct output output = {options->output, FILE_OTHER, options->force, given->files.at,
				given->files.count};
	struct error *error = output_check(&output);
	if (error)
		return command_status(error, STATUS_ERROR);
	enum report_format format = options_report_format(options);
	struct profile *profile = profile_create(&(struct profile_options){
		.from_s = given->from_s,
		.to_s = given->to_s,
		.threads = given->threads.at,
		.thread_count = given->threads.count,
		.locks = options->locks.at,
		.lock_count = options->locks.count,
		.timeline = format == REPORT_HTML,
	});
	struct report report = {format,
				{.profile = profile,
				 .key_count = given->keys.count,
				 .sort = leading_metric(given, format),
				 .top = given->top,
				 .filtered = given->threads.count || options->locks.count,
				 .detailed = options->locks.count > 0,
				 .style.full = options->full}};
	memcpy(report.view.order, given->keys.at, sizeof(given->keys.at));

	// Text on standard output shows its own warnings.
	error = add_files(profile, options, format != REPORT_TEXT || options->output);
	if (!error)
		error = output_write(&output, (struct content){render, &report});
	bool hang = false;
	vec_each (finding, &profile_summary(profile)->findings)
		hang |= finding->kind->is_hang;
	profile_destroy(profile);
	return command_status(error, hang ? STATUS_HANG : STATUS_OK);
}
