// When to take each sample: at a given mean rate, and in step with nothing that the target does.
#pragma once

#include <stddef.h>

struct pace {
	double period_s;
	double start, due; // on clock_now()'s scale
	double last;	   // when the latest sample was taken
	double longest_gap_s;
	size_t samples;
	unsigned short random[3];
};

// Asks the scheduler to wake this thread, and those it starts, on time. Children would inherit it.
void pace_wake_promptly(void);

void pace_init(struct pace *pace, double rate_hz, double start);
// Counts a sample that was begun and ended at these times, and sets when the next is due.
void pace_advance(struct pace *pace, double begun, double ended);

double pace_rate_hz(const struct pace *pace); // achieved
// The share of the samples asked for that were not taken; 0 if the jitter could explain it.
double pace_shortfall(const struct pace *pace);
