#pragma once

#include <stdint.h>

struct elf_symbol {
	// As linked: mangled, without a version. Of several aliases, the one a programmer would
	// write: pthread_mutex_lock rather than __pthread_mutex_lock.
	const char *name;
	uint64_t address, size;
};
