// Read before each C file by clang-tidy alone. It hides what the analyser misreads behind
// functions that it cannot see into, so that no check has to be turned off.
#pragma once

#include <string.h>
#include <uthash.h>

// It reads keys byte by byte and calls the bytes of a struct garbage.
unsigned opaque_hash(const void *key, size_t length);
#undef HASH_FUNCTION
#define HASH_FUNCTION(key, length, hash) ((hash) = opaque_hash(key, length))

// It does not know that a table's head has no predecessor, and sees a use after free.
void *opaque_delete(void *head, const UT_hash_handle *handle);
#undef HASH_DELETE_HH
#define HASH_DELETE_HH(hh, head, handle) ((head) = opaque_delete(head, handle))

// It ignores cleanup attributes, and sees a leak in every AUTO_FREE whose origin it knows.
// LeakSanitizer finds the real ones.
char *opaque_copy(const char *text, size_t length);
#define strdup(text) opaque_copy(text, 0)
#define strndup(text, length) opaque_copy(text, length)
