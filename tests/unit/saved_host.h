// A host that is a table of paths and texts, for tests that need no process.
#pragma once

#include "os/fd_index.h"

// A file of /proc. Directories follow from the paths. A link's text is its target.
struct saved_file {
	const char *path, *text;
	struct open_file open; // what a link leads to
	int error;	       // if reading it, or anything below it, fails
	// Links that are one open file share this number, as kcmp tells; 0 when it cannot.
	int description;
};

struct saved_host {
	struct host host;
	VEC(struct saved_file) files;
	struct arena texts;
	struct {
		pid_t tid;
		uint64_t head;
	} robust_lists[4];
};

void saved_host_init(struct saved_host *saved); // and begins a pass
void saved_host_deinit(struct saved_host *saved);

// Adds a file or replaces its text. The result lasts until the next is added.
struct saved_file *saved_host_put(struct saved_host *saved, const char *text,
				  const char *path_format, ...) PRINTF_LIKE(3, 4);

// A sleeping process of one thread. more_status, such as "SigCgt:\t2000\n", overrides its fields.
void saved_host_add_process(struct saved_host *saved, pid_t pid, pid_t parent,
			    const char *more_status);
// One end of a pipe; flags as for open().
void saved_host_add_pipe(struct saved_host *saved, pid_t pid, int fd, uint64_t inode, int flags);
// A descriptor of a regular file. locks is its "lock:" lines in fdinfo.
struct saved_file *saved_host_add_file(struct saved_host *saved, pid_t pid, int fd, uint64_t inode,
				       const char *locks);
