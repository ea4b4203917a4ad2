// The registers and the stack of a thread in a ptrace stop, read with libunwind-ptrace. Only the
// thread that traces it may call these.
#pragma once

#include "arch/arch.h"

enum { HELD_CACHE_WORDS = 64 };

struct held_thread {
	void *upt;
	long reads_left;
	struct {
		uint64_t address, value;
	} cache[HELD_CACHE_WORDS]; // libunwind asks for each saved register again in every frame
};

void held_thread_init(struct held_thread *thread, pid_t tid);
void held_thread_deinit(struct held_thread *thread);

// Replaces those that an unwind starts from. The library knows only our own CPU's layout.
void held_thread_registers(struct held_thread *thread, const struct arch *arch,
			   struct registers *registers);
// ptrace also reads guard pages and devices, so the caller keeps address inside a stack.
bool held_thread_read(struct held_thread *thread, uint64_t address, void *buffer, size_t size);
