// The snapshot's file format, which docs/formats.md describes.
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "model/snapshot.h"

#define SNAPSHOT_FORMAT "lockwatch-snapshot"
enum { SNAPSHOT_VERSION = 1 };

// The locks need their ids. The caller checks the stream for write errors.
void snapshot_write_json(FILE *out, const struct snapshot *snapshot);

// Reads fd to its end. Errors call the file name. Not thread-safe.
struct error *snapshot_read_json(int fd, const char *name, struct snapshot **ret);
