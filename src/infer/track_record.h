// What earlier threads at the same place in the code turned out to hold. Under brief contention
// every look would otherwise follow the same code again, for each thread and each lock.
#pragma once

#include "process/state.h"

void track_record_add(const struct task *task, uint64_t lock, bool holds, uint64_t steps);

// Whether threads there have been cleared of this lock time and again, and none has lately been
// seen to hold any. That is no proof, so it is false in a few passes, chosen by their time.
bool track_record_clears(const struct task *task, uint64_t lock, double pass_time);
