#include "profile/interval.h"

#include <math.h>

enum { FEWEST_BATCHES = 4, FEWEST_AFTER_MERGING = 8 };
static const double STRONG_CORRELATION = 0.8;

// Student's t at 97.5%, by its expansion around the normal value. Within 1% from 3 degrees up.
static double t_quantile(double degrees)
{
	return 1.96 + 2.372 / degrees + 2.823 / pow(degrees, 2) + 2.556 / pow(degrees, 3) +
	       1.59 / pow(degrees, 4);
}

// Of each value with the next. They sum to zero, which biases it by -1/count.
static double lag_correlation(const double *residuals, size_t count, double *squares)
{
	double products = 0;
	*squares = 0;
	for (size_t i = 0; i < count; i++) {
		*squares += residuals[i] * residuals[i];
		products += i ? residuals[i] * residuals[i - 1] : 0;
	}
	return *squares > 0 ? products / *squares + 1 / (double)count : 0;
}

static double skewness(const double *residuals, size_t count, double squares)
{
	double cubes = 0;
	for (size_t i = 0; i < count; i++)
		cubes += pow(residuals[i], 3);
	return squares > 0 ? cubes / (double)count / pow(squares / (double)count, 1.5) : 0;
}

struct margins interval_margins(double *values, const double *weights, size_t count)
{
	double total = 0, duration = 0, squares;
	size_t used = 0;
	for (size_t i = 0; i < count; i++) {
		total += values[i];
		duration += weights[i];
	}
	for (size_t i = 0; i < count; i++)
		if (weights[i] > 0)
			values[used++] = values[i] - total * weights[i] / duration;
	if (used < FEWEST_BATCHES)
		return (struct margins){NAN, NAN};

	// Merge neighbours while they are more alike, or unalike, than chance would make them.
	double correlation = lag_correlation(values, used, &squares);
	while (fabs(correlation) > 1 / sqrt((double)used) && used / 2 >= FEWEST_AFTER_MERGING) {
		for (size_t i = 0; i < used / 2; i++)
			values[i] = values[2 * i] + values[2 * i + 1];
		if (used % 2)
			values[used / 2 - 1] += values[used - 1];
		used /= 2;
		correlation = lag_correlation(values, used, &squares);
	}
	// What correlation remains still widens the interval.
	double rest = fmin(fmax(correlation, 0), STRONG_CORRELATION);
	double degrees = (double)used - 1, t = t_quantile(degrees);
	double error = sqrt(squares * (double)used / degrees * (1 + rest) / (1 - rest));
	// A run that saw too few bursts also underrates their spread, so the side of the long tail
	// gets the first Cornish-Fisher term.
	double lean = skewness(values, used, squares) * (2 * t * t + 1) / (6 * sqrt((double)used));
	return (struct margins){error * (t + fmax(-lean, 0)), error * (t + fmax(lean, 0))};
}
