// lockwatch FILE: a snapshot or a recording in the live view, or as text without a terminal.
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/escape.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/top.h"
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
	bool hang_seen;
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

static struct error *print_sample(struct replay *replay, const struct recorded_sample *sample,
				  double duration_s)
{
	printf("At %s of %s:\n", duration_text(sample->at_s).text, duration_text(duration_s).text);
	replay->hang_seen |= snapshot_has_hang(sample->snapshot);
	return top_print(replay->options, sample->snapshot);
}

// With -n, a picture every -d from the start, as the live view would print. Otherwise the last.
static struct error *print_recording(struct replay *replay)
{
	const struct options *options = replay->options;
	struct recording *recording = replay->recording;
	double duration_s;
	struct error *error = player_measure(recording, replay->name, &duration_s)
				      ?: recording_seek(recording, options->count ? 0 : duration_s);
	struct recorded_sample sample;
	unsigned long printed = 0;
	while (!error && !(error = recording_next(recording, &sample)) && sample.snapshot) {
		if (sample.at_s < (double)printed * options->delay_s)
			continue;
		if (printed)
			putchar('\n');
		error = print_sample(replay, &sample, duration_s);
		if (++printed == options->count)
			break;
	}
	if (!error && recording_damage(recording)) {
		AUTO_FREE char *damage = escape_terminal(recording_damage(recording));
		fprintf(stderr, "lockwatch: warning: %s\n", damage);
	}
	return error;
}

static struct error *print_file(struct replay *replay)
{
	if (replay->recording)
		return print_recording(replay);
	replay->hang_seen = snapshot_has_hang(replay->snapshot);
	return top_print(replay->options, replay->snapshot);
}

static struct error *show_feed(struct replay *replay, struct feed *feed, struct player *player)
{
	struct error *error = top_open_screen(replay->options);
	if (error)
		return error;
	error = player ? player_start(player) : NULL;
	if (!error)
		ui_run(feed, (struct ui_options){
				     .source = player ? SOURCE_RECORDING : SOURCE_SNAPSHOT,
				     .file = replay->name,
				     .interval_s = replay->options->delay_s,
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
		feed_publish(feed,
			     (struct feed_picture){.snapshot = snapshot_retain(replay->snapshot),
						   .trends = trends_of(replay->snapshot)});
	error = error ?: show_feed(replay, feed, player);
	struct error *failure = player ? player_finish(player) : NULL; // none unless it started

	struct feed_update last = feed_take(feed);
	replay->hang_seen = last.hang_seen;
	feed_picture_release(&last.picture);
	feed_destroy(feed);
	return error ?: failure;
}

int top_replay(const struct options *options)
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
	if (!error)
		error = isatty(STDOUT_FILENO) && !options->count ? show_file(&replay)
								 : print_file(&replay);
	snapshot_release(replay.snapshot);
	recording_close(replay.recording);
	naming_destroy(naming);
	return error ? command_fail(error) : replay.hang_seen ? STATUS_HANG : STATUS_OK;
}
