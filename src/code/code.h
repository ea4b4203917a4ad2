// The target's machine code, read from its memory and cached. It needs no symbols, and uses them
// where there are some. Every call notices a change of target->generation by itself.
#pragma once

#include "binary/cache.h"
#include "symbols/symbols.h"
#include "target/target.h"

struct code {
	struct target *target;
	struct symbols *symbols;
	const struct arch *arch;

	unsigned generation;
	struct cache pages, insns, memos; // never shared, as a process can rewrite its own code
	const struct insn **recent;	  // of insns, by the low bits of their addresses
	size_t insn_count;

	// Instructions followed on paper: ever, and in this pass to tell what sleepers wait for.
	long steps, sleeper_steps;
};

void code_init(struct code *code, struct target *target, struct symbols *symbols);
void code_deinit(struct code *code);

bool code_is_executable(struct code *code, uint64_t address);

// Reads from a module's read-only pages through the cache; false anywhere else.
bool code_read_constant(struct code *code, uint64_t address, void *buffer, size_t size);

// INSN_UNKNOWN, with length 0, where there is no code or it cannot be decoded.
// A call to one of the compiler's helpers comes back as what the helper does.
// An exclusive load comes back as the update that it begins: see exclusive.h.
struct insn code_decode(struct code *code, uint64_t address);
// The same, but such a call stays a call.
struct insn code_decode_alone(struct code *code, uint64_t address);

// Remembers one number for each question about an address, until the modules change. A question
// is the address of any object that is the caller's own.
bool code_recall(struct code *code, const void *question, uint64_t address, uint64_t *ret);
uint64_t code_remember(struct code *code, const void *question, uint64_t address, uint64_t answer);
