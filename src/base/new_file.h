// The one way to write a file: a new one, which only its owner can read, renamed into place.
// Each function returns an errno value, or 0.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

struct new_file {
	FILE *out;     // NULL unless it is open
	int directory; // stays the caller's
	char name[NAME_MAX + 1];
	bool keep; // set by new_file_rename()
};

int new_file_open(int directory, struct new_file *ret); // under a temporary name
// With no name, where the file system allows it, so that SIGKILL leaves nothing behind.
int new_file_open_unnamed(int directory, struct new_file *ret);
int new_file_sync(struct new_file *file); // also reports any earlier failed write
// Fails with EEXIST if the name is taken, unless replace is set. Never follows a link.
int new_file_rename(struct new_file *file, const char *name, bool replace);
void new_file_close(struct new_file *file); // removes it, unless keep is set
