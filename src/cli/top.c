// lockwatch top: the live view on a terminal, and repeated text reports anywhere else.
#include <errno.h>
#include <limits.h>

#include "base/clock.h"
#include "cli/launch.h"
#include "cli/output.h"
#include "cli/run.h"
#include "sampler/background.h"
#include "ui/screen.h"
#include "ui/ui.h"

struct outcome {
	bool failed; // at any time, by --fail-on
	bool hung;   // at the end
};

static const double USUAL_RATE_HZ = 20;

static struct error *print_reports(struct sampler *sampler, const struct options *options,
				   const struct launch *launch, struct outcome *outcome)
{
	// A command has nothing to show at its first instruction, and is watched to its end.
	unsigned long count = options->count ?: launch->pid ? ULONG_MAX : 1;
	if (launch->pid && !launch_await(launch, clock_now() + options->delay_s))
		return NULL;
	struct snapshot *snapshot;
	struct error *error = sampler_settle(sampler, &snapshot);
	for (unsigned long printed = 1; !error; printed++) {
		double next = clock_now() + options->delay_s;
		outcome->hung = snapshot_has_hang(snapshot);
		outcome->failed |= command_fails_on(options, snapshot);
		command_print_text(stdout, options, snapshot);
		error = output_flush(stdout, "standard output");
		snapshot_release(snapshot);
		if (error || printed >= count)
			break;

		if (!launch->pid)
			clock_sleep_until(next);
		else if (!launch_await(launch, next))
			break;
		putchar('\n');
		error = sampler_snapshot(sampler, &snapshot);
		if (error && error->code == ESRCH) {
			error_destroy(error);
			puts("The process has exited.");
			return output_flush(stdout, "standard output");
		}
	}
	return error;
}

static struct background_options choose_pace(const struct options *options)
{
	struct background_options pace = {.interval_s = options->delay_s, .count = options->count};
	if (options->rate_hz > 0) {
		pace.rate_hz = options->rate_hz;
		pace.insist = true;
	} else if (options->stop != STOP_ALL) { // which freezes the target at every sample
		pace.rate_hz = USUAL_RATE_HZ;
	}
	return pace;
}

static struct error *show_feed(struct sampler *sampler, struct feed *feed,
			       const struct options *options)
{
	// The first sample comes before the screen, so that its errors stay readable.
	struct background *background;
	struct error *error = background_create(sampler, feed, choose_pace(options), &background);
	if (error)
		return error;
	error = command_open_screen(options);
	if (!error) {
		error = background_start(background);
		if (!error)
			ui_run(feed, (struct ui_options){.interval_s = options->delay_s,
							 .full = options->full,
							 .quit_with_feed = options->count > 0});
		screen_close();
	}
	return error_first(error, background_finish(background));
}

static struct error *show_screen(struct sampler *sampler, const struct options *options,
				 struct outcome *outcome)
{
	struct feed *feed;
	struct error *error = feed_create(&feed);
	if (error)
		return error;
	error = show_feed(sampler, feed, options);

	struct feed_update last = feed_take(feed);
	const struct snapshot *snapshot = last.item.snapshot;
	outcome->failed = options->fail_on == FAIL_ON_STALL ? last.finding_seen : last.hang_seen;
	outcome->hung = snapshot && snapshot_has_hang(snapshot);
	// When -n closes the screen, the user may have had no time to read it.
	if (!error && options->count && last.state != FEED_LIVE)
		command_print_text(stdout, options, snapshot);
	feed_item_release(&last.item);
	feed_destroy(feed);
	return error ?: output_flush(stdout, "standard output");
}

static void end_with_command(const void *launch, int number)
{
	launch_end_in_handler(launch, number);
}

static struct error *watch(const struct options *options, const struct launch *launch,
			   struct outcome *outcome)
{
	struct sampler *sampler;
	struct error *error = command_attach(options, launch->pid, &sampler);
	if (error)
		return error;
	if (launch->pid)
		screen_before_ending(end_with_command, launch);
	error = isatty(STDOUT_FILENO) ? show_screen(sampler, options, outcome)
				      : print_reports(sampler, options, launch, outcome);
	command_print_missed_locks(options, sampler);
	sampler_destroy(sampler);
	return error;
}

int command_top(const struct options *options)
{
	if (options->file)
		return command_replay(options);
	struct launch launch = {0};
	struct outcome outcome = {0};
	struct error *error = NULL;
	if (options->argv && !(error = launch_prepare(options->argv, &launch))) {
		launch_hold_signals(&launch);
		error = launch_release(&launch);
	}
	if (!error)
		error = watch(options, &launch, &outcome);
	if (error && error->code == ESRCH && launch.pid) { // it was over before the first sample
		error_destroy(error);
		error = NULL;
	}
	int status = command_status(error, outcome.failed ? STATUS_HANG : STATUS_OK);
	return launch_finish(&launch, status, outcome.hung);
}
