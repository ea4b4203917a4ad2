// Addresses to functions, lines and variable names, for one process.
//
// Files are opened when first needed and answers are cached, so a repeated question costs a hash
// look-up. Every call notices a change of target->generation by itself. Returned strings are
// interned. Processes share their binaries, so only one thread at a time may use any of these.
#pragma once

#include "binary/symbol.h"
#include "model/snapshot.h"
#include "target/target.h"

struct symbol_options {
	// Searched for separate debug files before the default directories. The environment's
	// LOCKWATCH_DEBUG_PATH (colon-separated, perhaps empty) replaces the defaults.
	const char *const *debug_dirs;
	size_t debug_dir_count;
	bool saved; // the process ran at another time, and perhaps elsewhere
};

struct symbols *symbols_create(struct target *target, const struct symbol_options *options);
void symbols_destroy(struct symbols *symbols); // accepts NULL

// What is known of the module at address, for those that ask it more; or NULL.
struct module_names *symbols_names_at(struct symbols *symbols, uint64_t address);

// Puts to use the files that debuginfod has sent since the last call. True if names may have
// changed; target->generation then has too. Call it between passes.
bool symbols_take_arrivals(struct symbols *symbols);

// The function or the object that covers address; never one that is merely near.
// These use symbol tables alone, and load no DWARF.
bool symbols_function(struct symbols *symbols, uint64_t address, struct elf_symbol *ret);
bool symbols_object(struct symbols *symbols, uint64_t address, struct elf_symbol *ret);

// A symbol defined in module under any of its aliases, local ones included; with a NULL module,
// in any module, the program first. A thread-local symbol's address is its offset in the block.
bool symbols_find(struct symbols *symbols, const struct module *module, const char *name,
		  struct elf_symbol *ret);

// The symbol that a GOT slot is relocated to, whether or not it is bound yet; or NULL.
const char *symbols_import(struct symbols *symbols, uint64_t slot);
bool symbols_is_imported(struct symbols *symbols, const struct module *module, const char *name);

// Describes pc as frames, innermost first: any inlined ones, then the function itself. Returns
// their number, at least 1. The array lasts until the next call. A return address is looked up
// one byte earlier, inside its call.
size_t symbols_frames(struct symbols *symbols, uint64_t pc, bool is_return_address,
		      const struct frame **ret);

// Names the static variable of size bytes at address as source code would: "accounts[3].lock"
// with DWARF, "accounts+0xc8" from symbols alone, or NULL. It stops at a known lock type, such as
// std::mutex or pthread_mutex_t, even if address is further inside. Where there is none, it stops
// at the outermost member with exactly that address and size.
const char *symbols_variable(struct symbols *symbols, uint64_t address, uint64_t size);

// The module there is part of an interpreter whose own frames are hidden, so it needs no names.
void symbols_fold(struct symbols *symbols, uint64_t address);

// Adds one warning for each module that was asked for names and had none, saying why, where we
// looked and what to do.
void symbols_explain(struct symbols *symbols, struct snapshot *snapshot);
