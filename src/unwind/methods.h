// The ways to take a walk a step further.
#pragma once

#include "arch/cpus.h"
#include "unwind/frame_tables.h"
#include "unwind/walk.h"

// What the methods remember of one process, until its modules change.
struct unwinder {
	struct code *code;
	unsigned generation;
	struct cache rules, entries; // libunwind's and libdw's, by address
	struct frame_tables tables;
	uint64_t left_start, left_end; // code that is left to a runtime
};

// libunwind is built for one CPU, and on aarch64 it stops at a signed return address.
static inline bool uses_libunwind(const struct arch *arch)
{
	return arch->suits_libunwind && arch == arch_of_host();
}

// With libunwind, for as many frames as it can.
void walk_with_tables(struct unwinder *unwinder, struct walk *walk);

// With libdw, which reads any CPU's tables, .debug_frame, and programs with no search table.
bool step_with_entry(struct unwinder *unwinder, struct walk *walk);
// Equal for addresses whose entries agree on the caller's pc, sp and frame pointer.
uint64_t entry_fingerprint(struct unwinder *unwinder, uint64_t address);
// Whether the code at address keeps its return address at a register plus an offset.
bool entry_return_slot(struct unwinder *unwinder, uint64_t address, int *base, uint64_t *offset);

// For a CPU with a link register: these give the last frame that register, or step by it.
bool recover_link_register(struct unwinder *unwinder, struct walk *walk);
bool step_by_link_register(struct walk *walk);

// These two give the last frame its frame pointer, or its caller. False if they cannot.
bool recover_frame_pointer(struct walk *walk);
bool step_without_tables(struct walk *walk);
