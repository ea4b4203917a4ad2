#include "sampler/background.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "base/thread.h"
#include "profile/trends.h"
#include "sampler/pace.h"

static const double CPU_BUDGET = 0.07;	  // of one CPU, which leaves a margin below a tenth
static const double LONGEST_PERIOD_S = 2; // however dear a snapshot is
static const double LEAD_S = 0.02;	  // the sampler does the last of the waiting itself
static const double METER_S = 2;	  // how far back the figures in the header reach

// Sums in which the past fades.
struct meter {
	double snapshots, cpu_s, elapsed_s;
};

struct background {
	struct sampler *sampler;
	struct feed *feed;
	struct background_options options;
	struct trend_tracker *tracker;
	struct pace pace;

	double cpu_used_s;	// by the whole program, at the last snapshot
	double snapshot_cost_s; // a running mean, with the drawing that goes with a snapshot
	struct meter meter;

	unsigned long published;
	double publish_due;
	bool hang_shown;

	bool started;
	pthread_t thread;
	struct error *error;
	char signal_stack[64 * 1024];
};

static double wanted_period_s(const struct background_options *options)
{
	return 1 / fmax(options->rate_hz, options->insist ? 0 : 1 / options->interval_s);
}

static void choose_period(struct background *background)
{
	double affordable_s = fmin(background->snapshot_cost_s / CPU_BUDGET, LONGEST_PERIOD_S);
	background->pace.period_s = fmax(wanted_period_s(&background->options),
					 background->options.insist ? 0 : affordable_s);
}

static void count_cost(struct background *background, double elapsed_s)
{
	double used_s = clock_cpu(), cost_s = used_s - background->cpu_used_s;
	background->cpu_used_s = used_s;

	struct meter *meter = &background->meter;
	double kept = exp(-elapsed_s / METER_S);
	*meter = (struct meter){meter->snapshots * kept + 1, meter->cpu_s * kept + cost_s,
				meter->elapsed_s * kept + elapsed_s};

	// One dear snapshot, as when a library's symbols are read, must not blind us for seconds.
	cost_s = fmin(cost_s, 4 * CPU_BUDGET * background->pace.period_s);
	background->snapshot_cost_s += (cost_s - background->snapshot_cost_s) / 4;
}

static void publish(struct background *background, struct snapshot *snapshot)
{
	const struct meter *meter = &background->meter;
	struct feed_item item = {.snapshot = snapshot_retain(snapshot),
				 .trends = trends_take(background->tracker)};
	if (meter->elapsed_s > 0) {
		double wanted_hz = 1 / wanted_period_s(&background->options);
		double planned_hz = 1 / background->pace.period_s;
		double achieved_hz = meter->snapshots / meter->elapsed_s;
		// Jitter makes the count wobble, so it is shown only when it is far off the plan.
		item.rate_hz = achieved_hz < 0.7 * planned_hz ? achieved_hz : planned_hz;
		item.slowed = item.rate_hz < 0.95 * wanted_hz;
		item.cpu_share = meter->cpu_s / meter->elapsed_s;
	}
	feed_publish(background->feed, item);
	background->published++;
	background->hang_shown = snapshot_has_hang(snapshot);
	background->publish_due = clock_now() + background->options.interval_s;
}

static struct error *take_snapshot(struct background *background)
{
	struct pace *pace = &background->pace;
	double when = pace->due;
	struct snapshot *snapshot;
	struct error *error = sampler_snapshot_at(background->sampler, &when, &snapshot);
	if (error)
		return error;
	// A snapshot cannot stand for all the time that we spent suspended.
	double weight_s = fmin(when - pace->last, 2 * pace->period_s + LONGEST_PERIOD_S);
	trends_add(background->tracker, snapshot, when - pace->start, weight_s);
	count_cost(background, when - pace->last);
	choose_period(background);
	pace_advance(pace, when, clock_now());

	// This one is published if the next would be further from the time for that.
	if ((clock_now() + pace->due) / 2 >= background->publish_due ||
	    (snapshot_has_hang(snapshot) && !background->hang_shown))
		publish(background, snapshot);
	snapshot_release(snapshot);
	return NULL;
}

// False when asked to stop.
static bool rest(struct background *background)
{
	struct pace *pace = &background->pace;
	do {
		struct feed_wish wish = feed_await_wish(background->feed, pace->due - LEAD_S);
		if (wish.stop)
			return false;
		if (wish.interval_s > 0) {
			background->options.interval_s = wish.interval_s;
			background->publish_due = clock_now();
			choose_period(background);
			pace->due = fmin(pace->due, clock_now() + pace->period_s);
		}
	} while (clock_now() < pace->due - LEAD_S);
	return true;
}

static enum feed_state sample_repeatedly(struct background *background)
{
	while (background->published != background->options.count && rest(background)) {
		struct error *error = take_snapshot(background);
		if (error && error->code == ESRCH) {
			error_destroy(error);
			return FEED_EXITED;
		}
		if (error) {
			background->error = error;
			return FEED_FAILED;
		}
	}
	return FEED_COMPLETE;
}

static void *run(void *argument)
{
	struct background *background = argument;

	// Lets the handler that restores the terminal run even after a stack overflow.
	stack_t ours = {.ss_sp = background->signal_stack,
			.ss_size = sizeof(background->signal_stack)};
	stack_t old;
	bool replaced = sigaltstack(&ours, &old) == 0;

	pace_wake_promptly();
	background->cpu_used_s = clock_cpu();
	feed_end(background->feed, sample_repeatedly(background));
	if (replaced)
		sigaltstack(&old, NULL);
	return NULL;
}

struct error *background_create(struct sampler *sampler, struct feed *feed,
				struct background_options options, struct background **ret)
{
	struct snapshot *snapshot;
	struct error *error = sampler_snapshot(sampler, &snapshot);
	if (error)
		return error;
	struct background *background = allocate(1, sizeof(*background));
	background->sampler = sampler;
	background->feed = feed;
	background->options = options;
	background->tracker = trend_tracker_create();
	pace_init(&background->pace, 1 / wanted_period_s(&options), clock_now());
	trends_add(background->tracker, snapshot, 0, 0);
	publish(background, snapshot);
	snapshot_release(snapshot);
	*ret = background;
	return NULL;
}

struct error *background_start(struct background *background)
{
	struct error *error = thread_start(run, background, &background->thread);
	background->started = !error;
	return error;
}

struct error *background_finish(struct background *background)
{
	if (background->started) {
		feed_ask(background->feed, (struct feed_wish){.stop = true});
		pthread_join(background->thread, NULL);
	}
	struct error *error = background->error;
	trend_tracker_destroy(background->tracker);
	free(background);
	return error;
}
