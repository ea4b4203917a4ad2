// The bytes, mappings and files of one process, behind an interface that a core file can share.
#pragma once

#include <sys/uio.h>

#include "arch/arch.h"
#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"

struct mapping {
	uint64_t start, end, offset;
	uint64_t device, inode;
	const char *path; // "" when anonymous; without " (deleted)"
	bool readable, writable, executable, shared, deleted;
};

// A loaded ELF file, or the vDSO. Strings are interned.
struct module {
	const char *name, *path;
	const char *build_id;  // in hex, from memory; NULL when there is none
	uint64_t start, end;   // every segment, bss included
	uint64_t bias;	       // run-time address minus ELF address
	uint64_t eh_frame_hdr; // 0 when there is none
	uint64_t dynamic;      // 0 in a static program
	struct mapping first;  // the mapping that holds its ELF header
	bool main;	       // the program itself
};

struct target;

struct target_ops {
	// May be NULL. Fills the buffers in order, from the remote ranges; returns the bytes read.
	size_t (*read_many)(struct target *target, const struct iovec *local,
			    const struct iovec *remote, size_t count);
	size_t (*read)(struct target *target, uint64_t address, void *buffer, size_t size);
	struct error *(*read_mappings)(struct target *target);
	int (*open_module)(struct target *target, const struct module *module);
	int (*open_path)(struct target *target, const char *path);
	void (*destroy)(struct target *target);
	// For a core: whether unreadable memory may yet have been there. NULL for a process.
	bool (*omits)(struct target *target, uint64_t address);
	// For a process: opens the file that says which pages are in RAM. NULL for a core.
	int (*open_pagemap)(struct target *target);
};

struct target {
	const struct target_ops *ops;
	pid_t pid;
	pid_t parent;
	char name[64];
	bool foreign_ids;   // its threads know themselves by other ids than we do
	bool lacks_threads; // a damaged core may not list them all
	// These three are known of a running process only.
	pid_t inner_pid; // as it knows itself
	uid_t owner;
	double started_at; // seconds since the epoch
	// And these only if they were asked for; they lie in invocation.
	VEC(const char *) argv;
	const char *directory;
	int rank, ranks;
	struct arena invocation;
	const struct arch *arch;
	uint64_t entry;		      // the program's entry point
	VEC(struct mapping) mappings; // by address; pointers last until the next refresh
	VEC(struct module) modules;   // by address; pointers last until generation changes
	unsigned generation;	      // grows whenever the set of modules changes
	uint64_t code_fingerprint;
	struct arena paths;
};

void target_destroy(struct target *target); // accepts NULL

// Reads until size or the first unreadable page, and returns the number of bytes.
size_t target_read_some(struct target *target, uint64_t address, void *buffer, size_t size);
bool target_read(struct target *target, uint64_t address, void *buffer, size_t size);
bool target_read_u32(struct target *target, uint64_t address, uint32_t *ret);
bool target_read_pointer(struct target *target, uint64_t address, uint64_t *ret);

// Reads the arguments of a system call that takes them from memory.
void target_settle_call(struct target *target, struct syscall_state *call);
// The same for a thread in a stop or a core, whose call may first have to be found in its code.
void target_settle_stop(struct target *target, struct stopped_state *state);

const struct mapping *target_mapping(const struct target *target, uint64_t address);
const struct module *target_module(const struct target *target, uint64_t address);
// The first module whose name matches patterns, as name_matches() takes them.
const struct module *target_module_named(const struct target *target, const char *patterns);

// Both return a read-only descriptor of a regular file, or -1 with errno set. Neither blocks on
// a FIFO or opens a device.
// The very file that is mapped, even if deleted or replaced, where privilege allows.
int target_open_module(struct target *target, const struct module *module);
// An absolute path as the target sees it, inside its own root.
int target_open_path(struct target *target, const char *path);
