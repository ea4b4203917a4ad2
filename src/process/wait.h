// What a thread waits for, as recognised from its stack and its system call.
#pragma once

#include "capture/sample.h"
#include "os/host.h"

struct wait {
	const struct lock_family *family; // NULL when the thread waits for nothing that we know
	const struct lock_kind *kind;	  // NULL likewise
	uint64_t address;		  // of the whole object; 0 when it is not in memory
	uint32_t size;
	// Names an object that has no address, or more than one; 0 to go by address.
	uint64_t key;
	const char *name;   // interned; NULL to name it from symbols
	const char *detail; // a literal that says which library's it is, or NULL
	const char *advice; // a literal: what the user can do if it lasts; or NULL

	enum lock_mode mode;
	bool timed, spinning;
	// It wakes and waits again by itself, so running is no sign of progress.
	bool polling;
	// Its reading's progress moves whenever another thread takes it, without fail.
	bool counts_handovers;
	// Memory alone could not tell what this is, and a later pass may.
	bool provisional;
	// Its code, which may show this to be a wait for a lock, has not been followed yet.
	bool was_put_off;
	// It would be better known with the registers that only a stop gives.
	bool wants_registers;
	// Its way out of the wait is in its own code, from the innermost frame on.
	bool resumes_in_place;
	// It will release the lock as soon as it has it, as one does at a turnstile.
	bool passes_through;
	// Frames at the top of the trace that belong to the lock's implementation.
	unsigned inner_frames;

	// For the family's own use.
	const struct runtime *explained_by;
	int layout;
	uint64_t partner;
	uint64_t runtime; // where the OpenMP runtime that it waits in is loaded
	struct {
		pid_t tid;
		int fd;
		struct open_file open;
		int64_t first, last; // the bytes asked for
		bool polled;	     // its call is not a wait for this file alone
	} file;
};

// It naps between tries for something that the kernel keeps, such as a file lock.
static inline bool wait_retries_call(const struct wait *wait)
{
	return wait->polling && !wait->spinning && !wait->address;
}

static inline size_t wait_image_size(const struct wait *wait)
{
	return wait->size < MAX_LOCK_IMAGE ? wait->size : MAX_LOCK_IMAGE;
}
