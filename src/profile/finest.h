// A profile's finest rows, for a viewer that does its own grouping.
#pragma once

#include "profile/profile.h"

// Each has a lock, thread and process, one exact stack, and seconds without intervals. The caller
// frees the table, which must not outlive the profile.
void profile_finest_rows(const struct profile *profile, struct profile_table *ret);
