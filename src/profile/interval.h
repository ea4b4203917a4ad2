#pragma once

#include <stddef.h>

struct margins {
	double below, above;
};

// How far a 95% interval reaches from the sum of values, by the method of batch means. Batch i
// covers weights[i] seconds of sampling; values is overwritten. NAN if there are too few.
//
// Neighbouring samples tend to see the same wait, so they are not independent. Long batches of
// them nearly are.
struct margins interval_margins(double *values, const double *weights, size_t count);
