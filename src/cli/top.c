// lockwatch top: the live view on a terminal, and repeated text reports anywhere else.
#include <errno.h>
#include <limits.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/output.h"
#include "report/report.h"
#include "sample/background.h"
#include "ui/screen.h"
#include "ui/ui.h"

struct hangs {
	bool seen, at_last_look;
};

static struct error *print_report(const struct snapshot *snapshot)
{
	report_text(stdout, snapshot, (struct text_style){.colour = command_wants_colour(stdout)});
	return output_flush(stdout, "standard output");
}

static struct error *print_reports(struct sampler *sampler, const struct options *options,
				   const struct launch *launch, struct hangs *hangs)
{
	// A command has nothing to show at its first instruction, and is watched to its end.
	unsigned long count = options->count ?: launch->pid ? ULONG_MAX : 1;
	if (launch->pid) {
		launch_hold_signals(launch);
		if (!launch_await(launch, clock_now() + options->delay_s))
			return NULL;
	}
	struct snapshot *snapshot;
	struct error *error = sampler_settle(sampler, &snapshot);
	for (unsigned long printed = 1; !error; printed++) {
		double next = clock_now() + options->delay_s;
		hangs->at_last_look = snapshot_has_hang(snapshot);
		hangs->seen |= hangs->at_last_look;
		error = print_report(snapshot);
		snapshot_release(snapshot);
		if (error || printed >= count)
			break;

		if (!launch->pid)
			clock_sleep_until(next);
		else if (!launch_await(launch, next))
			break;
		putchar('\n');
		error = sampler_look(sampler, &snapshot);
		if (error && error->code == ESRCH) {
			error_destroy(error);
			puts("The process has exited.");
			return output_flush(stdout, "standard output");
		}
	}
	return error;
}

static struct error *show_feed(struct sampler *sampler, struct feed *feed,
			       const struct options *options)
{
	// The first look comes before the screen, so that its errors stay readable.
	struct error *error = background_look(sampler, feed);
	if (!error)
		error = screen_open();
	if (error)
		return error;

	struct background *background;
	size_t looks_left = options->count ? options->count - 1 : SIZE_MAX;
	error = background_start(sampler, feed, options->delay_s, looks_left, &background);
	if (!error)
		ui_run(feed, (struct ui_options){options->delay_s, options->count > 0});
	screen_close();
	return error ? error : background_stop(background);
}

static struct error *show_screen(struct sampler *sampler, const struct options *options,
				 struct hangs *hangs)
{
	struct feed *feed;
	struct error *error = feed_create(&feed);
	if (error)
		return error;
	error = show_feed(sampler, feed, options);

	struct feed_update last = feed_take(feed);
	*hangs = (struct hangs){last.hang_seen, last.snapshot && snapshot_has_hang(last.snapshot)};
	// When -n closes the screen, the user may have had no time to read it.
	if (!error && options->count && last.state != FEED_LIVE)
		error = print_report(last.snapshot);
	snapshot_release(last.snapshot);
	feed_destroy(feed);
	return error;
}

static struct error *watch(const struct options *options, const struct launch *launch,
			   struct hangs *hangs)
{
	struct sampler *sampler;
	struct error *error = command_attach(options, launch->pid, &sampler);
	if (error)
		return error;
	error = isatty(STDOUT_FILENO) ? show_screen(sampler, options, hangs)
				      : print_reports(sampler, options, launch, hangs);
	sampler_destroy(sampler);
	return error;
}

int command_top(const struct options *options)
{
	struct launch launch = {0};
	struct hangs hangs = {0};
	struct error *error = NULL;
	if (options->argv)
		error = launch_prepare(options->argv, &launch) ?: launch_release(&launch);
	if (!error)
		error = watch(options, &launch, &hangs);
	int status = hangs.seen ? STATUS_HANG : STATUS_OK;
	if (error && error->code == ESRCH && launch.pid)
		error_destroy(error); // it was over before the first look
	else if (error)
		status = command_fail(error);
	return launch_finish(&launch, status, hangs.at_last_look);
}
