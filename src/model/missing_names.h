// The warnings about modules without names. Files keep one for each; people first see one line.
#pragma once

#include "model/snapshot.h"

// Such a warning goes on with "PATH is stripped" or "cannot use PATH (why)".
#define MISSING_NAMES "names are missing: "
#define NAMES_STRIPPED " is stripped"
#define NAMES_UNUSABLE "cannot use "

bool is_about_missing_names(const char *warning);

// "names are missing for nginx, libssl.so.3 and 4 more", or NULL if none are. The caller frees it.
char *missing_names_line(const struct snapshot *snapshot, size_t most_modules);
