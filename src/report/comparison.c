#include "report/comparison.h"

#include <string.h>

#include "report/profile_report.h"

const char *change_name(enum change change)
{
	static const char *const names[] = {"unknown", "within-error", "less", "more"};
	return names[change];
}

double comparison_scale(const struct profile *now, const struct baseline *base)
{
	return profile_summary(now)->duration_s / profile_summary(base->profile)->duration_s;
}

// Threads of one name wait at the same times, so their margins add up whole.
static void add_times(struct profile_row *sum, const struct profile_row *row, double scale)
{
	for (int metric = 0; metric < METRIC_COUNT; metric++) {
		struct estimate *to = &sum->metrics[metric];
		const struct estimate *from = &row->metrics[metric];
		to->seconds += scale * from->seconds;
		to->low_s += scale * from->low_s;
		to->high_s += scale * from->high_s;
		to->samples += from->samples;
	}
	sum->samples += row->samples;
	sum->waits += row->waits;
	sum->unheld_s += scale * row->unheld_s;
}

static struct profile_row without_times(struct profile_row row)
{
	memset(row.metrics, 0, sizeof(row.metrics));
	row.samples = row.waits = 0;
	row.unheld_s = 0;
	return row;
}

// The row of that name, which is added if there is none.
static struct compared_row *row_for(struct comparison *comparison, struct keyed **index,
				    const char *const *names, const struct profile_row *row)
{
	VEC(char) key = {0};
	for (int k = 0; k < KEY_COUNT; k++) {
		for (const char *at = names[k] ?: ""; *at; at++)
			vec_push(&key, *at);
		vec_push(&key, '\0');
	}
	const struct keyed *entry = keyed_obtain(index, &comparison->arena, key.at, key.count);
	vec_free(&key);
	if (entry->is_new) {
		vec_push(&comparison->rows, (struct compared_row){.now = without_times(*row),
								  .base = without_times(*row)});
		memcpy(vec_last(&comparison->rows)->names, names, KEY_COUNT * sizeof(*names));
	}
	return &comparison->rows.at[entry->number - 1];
}

static void add_now(struct comparison *comparison, struct keyed **index)
{
	vec_each (row, &comparison->now.rows) {
		const char *names[KEY_COUNT];
		for (enum group_key key = 0; key < KEY_COUNT; key++)
			names[key] = row_key(row, key);
		struct compared_row *compared = row_for(comparison, index, names, row);
		if (compared->now.tid != row->tid)
			compared->now.tid = 0;
		if (compared->now.pid != row->pid)
			compared->now.pid = 0;
		compared->in_now = true;
		add_times(&compared->now, row, 1);
	}
}

static void add_base(struct comparison *comparison, struct keyed **index,
		     struct keyed *const *counterparts, double scale)
{
	vec_each (row, &comparison->base.rows) {
		const char *names[KEY_COUNT];
		for (enum group_key key = 0; key < KEY_COUNT; key++) {
			const char *old = row_key(row, key);
			names[key] =
				old ? keyed_item(counterparts[key], old, strlen(old)) ?: old : NULL;
		}
		struct compared_row *compared = row_for(comparison, index, names, row);
		for (enum group_key key = 0; key < KEY_COUNT; key++)
			if (names[key] && strcmp(names[key], row_key(row, key)) != 0)
				compared->base_names[key] = row_key(row, key);
		if (!compared->in_base)
			compared->base = without_times(*row);
		if (!compared->in_now) {
			compared->now.tid = compared->now.pid = compared->now.lock_pid = 0;
			compared->now.instances = 0;
			compared->now.hottest_share = NAN;
			for (enum group_key key = 0; key < KEY_COUNT; key++)
				*row_key_field(&compared->now, key) = names[key];
		}
		compared->in_base = true;
		add_times(&compared->base, row, scale);
	}
}

