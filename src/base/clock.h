#pragma once

#include <time.h>

double clock_now(void);	 // monotonic seconds
double clock_wall(void); // seconds since the epoch
double clock_cpu(void);	 // seconds that this process has run
struct timespec clock_timespec(double seconds);
void clock_sleep_until(double deadline); // on clock_now()'s scale; signals do not shorten it
