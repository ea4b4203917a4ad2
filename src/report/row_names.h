// What a profile's rows are called for people, in text and in HTML alike.
#pragma once

#include "profile/profile.h"

// For KEY_LOCK_CLASS: the class, or its only lock if that says more. NULL without a lock.
const char *row_lock_name(const struct profile_row *row);
// The call that the row's place is mostly in, since time in a sleep or a write counts as work; or
// NULL.
const char *row_callee(const struct profile_row *row);
// What to say after a lock's wait if nobody held it for much of that, for the caller to free; or
// NULL.
char *row_unheld_note(const struct profile_row *row);
