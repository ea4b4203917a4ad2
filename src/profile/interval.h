#pragma once

#include <stddef.h>

// Half the width of a 95% interval for the sum of values, by the method of batch means. Batch i
// covers weights[i] seconds of sampling; both arrays are overwritten. NAN if there are too few.
//
// Neighbouring samples tend to see the same wait, so they are not independent. Long batches of
// them nearly are.
double interval_margin(double *values, double *weights, size_t count);
