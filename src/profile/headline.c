// The one thing to say first about a profile, in whatever format.
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "profile/profile.h"

// Of all work and waiting. Less is not worth a mention.
static const double NOTABLE = 0.05;

const char *const headline_names[] = {"cannot-tell",  "contention", "blocked",
				      "unclassified", "idle",	    "clear"};
const char *const blockage_names[] = {NULL, "held-up", "idle", "unclassified"};

__attribute__((format(printf, 2, 3))) static void say(struct headline *headline, const char *format,
						      ...)
{
	size_t length = strlen(headline->text);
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

static void say_held_up(struct headline *headline, const struct profile_table *sites)
{
	say(headline, "%shreads were blocked for %.*f s", *headline->text ? " T" : "T",
	    SECONDS(headline->blocked_s[BLOCKED_HELD_UP]));
	vec_each (row, &sites->rows) {
		if (row->blockage != BLOCKED_HELD_UP)
			continue;
		bool has_region = row->region && strcmp(row->region, UNKNOWN_REGION) != 0;
		say(headline, ", most of all in %s%.200s", has_region ? "the region " : "",
		    has_region ? row->region : row->section);
		break;
	}
	say(headline, ".");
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
	profile_group_metric(profile, BY_BLOCKAGE | 1 << KEY_SECTION | 1 << KEY_REGION,
			     METRIC_BLOCKED, &sites);
	vec_each (row, &sites.rows)
		headline.blocked_s[row->blockage] += row->metrics[METRIC_BLOCKED].seconds;
	double held_up_s = headline.blocked_s[BLOCKED_HELD_UP],
	       unclassified_s = headline.blocked_s[BLOCKED_UNCLASSIFIED];
	size_t locks = count_contended(profile);
	if (locks) {
		headline.kind = HEADLINE_CONTENTION;
		say(&headline, "Threads waited %.*f s in all, for %zu lock%s.",
		    SECONDS(total_s[METRIC_WAIT]), locks, plural(locks));
	}
	if (held_up_s > headline.notable_s) {
		if (held_up_s > total_s[METRIC_WAIT])
			headline.kind = HEADLINE_BLOCKED;
		say_held_up(&headline, &sites);
	}
	if (unclassified_s > 0) {
		if (!*headline.text)
			headline.kind = HEADLINE_UNCLASSIFIED;
		say(&headline, "%shreads spent %.*f s in waits that may or may not be for locks.",
		    *headline.text ? " T" : "T", SECONDS(unclassified_s));
	}
	if (!*headline.text && profile_doubt(profile))
		say(&headline, CANNOT_TELL_WAITS, profile_doubt(profile));
	else if (!*headline.text)
		say_no_wait(&headline, profile);
	profile_table_deinit(&sites);
	return headline;
}
