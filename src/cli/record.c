// lockwatch record: samples at a steady rate, into a file.
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/text.h"
#include "cli/launch.h"
#include "cli/record_file.h"
#include "cli/run.h"
#include "os/process_tree.h"
#include "sampler/pace.h"
#include "store/recording.h"

// The sampler does the last of the waiting itself, so that nothing stirs just before a sample.
static const double LEAD_S = 0.02;
static const double USUAL_RATE_HZ = 100;
static const double PROGRESS_S = 0.25, EXIT_CHECK_S = 0.25, CHILD_CHECK_S = 0.05;
static const double NOTABLE_LATENESS_S = 1;

struct session {
	const struct options *options;
	struct launch launch;
	struct record_file file;
	struct sampler *sampler; // NULL if the command was over before we could attach
	struct recorder *recorder;
	struct pace pace;
	double rate_hz, sampling_s, ended_at;
	const char *source; // the sampler of the last sample

	char *failure;	     // the worst finding that --fail-on counts, when first seen
	bool hung, was_hung; // at the last sample, and at any
	bool had_children;
	double children_checked_at;

	bool shows_progress;
	double progress_at; // 0 while no progress line is on the screen
};

static size_t count_waiters(const struct snapshot *snapshot)
{
	size_t count = 0;
	vec_each (lock, &snapshot->locks)
		count += (*lock)->kind->role == ROLE_LOCK ? (*lock)->waiters.count : 0;
	return count;
}

static void show_progress(struct session *session, const struct snapshot *snapshot)
{
	const struct pace *pace = &session->pace;
	if (!session->shows_progress || pace->last - session->progress_at < PROGRESS_S)
		return;
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	if (foreground > 0 && foreground != getpgrp())
		return;
	session->progress_at = pace->last;
	AUTO_FREE char *line = format_string(
		"Recording: %s, %zu samples at %.0f Hz%s, %zu of %zu threads waiting%s. Ctrl-C "
		"ends.",
		duration_text(pace->last - pace->start).text, pace->samples, pace_rate_hz(pace),
		pace_shortfall(pace) > 0 ? " (behind)" : "", count_waiters(snapshot),
		snapshot->actors.count, session->hung ? ", HUNG" : "");
	struct winsize window = {0};
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	// The cursor goes back, so that the command's own output starts on the left.
	fprintf(stderr, "\r%.*s\033[K\r", window.ws_col ? window.ws_col - 1 : 79, line);
	fflush(stderr);
}

static void note_state(struct session *session, const struct snapshot *snapshot)
{
	session->source = snapshot->sampler;
	session->hung = snapshot_has_hang(snapshot);
	if (command_fails_on(session->options, snapshot) &&
	    (!session->failure || (session->hung && !session->was_hung))) {
		free(session->failure);
		session->failure = copy_string(snapshot->findings.at[0].summary ?: "");
	}
	session->was_hung |= session->hung;

	// A wrapper that forks is all that we would record, and the user should hear of it.
	if (session->launch.pid && !session->options->children && snapshot->actors.count == 1 &&
	    !session->had_children && clock_now() - session->children_checked_at > CHILD_CHECK_S) {
		pid_list children = {0};
		host_children(&live_host, session->launch.pid, &children);
		session->had_children = children.count > 0;
		session->children_checked_at = clock_now();
		vec_free(&children);
	}
	session->had_children &= snapshot->actors.count == 1;
}

// The target's exit is an ordinary end.
static struct error *unless_exited(struct session *session, struct error *error)
{
	if (!error || error->code != ESRCH)
		return error;
	error_destroy(error);
	session->hung = false;
	return NULL;
}

// False when the recording should end instead.
static bool rest_until(struct session *session, double deadline)
{
	while (deadline - clock_now() > EXIT_CHECK_S) {
		if (!launch_await(&session->launch, clock_now() + EXIT_CHECK_S))
			return false;
		if (!sampler_has_target(session->sampler))
			return true; // the sample will say why
	}
	return launch_await(&session->launch, deadline);
}

static double planned_end(const struct session *session)
{
	return session->pace.start + (session->options->duration_s ?: INFINITY);
}

static struct error *take_samples(struct session *session)
{
	struct pace *pace = &session->pace;
	double end = planned_end(session);
	while (pace->last < end && rest_until(session, fmin(pace->due, end) - LEAD_S)) {
		double begun = fmin(pace->due, end);
		struct snapshot *snapshot;
		struct error *error = sampler_snapshot_at(session->sampler, &begun, &snapshot);
		if (error)
			return unless_exited(session, error);
		error = recorder_add(session->recorder, snapshot, begun - pace->start);
		note_state(session, snapshot);
		double ended = clock_now();
		session->sampling_s += ended - begun;
		pace_advance(pace, begun, ended);
		error = error ?: record_file_trim(&session->file, session->recorder);
		show_progress(session, snapshot);
		snapshot_release(snapshot);
		if (error)
			return error;
	}
	return NULL;
}

// The first sample loads symbols, and takes too long to stand for any one moment.
static struct error *attach(struct session *session)
{
	struct error *error =
		command_attach(session->options, session->launch.pid, &session->sampler);
	struct snapshot *snapshot;
	if (!error)
		error = sampler_snapshot(session->sampler, &snapshot);
	if (!error) {
		note_state(session, snapshot);
		snapshot_release(snapshot);
		return NULL;
	}
	sampler_destroy(session->sampler);
	session->sampler = NULL;
	return session->launch.pid ? unless_exited(session, error) : error;
}

