// lockwatch FILE: a snapshot or a recording in the live view, or as text without a terminal.
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "cli/output.h"
#include "cli/run.h"
#include "feed/player.h"
#include "profile/trends.h"
#include "store/snapshot_json.h"
#include "symbols/later.h"
#include "ui/screen.h"
#include "ui/ui.h"

struct replay {
	const struct options *options;
	const char *name;
	struct snapshot *snapshot; // one of these two
	struct recording *recording;
	bool failed; // by --fail-on
};

static struct error *open_file(struct replay *replay)
{
	const char *path = replay->options->file;
	bool piped = strcmp(path, "-") == 0;
	replay->name = piped ? "standard input" : path;
	AUTO_CLOSE int fd = piped ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return error_create(errno,
				    "cannot open %s: %s; give a snapshot or a recording, or -p PID",
				    path, strerror(errno));
	if (holds_recording(fd))
		return recording_open(path, &replay->recording);
	struct error *cause = snapshot_read_json(fd, replay->name, &replay->snapshot);
	if (!cause || lseek(fd, 0, SEEK_CUR) >= 0)
		return cause;
	struct error *error = error_create(
		cause->code, "%s. To replay a recording, save it to a file first", cause->message);
	error_destroy(cause);
	return error;
}

static struct error *print_snapshot(struct replay *replay, const struct snapshot *snapshot)
{
	replay->failed |= command_fails_on(replay->options, snapshot);
	command_print_text(stdout, replay->options, snapshot);
	return output_flush(stdout, "standard output");
}

// With -n, a snapshot every -d from the start, as the live view would print. Otherwise the last.
static struct error *print_recording(struct replay *replay)
{
	const struct options *options = replay->options;
	struct recording *recording = replay->recording;
	double duration_s;
	struct error *error = player_measure(recording, &duration_s)
				      ?: recording_seek(recording, options->count ? 0 : duration_s);
	struct recorded_sample sample;
	unsigned long printed = 0;
	while (!error && !(error = recording_next(recording, &sample)) && sample.snapshot) {
		if (sample.at_s < (double)printed * options->delay_s)
			continue;
		printf("%sAt %s of %s:\n", printed ? "\n" : "", duration_text(sample.at_s).text,
		       duration_text(duration_s).text);
		error = print_snapshot(replay, sample.snapshot);
		if (++printed == options->count)
			break;
	}
	if (!error && recording_damage(recording))
		command_say("warning: %s", recording_damage(recording));
	return error;
}

static struct error *show_feed(struct replay *replay, struct feed *feed, struct player *player)
{
	struct error *error = command_open_screen(replay->options);
	if (error)
		return error;
	error = player ? player_start(player) : NULL;
	if (!error)
		ui_run(feed, (struct ui_options){
				     .source = player ? SOURCE_RECORDING : SOURCE_SNAPSHOT,
				     .file = replay->name,
				     .interval_s = replay->options->delay_s,
				     .full = replay->options->full,
			     });
	screen_close();
	return error;
}

static struct error *show_file(struct replay *replay)
{
	struct feed *feed;
	struct error *error = feed_create(&feed);
	if (error)
		return error;
	struct player *player = NULL;
	if (replay->recording)
		error = player_create(replay->recording, replay->name, feed,
				      replay->options->delay_s, &player);
	else
		feed_publish(feed, (struct feed_item){.snapshot = snapshot_retain(replay->snapshot),
						      .trends = trends_of(replay->snapshot)});
	error = error ?: show_feed(replay, feed, player);
	error = error_first(error, player ? player_finish(player) : NULL);

	struct feed_update last = feed_take(feed);
	replay->failed =
		replay->options->fail_on == FAIL_ON_STALL ? last.finding_seen : last.hang_seen;
	feed_item_release(&last.item);
	feed_destroy(feed);
	return error;
}

int command_replay(const struct options *options)
{
	struct replay replay = {.options = options};
	struct error *error = open_file(&replay);
	struct naming *naming = !error && options->debug_dirs.count
					? naming_create(command_symbol_options(options))
					: NULL;
	if (naming && replay.recording)
		recording_set_editor(replay.recording, naming_apply, naming);
	else if (naming)
		naming_apply(naming, replay.snapshot);
	if (!error && isatty(STDOUT_FILENO) && !options->count)
		error = show_file(&replay);
	else if (!error)
		error = replay.recording ? print_recording(&replay)
					 : print_snapshot(&replay, replay.snapshot);
	snapshot_release(replay.snapshot);
	recording_close(replay.recording);
	naming_destroy(naming);
	return command_status(error, replay.failed ? STATUS_HANG : STATUS_OK);
}