// What was never seen may yet take the time of three samples, at 95%.
static double unseen_s(const struct profile *profile)
{
	const struct profile_summary *summary = profile_summary(profile);
	return 3 * summary->duration_s * (double)summary->sources / (double)summary->samples;
}

// The runs are independent, so their margins add as the sides of a right angle do.
static struct difference subtract(struct estimate now, struct estimate base, double now_unseen_s,
				  double base_unseen_s)
{
	double now_above = fmax(now.high_s - now.seconds, now_unseen_s),
	       base_above = fmax(base.high_s - base.seconds, base_unseen_s);
	double seconds = now.seconds - base.seconds;
	struct difference difference = {
		seconds, seconds - hypot(now.seconds - now.low_s, base_above),
		seconds + hypot(now_above, base.seconds - base.low_s), CHANGE_UNKNOWN};
	if (isnan(difference.low_s) || isnan(difference.high_s))
		difference.low_s = difference.high_s = NAN;
	else
		difference.change = difference.high_s < 0  ? CHANGE_LESS
				    : difference.low_s > 0 ? CHANGE_MORE
							   : CHANGE_WITHIN_ERROR;
	return difference;
}

static int compare_rows(const void *left, const void *right, void *argument)
{
	const struct compared_row *a = left, *b = right;
	enum metric sort = *(const enum metric *)argument;
	int order = COMPARE(fabs(b->differences[sort].seconds), fabs(a->differences[sort].seconds))
			    ?: COMPARE(b->now.metrics[sort].seconds, a->now.metrics[sort].seconds);
	for (int metric = 0; !order && metric < METRIC_COUNT; metric++)
		order = COMPARE(fabs(b->differences[metric].seconds),
				fabs(a->differences[metric].seconds));
	for (int key = 0; !order && key < KEY_COUNT; key++)
		order = strcmp(a->names[key] ?: "", b->names[key] ?: "");
	return order;
}

void compare_profiles(const struct profile *now, const struct baseline *base, unsigned keys,
		      enum metric sort, struct comparison *ret)
{
	*ret = (struct comparison){0};
	profile_group(now, keys, sort, &ret->now);
	profile_group(base->profile, keys, sort, &ret->base);
	struct keyed *index = NULL, *counterparts[KEY_COUNT] = {0};
	for (enum group_key key = 0; key < KEY_COUNT; key++)
		if (keys >> key & 1 && key != KEY_THREAD && key != KEY_PROCESS && key != KEY_MODULE)
			counterparts[key] = find_counterparts(now, base, key, &ret->arena);
	if (!keys)
		row_for(ret, &index, (const char *[KEY_COUNT]){0}, &(struct profile_row){0});
	double scale = comparison_scale(now, base);
	add_now(ret, &index);
	add_base(ret, &index, counterparts, scale);
	HASH_CLEAR(hh, index);
	for (int key = 0; key < KEY_COUNT; key++)
		HASH_CLEAR(hh, counterparts[key]);

	bool now_in_doubt = profile_doubt(now), base_in_doubt = profile_doubt(base->profile);
	vec_each (row, &ret->rows) {
		for (int metric = 0; metric < METRIC_COUNT; metric++) {
			row->differences[metric] =
				subtract(row->now.metrics[metric], row->base.metrics[metric],
					 unseen_s(now), scale * unseen_s(base->profile));
			// More wait in the base than was seen would only add to a gain.
			bool stands = metric == METRIC_WAIT &&
				      row->differences[metric].change == CHANGE_LESS;
			if (now_in_doubt || (base_in_doubt && !stands))
				row->differences[metric].change = CHANGE_UNKNOWN;
		}
	}
	if (ret->rows.count)
		qsort_r(ret->rows.at, ret->rows.count, sizeof(*ret->rows.at), compare_rows, &sort);
}

void comparison_deinit(struct comparison *comparison)
{
	vec_free(&comparison->rows);
	profile_table_deinit(&comparison->now);
	profile_table_deinit(&comparison->base);
	arena_deinit(&comparison->arena);
}
