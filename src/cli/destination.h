// Where a path to be written leads, through no link that another user could have planted.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

struct destination {
	int directory; // held open, so that the path cannot be redirected once it is checked
	char name[NAME_MAX + 1];
	struct stat status; // of what is there now; st_mode is 0 for nothing
	bool is_descriptor; // as /dev/fd/3 is
};

#define AUTO_DESTINATION(name) \
	CLEANUP(destination_close) struct destination name = {.directory = -1}

// Call destination_close() whatever the result.
struct error *destination_find(const char *path, struct destination *ret);
void destination_close(struct destination *destination);
// Opens what was found. Returns -1 and sets errno on failure: ESTALE if it has been replaced.
int destination_open(const struct destination *destination, int flags);
bool destination_is(const struct destination *destination, const struct stat *status);

// Says why name cannot be written, from an errno value.
struct error *output_error(const char *name, int code);
