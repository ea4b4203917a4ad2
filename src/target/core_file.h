// What an ELF core file says of its process, as the kernel or gdb's gcore writes it.
#pragma once

#include "target/target.h"

struct core_region {
	struct mapping mapping;
	uint64_t offset, dumped; // where its first bytes are in the core, and how many
	bool listed;		 // as a segment, so its permissions are known
	// For a core that is a target.
	size_t first; // the index of the first region of the same file
	int fd;	      // in that first region: the file, once it is trusted; or -1
};

struct core_thread {
	pid_t tid;
	struct stopped_state state;
};

struct core_file {
	int fd;
	const char *path;
	const struct arch *arch;
	uint64_t size, full_size; // the second is larger when it was cut short
	double written_at;
	bool lists_every_mapping; // gcore says nothing of the anonymous memory that it leaves out
	bool lists_every_thread;
	bool in_thread; // the notes being read are about the last of threads

	pid_t pid, parent;
	char name[17];
	uint64_t entry, vdso, initial_stack;
	VEC(struct core_region) segments; // by address
	VEC(struct mapping) mapped;	  // by address
	VEC(struct core_thread) threads;  // by tid; never empty
	struct arena paths;
};

// Compressed or not. if_in_doubt is the answer for a file too damaged to show what it holds.
bool holds_core(int fd, bool if_in_doubt);
bool looks_like_core(const char *path, bool if_in_doubt);
struct error *core_is_for_dump(const char *path); // for a command that reads no core

// Call core_file_deinit() whatever the result. path must outlive the file.
struct error *core_file_open(const char *path, struct core_file *ret);
void core_file_deinit(struct core_file *file);
