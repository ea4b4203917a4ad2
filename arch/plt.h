// The stubs through which a module calls the functions that it imports.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A section of stubs.
struct plt {
	unsigned elf_machine;
	uint64_t address, entry_size;
	const char *code;
	size_t size;
};

struct plt_stub {
	uint64_t start, size; // within its section
	uint64_t slot;	      // the address of the pointer that it jumps through
};

// The stub that covers that offset. Those of 32-bit x86 are not known.
bool plt_stub_at(const struct plt *plt, uint64_t offset, struct plt_stub *ret);
