// Opening files as somebody else, so that root does not lend its power to a path it was handed.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vec.h"

struct rights {
	uid_t user;
	gid_t group;
	VEC(gid_t) groups;
	uint32_t capabilities; // the first 32, which have all that concern files
	int root_fd;
};

// Those of the process, if it still maps that file. Otherwise, and for a pid of 0, root gets those
// of nobody, and any other user keeps their own.
struct rights rights_of(pid_t pid, const char *mapped_path);
void rights_deinit(struct rights *rights);

// As open_regular_in_root(). It fails if the rights cannot be taken on.
int rights_open(const struct rights *rights, const char *path);
