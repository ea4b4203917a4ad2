#pragma once

#include <stdint.h>

enum { MAX_INLINE_DEPTH = 64 }; // frames at one address

struct elf_symbol {
	// As linked: mangled, without a version. Of several aliases, the one a programmer would
	// write: pthread_mutex_lock rather than __pthread_mutex_lock.
	const char *name;
	uint64_t address, size;
};
