// What the samples could not see, and whether that is enough to withhold an all-clear.
#include <stdio.h>

#include "profile/cells.h"

static const double COMMON = 0.1;

static void note_unseen(struct unseen_samples *samples, const struct unseen *unseen,
			const char *joint, bool is_passing)
{
	size_t count = ++*(is_passing ? &samples->passing : &samples->count);
	// The text of every sample would take longer than adding it up.
	if (__builtin_popcountll(count) == 1)
		snprintf(is_passing ? samples->passing_text : samples->text, sizeof(samples->text),
			 "%.700s%s%.300s", unseen->what, joint, unseen->next);
}

// Whether it may be only that threads of its process are ready to run, and yet to be sampled.
static bool is_for_want_of_cpu(const struct sample *sample, const struct unseen *unseen)
{
	const struct snapshot *snapshot = sample->snapshot;
	struct profile *profile = sample->profile;
	bool lacks_stack = false, has_other_cause = unseen->sort != UNSEEN_WAIT;
	vec_each (other, &snapshot->unseen)
		has_other_cause |=
			other != unseen && other->sort == UNSEEN_WAIT && other->pid == unseen->pid;
	for (size_t i = 0; i < snapshot->actors.count && !has_other_cause; i++) {
		const struct actor *actor = snapshot->actors.at[i];
		if (actor->pid != unseen->pid || !actor->thread || actor->stack->count ||
		    actor->state != THREAD_RUNNING)
			continue;
		struct account *account = profile_account(profile, snapshot, actor);
		account->stackless_s += sample->weight_s;
		profile->stackless_s += sample->weight_s;
		profile->most_stackless_s = fmax(profile->most_stackless_s, account->stackless_s);
		lacks_stack = true;
	}
	return lacks_stack;
}

void doubts_add(const struct sample *sample)
{
	const struct snapshot *snapshot = sample->snapshot;
	struct profile_summary *summary = &sample->profile->summary;
	const struct unseen *passing = NULL, *lasting = NULL, *hiding = NULL;
	vec_each (unseen, &snapshot->unseen) {
		if (is_for_want_of_cpu(sample, unseen)) {
			passing = unseen;
			continue;
		}
		lasting = lasting ?: unseen;
		hiding = hiding ?: unseen_hides_waits(unseen) ? unseen : NULL;
	}
	if ((lasting || passing) && !snapshot->findings.count)
		note_unseen(&summary->undecided, lasting ?: passing, ". Next: ", !lasting);
	if (hiding || passing)
		note_unseen(&summary->blind, hiding ?: passing, "; ", !hiding);
}

// With more threads than CPUs, most samples find one that has just woken and has no stack yet. That
// hides little, unless it is often the same thread or many of them.
// Returns the commoner cause, or NULL if they are rare.
static const char *common_cause(const struct profile *profile, const struct unseen_samples *samples)
{
	bool passing_counts = profile->most_stackless_s >= COMMON * profile->summary.duration_s ||
			      profile->stackless_s >= COMMON * profile->busy_s;
	size_t passing = passing_counts ? samples->passing : 0, count = samples->count + passing;
	if (!count || 10 * count < profile->summary.samples)
		return NULL;
	return passing > samples->count ? samples->passing_text : samples->text;
}

const char *profile_doubt(const struct profile *profile)
{
	const struct profile_summary *summary = &profile->summary;
	const char *cause = common_cause(profile, &summary->blind);
	if (cause)
		return cause;
	if (summary->samples >= ENOUGH_SAMPLES || summary->total_s[METRIC_WAIT] > 0 ||
	    summary->total_s[METRIC_BLAME] > 0)
		return NULL;
	return "there are too few samples; record for longer";
}

enum verdict profile_verdict(const struct profile *profile)
{
	const struct profile_summary *summary = &profile->summary;
	vec_each (finding, &summary->findings)
		if (finding->kind->is_hang)
			return VERDICT_HANG;
	return summary->findings.count ? VERDICT_STALL
	       : common_cause(profile, &summary->undecided) || profile_doubt(profile)
		       ? VERDICT_UNDECIDED
		       : VERDICT_CLEAR;
}

const char *profile_undecided(const struct profile *profile)
{
	const struct profile_summary *summary = &profile->summary;
	return summary->findings.count ? NULL : common_cause(profile, &summary->undecided);
}
