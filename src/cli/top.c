// lockwatch top: the live view on a terminal, and repeated text reports anywhere else.
#include <errno.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "report/report.h"
#include "sample/background.h"
#include "ui/screen.h"
#include "ui/ui.h"

static struct error *print_report(const struct snapshot *snapshot)
{
	report_text(stdout, snapshot, (struct text_style){.colour = command_wants_colour(stdout)});
	return output_flush(stdout, "standard output");
}

static struct error *print_reports(struct sampler *sampler, const struct options *options,
				   bool *hang_seen)
{
	struct snapshot *snapshot;
	struct error *error = sampler_settle(sampler, &snapshot);
	for (unsigned long printed = 1; !error; printed++) {
		double next = clock_now() + options->delay_s;
		*hang_seen |= snapshot_has_hang(snapshot);
		error = print_report(snapshot);
		snapshot_release(snapshot);
		if (error || printed >= options->count)
			break;

		clock_sleep_until(next);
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
				 bool *hang_seen)
{
	struct feed *feed;
	struct error *error = feed_create(&feed);
	if (error)
		return error;
	error = show_feed(sampler, feed, options);

	struct feed_update last = feed_take(feed);
	*hang_seen = last.hang_seen;
	// When -n closes the screen, the user may have had no time to read it.
	if (!error && options->count && last.state != FEED_LIVE)
		error = print_report(last.snapshot);
	snapshot_release(last.snapshot);
	feed_destroy(feed);
	return error;
}

int command_top(const struct options *options)
{
	struct sampler *sampler;
	struct error *error = command_attach(options, &sampler);
	if (error)
		return command_fail(error);

	bool hang_seen = false;
	if (isatty(STDOUT_FILENO))
		error = show_screen(sampler, options, &hang_seen);
	else
		error = print_reports(sampler, options, &hang_seen);
	sampler_destroy(sampler);
	if (error)
		return command_fail(error);
	return hang_seen ? STATUS_HANG : STATUS_OK;
}
