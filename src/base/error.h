// Errors are returned, and only the front ends print them. NULL means success.
#pragma once

#include "base/memory.h"

struct error {
	int code;      // an errno value, or 0
	char *message; // the cause and the next step, with no "lockwatch:" and no full stop
};

NEVER_NULL struct error *error_create(int code, const char *format, ...) PRINTF_LIKE(2, 3);
void error_destroy(struct error *error); // accepts NULL
// Returns the earlier of two errors, either of which may be NULL, and destroys the other.
struct error *error_first(struct error *earlier, struct error *later);
