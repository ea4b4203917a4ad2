// The one thing to say first about a profile, in whatever format.
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "profile/cells.h"

// Of all work and waiting. Less is not worth a mention.
static const double NOTABLE = 0.05;

const char *const headline_names[] = {"cannot-tell",  "contention", "blocked",
				      "unclassified", "idle",	    "clear"};
const char *const blockage_names[] = {NULL, "held-up", "idle", "unclassified"};

__attribute__((format(printf, 2, 3))) static void say(struct headline *headline, const char *format,
						      ...)
{
	size_t length = strlen(headline->text);
	if (length && length + 1 < sizeof(headline->text)) // a further sentence
		headline->text[length++] = ' ';
	va_list args;
	va_start(args, format);
	vsnprintf(headline->text + length, sizeof(headline->text) - length, format, args);
	va_end(args);
}

#define SECONDS(s) seconds_decimals(s), (s)

static size_t count_contended(const struct profile *profile)
{
	struct profile_table locks;
	profile_group(profile, 1 << KEY_LOCK_CLASS, METRIC_WAIT, &locks);
	size_t count = 0;
	vec_each (lock, &locks.rows)
		if (lock->metrics[METRIC_WAIT].samples || lock->metrics[METRIC_BLAME].samples)
			count += lock->instances;
	profile_table_deinit(&locks);
	return count;
}

static void say_contention(struct headline *headline, double wait_s, size_t locks)
{
	if (locks)
		say(headline, "Threads waited %.*f s in all, for %zu lock%s.", SECONDS(wait_s),
		    locks, plural(locks));
}

static void say_held_up(struct headline *headline, const struct profile_row *most)
{
	bool has_region = most->region && strcmp(most->region, UNKNOWN_REGION) != 0;
	bool is_call = starts_with(most->lock_class, "MPI_");
	say(headline, "Threads were blocked for %.*f s, most of all in %.200s%s%.200s.",
	    SECONDS(headline->blocked_s[BLOCKED_HELD_UP]), is_call ? most->lock_class : "",
	    is_call	 ? " from "
	    : has_region ? "the region "
			 : "",
	    has_region ? most->region : most->section);
}

// Of threads that never had work, so that no serial section kept them from it.
static double dormant_seconds(const struct profile *profile)
{
	double seconds = 0;
	for (const struct cell *cell = profile->cells; cell; cell = cell->hh.next)
		if (cell->metric_samples[METRIC_BLOCKED] &&
		    cell->key.account->busy_s < NOTABLE * profile->summary.duration_s)
			seconds += cell_seconds(cell, METRIC_BLOCKED);
	return seconds;
}

static void say_no_wait(struct headline *headline, const struct profile *profile)
{
	const struct profile_summary *summary = profile_summary(profile);
	const struct profile_options *options = profile_options(profile);
	const char *which =
		options->thread_count || options->lock_count ? " that matches the filters" : "";
	// The filters say nothing of the other threads' idleness.
	double idle_s = *which ? summary->total_s[METRIC_IDLENESS] : summary->idle_s;
	headline->kind = idle_s > headline->notable_s ? HEADLINE_IDLE : HEADLINE_CLEAR;
	if (headline->kind == HEADLINE_CLEAR)
		say(headline, "No contention: no sample%s shows a wait for a lock.", which);
	else
		say(headline,
		    "No sample%s shows a wait for a lock, but threads sat idle for %.*f s, against "
		    "%.*f s of work.",
		    which, SECONDS(idle_s), SECONDS(summary->total_s[METRIC_WORK]));
}

struct headline profile_headline(const struct profile *profile)
{
	const double *total_s = profile_summary(profile)->total_s;
	struct headline headline = {.notable_s = NOTABLE *
						 (total_s[METRIC_WORK] + total_s[METRIC_WAIT])};
	struct profile_table sites;
	const unsigned keys =
		BY_BLOCKAGE | 1 << KEY_LOCK_CLASS | 1 << KEY_SECTION | 1 << KEY_REGION;
	profile_group_metric(profile, keys, METRIC_BLOCKED, &sites);
	const struct profile_row *most = NULL;
	vec_each (row, &sites.rows) {
		headline.blocked_s[row->blockage] += row->metrics[METRIC_BLOCKED].seconds;
		most = most ?: row->blockage == BLOCKED_HELD_UP ? row : NULL;
	}
	double wait_s = total_s[METRIC_WAIT], held_up_s = headline.blocked_s[BLOCKED_HELD_UP],
	       unclassified_s = headline.blocked_s[BLOCKED_UNCLASSIFIED];
	size_t locks = count_contended(profile);
	bool is_held_up = most && held_up_s > headline.notable_s;
	headline.kind = is_held_up && held_up_s > wait_s ? HEADLINE_BLOCKED
			: locks				 ? HEADLINE_CONTENTION
			: unclassified_s > 0		 ? HEADLINE_UNCLASSIFIED
							 : HEADLINE_CANNOT_TELL;
	if (headline.kind != HEADLINE_BLOCKED)
		say_contention(&headline, wait_s, locks);
	if (is_held_up)
		say_held_up(&headline, most);
	if (headline.kind == HEADLINE_BLOCKED)
		say_contention(&headline, wait_s, locks);
	if (unclassified_s > headline.notable_s || headline.kind == HEADLINE_UNCLASSIFIED)
		say(&headline, "Threads spent %.*f s in waits that may or may not be for locks.",
		    SECONDS(unclassified_s));
	// Beside real contention, a pool that sleeps throughout makes no code a serial section.
	bool is_contended =
		headline.kind == HEADLINE_CONTENTION && wait_s > total_s[METRIC_WORK] / 4;
	double dormant_s = is_contended ? dormant_seconds(profile) : 0;
	headline.has_serial_sections = total_s[METRIC_IDLENESS] - dormant_s > headline.notable_s;
	if (!*headline.text && profile_doubt(profile))
		say(&headline, CANNOT_TELL_WAITS, profile_doubt(profile));
	else if (!*headline.text)
		say_no_wait(&headline, profile);
	profile_table_deinit(&sites);
	return headline;
}
