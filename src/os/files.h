// Opening files whose names the target chose. Each returns a read-only descriptor of a regular
// file, or -1 with errno set; a FIFO or a device is never opened.
#pragma once

#include <stdint.h>

int open_regular(int dir_fd, const char *path);

// Resolves path, and any symbolic link in it, as if root_fd were "/".
int open_regular_in_root(int root_fd, const char *path);

// Passes fd on if it is that inode, and otherwise closes it.
int keep_if_inode(int fd, uint64_t inode);
