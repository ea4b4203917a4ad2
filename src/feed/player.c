#include "feed/player.h"

#include "base/clock.h"
#include "base/intern.h"
#include "base/thread.h"
#include "profile/trends.h"

// After a jump, this much of the past is read again to fill the trends.
static const double LEAD_IN_S = STRIP_SLOTS * TREND_STEP_S;

struct player {
	struct recording *recording;
	struct feed *feed;
	struct trend_tracker *tracker;
	struct recorded_sample shown; // one reference is ours
	double duration_s, interval_s;
	double position_s; // may lie between samples
	bool playing;

	bool started;
	pthread_t thread;
	struct error *error;
};

struct error *player_measure(struct recording *recording, double *ret)
{
	struct recorded_sample first;
	struct error *error = recording_duration(recording, ret)
		?: recording_seek(recording, 0) ?: recording_next(recording, &first);
	return error || first.snapshot ? error : recording_why_empty(recording);
}

// Goes on to the sample that covers at_s, and by one at least.
static struct error *read_until(struct player *player, double at_s)
{
	do {
		struct recorded_sample sample;
		struct error *error = recording_next(player->recording, &sample);
		if (error)
			return error;
		if (!sample.snapshot) {
			player->duration_s = player->shown.at_s;
			break;
		}
		trends_add(player->tracker, sample.snapshot, sample.at_s, sample.weight_s);
		snapshot_release(player->shown.snapshot);
		player->shown = sample;
		snapshot_retain(sample.snapshot);
	} while (player->shown.at_s < at_s && !feed_is_stopped(player->feed));
	return NULL;
}

static struct error *jump(struct player *player, double at_s)
{
	trend_tracker_destroy(player->tracker);
	player->tracker = trend_tracker_create();
	return recording_seek(player->recording, fmax(at_s - LEAD_IN_S, 0))
		       ?: read_until(player, at_s);
}

static struct error *go_to(struct player *player, double at_s)
{
	player->position_s = at_s = fmin(fmax(at_s, 0), player->duration_s);
	const struct recorded_sample *shown = &player->shown;
	if (at_s < shown->at_s - shown->weight_s || at_s > shown->at_s + LEAD_IN_S)
		return jump(player, at_s);
	return at_s > shown->at_s ? read_until(player, at_s) : NULL;
}

static struct error *step(struct player *player, long steps)
{
	struct error *error = NULL;
	for (; steps > 0 && !error; steps--)
		error = read_until(player, 0);

	// Finding the sample is cheap, so the trends are made only for the last step.
	struct recorded_sample sample = player->shown;
	for (long i = steps; i < 0 && !error && sample.snapshot; i++)
		error = recording_seek(player->recording, fmax(sample.at_s - sample.weight_s, 0))
				?: recording_next(player->recording, &sample);
	if (steps < 0 && !error)
		error = jump(player, sample.at_s);
	player->position_s = player->shown.at_s;
	return error;
}

static bool is_at_end(const struct player *player)
{
	return player->shown.at_s >= player->duration_s;
}

static struct error *obey(struct player *player, struct feed_wish wish, double elapsed_s)
{
	if (wish.interval_s > 0)
		player->interval_s = wish.interval_s;
	player->playing &= !wish.steps;
	double from_s = wish.rewind ? 0 : player->position_s + (player->playing ? elapsed_s : 0);
	struct error *error = go_to(player, from_s + wish.skip_s);
	if (!error && wish.steps)
		error = step(player, wish.steps);
	if (!error && wish.toggle_play) {
		player->playing = !player->playing;
		if (player->playing && is_at_end(player))
			error = go_to(player, 0);
	}
	player->playing &= !is_at_end(player);
	return error;
}

static void publish(struct player *player)
{
	const char *damage = recording_damage(player->recording);
	feed_publish(player->feed, (struct feed_item){
					   .snapshot = snapshot_retain(player->shown.snapshot),
					   .trends = trends_take(player->tracker),
					   .at_s = player->shown.at_s,
					   .duration_s = player->duration_s,
					   .playing = player->playing,
					   .damage = damage ? intern(damage) : NULL,
				   });
}

static void *run(void *argument)
{
	struct player *player = argument;
	while (!player->error) {
		// Time spent reading does not count, so a heavy recording plays slowly but
		// steadily.
		double since = clock_now();
		struct feed_wish wish = feed_await_wish(
			player->feed, player->playing ? since + player->interval_s : INFINITY);
		if (wish.stop)
			return NULL;
		player->error = obey(player, wish, clock_now() - since);
		player->playing &= !player->error;
		publish(player);
	}
	feed_end(player->feed, FEED_FAILED);
	return NULL;
}

struct error *player_create(struct recording *recording, const char *name, struct feed *feed,
			    double interval_s, struct player **ret)
{
	struct player *player = allocate(1, sizeof(*player));
	*player = (struct player){
		.recording = recording, .feed = feed, .interval_s = interval_s, .playing = true};
	struct error *error = player_measure(recording, &player->duration_s) ?: jump(player, 0);
	if (!error && !player->shown.snapshot)
		error = error_create(0, "%s changed while it was being read; try again", name);
	if (error) {
		player_finish(player);
		return error;
	}
	publish(player);
	*ret = player;
	return NULL;
}

struct error *player_start(struct player *player)
{
	struct error *error = thread_start(run, player, &player->thread);
	player->started = !error;
	return error;
}

struct error *player_finish(struct player *player)
{
	if (player->started) {
		feed_ask(player->feed, (struct feed_wish){.stop = true});
		pthread_join(player->thread, NULL);
	}
	struct error *error = player->error;
	snapshot_release(player->shown.snapshot);
	trend_tracker_destroy(player->tracker);
	free(player);
	return error;
}