static struct error *begin(struct session *session)
{
	const struct options *options = session->options;
	struct launch *launch = &session->launch;
	struct error *error = options->argv ? launch_prepare(options->argv, launch) : NULL;
	if (error)
		return error;
	pid_t pid = launch->pid ?: host_process_of(&live_host, options->pids.at[0]) ?: options->pids.at[0];
	error = record_file_open(options, pid, &session->file);
	if (error)
		return error;
	launch_hold_signals(launch);
	signal(SIGPIPE, SIG_IGN);
	pace_wake_promptly();

	error = launch->pid ? launch_release(launch) : NULL;
	double launched = clock_now();
	error = error ?: attach(session) ?: record_file_begin(&session->file);
	if (error)
		return error;
	pace_init(&session->pace, session->rate_hz, launch->pid ? launched : clock_now());
	struct recording_info info = {
		.time = clock_wall() - (clock_now() - session->pace.start),
		.rate_hz = session->rate_hz,
		.stop_policy = stop_policy_name(options->stop),
		.version = LOCKWATCH_VERSION,
	};
	error = recorder_create(session->file.fd, session->file.path, &info, &session->recorder);
	if (!error && (error = record_file_keep(&session->file)))
		error_destroy(recorder_finish(session->recorder));
	if (!error && options->keep_s > 0)
		recorder_keep(session->recorder, options->keep_s);
	return error;
}

static void print_caveats(const struct session *session)
{
	const struct pace *pace = &session->pace;
	if (pace_shortfall(pace) > 0)
		command_say("sampling fell behind by %.0f%%: %.3g Hz of the %g asked for. A sample "
			    "took "
			    "%s on average, and the longest gap was %s. Samples are weighed by the "
			    "time "
			    "that passed, so totals hold; lower -F, or give lockwatch more CPU",
			    100 * pace_shortfall(pace), pace_rate_hz(pace), session->rate_hz,
			    duration_text(session->sampling_s / (double)pace->samples).text,
			    duration_text(pace->longest_gap_s).text);
	// A sample that is still being taken when the target exits is lost, and its time with it.
	double missing_s = session->ended_at - pace->last;
	if (missing_s > NOTABLE_LATENESS_S + 2 * pace->period_s)
		command_say("the recording lacks up to %s at its end, in which no sample could be "
			    "completed; give lockwatch more CPU, or record for longer",
			    duration_text(missing_s).text);
	command_print_missed_locks(session->options, session->sampler);
	if (session->had_children)
		command_say("the command started other processes, which were not recorded; add "
			    "--children for them");
	if (session->failure)
		command_say("%s found: %s", session->was_hung ? "hang" : "stall", session->failure);
}

// As a word that a shell reads back.
static char *quote_path(const char *path)
{
	static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
				    "0123456789_-+=.,:/@%";
	const char *prefix = path[0] == '-' ? "./" : "";
	if (!path[strspn(path, plain)])
		return format_string("%s%s", prefix, path);
	AUTO_FREE char *inside = allocate(strlen(path) + 1, 4);
	for (char *end = inside; *path; path++)
		end = *path == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, path, 1);
	return format_string("'%s%s'", prefix, inside);
}

static void print_closing_line(const struct session *session, double kept_s)
{
	const struct pace *pace = &session->pace;
	AUTO_FREE char *path = escape_terminal(session->file.path);
	fprintf(stderr, "lockwatch: wrote %zu sample%s over %s%s%s to %s", pace->samples,
		plural(pace->samples), duration_text(pace->last - pace->start).text,
		session->source ? " with sampler " : "", session->source ?: "",
		strcmp(path, "-") == 0 ? "standard output" : path);
	struct stat status;
	if (!pace->samples) {
		fputs("; it was over before the first was due", stderr);
	} else if (session->file.regular && fstat(session->file.fd, &status) == 0) {
		AUTO_FREE char *word = quote_path(path);
		if (kept_s < pace->last - pace->start - 0.001)
			fprintf(stderr, ", which keeps the last %s", duration_text(kept_s).text);
		fprintf(stderr, " (%.0f KiB); next: lockwatch report %s",
			ceil((double)status.st_size / 1024), word);
	}
	fputc('\n', stderr);
}

static struct error *record(struct session *session)
{
	struct error *error = session->sampler ? take_samples(session) : NULL;
	session->ended_at = fmin(clock_now(), planned_end(session));
	double kept_s = recorder_kept_s(session->recorder);
	error = error_first(error, recorder_finish(session->recorder));
	if (session->progress_at > 0)
		fputs("\r\033[K", stderr);
	print_caveats(session);
	if (!error)
		print_closing_line(session, kept_s);
	return error;
}

int command_record(const struct options *options)
{
	const char *terminal = getenv("TERM");
	struct session session = {
		.options = options,
		.rate_hz = options->rate_hz ?: USUAL_RATE_HZ,
		.shows_progress =
			isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb") != 0,
	};
	setvbuf(stderr, NULL, _IOLBF, BUFSIZ); // whole lines, among those of other ranks
	struct error *error = begin(&session) ?: record(&session);
	int status = command_status(error, session.failure ? STATUS_HANG : STATUS_OK);
	sampler_destroy(session.sampler);
	record_file_close(&session.file);
	free(session.failure);
	return launch_finish(&session.launch, status, session.hung);
}
