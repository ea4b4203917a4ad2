// Cores as systemd-coredump keeps them: compressed with zstd, lz4 or xz.
#pragma once

#include <stdbool.h>

#include "base/error.h"

// "zstd", "lz4" or "xz", by the file's first bytes; otherwise NULL.
const char *packer_of(int fd);

// The first bytes of what the file holds, and zeros past its end. False if it cannot be unpacked.
bool packed_core_peek(int fd, void *buffer, size_t size);

// Into a sparse file that has no name. A file that is cut short yields what it holds.
struct error *packed_core_unpack(int fd, const char *path, int *ret);
