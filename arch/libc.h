// How the C libraries lay out their objects on each CPU. Offsets and sizes are in bytes.
#pragma once

#include <stdint.h>

struct libc_layout {
	uint16_t elf_machine;

	// glibc. Its objects are aligned as pointers are.
	struct {
		uint8_t size, users, kind, spins;
		uint8_t list, list_links; // of a robust mutex; one link shares its place with spins
	} mutex;
	struct {
		uint8_t size, writer, shared, flags;
		uint8_t flag_size; // of shared and flags
	} rwlock;
	struct {
		uint8_t size, shared, waiters;
		uint8_t asleep; // the value on which waiters sleep
	} semaphore;
	uint8_t barrier_size;
	struct {
		uint8_t descriptor, lock;
	} file;
	struct {
		uint16_t alignment, usual_id;
		// Where the record has its robust list's offset to a mutex's word. That marks a
		// record which does not start with pointers to itself.
		uint16_t robust_offset;
		uint64_t lowest, highest; // where mmap puts stacks
	} thread;
	struct {
		uint32_t alignment; // of a thread's heap
		uint16_t headers[2];
		uint16_t largest_cached;
	} heap;

	// musl's __set_thread_area is in every program, and is assembly, so no compiler or option
	// changes it.
	uint8_t musl_code[16], musl_code_size;
	uint8_t musl_thread_state[2]; // now, and before 1.2.2
};

const struct libc_layout *libc_layout_of(unsigned elf_machine); // of a supported CPU
