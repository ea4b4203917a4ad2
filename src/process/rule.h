// How to tell, in machine code, the release of one lock from an attempt to take it.
#pragma once

#include "model/snapshot.h"

// Most locks need only their word: a write that lowers it is a release, and any other write is an
// attempt. That holds inside libraries too, whose code we follow.
struct lock_rule {
	uint64_t word; // its address, or 0 to go by calls alone
	unsigned word_size;
	// What the code will find there: the word as read, or a value that keeps an unlock on its
	// simple path.
	uint64_t value;
	enum word_style {
		WORD_FALLS_TO_ZERO,
		WORD_RISES_TO_ONE, // pthread_spinlock_t on x86
		WORD_COUNTS_UP,	   // a ticket lock's "now serving"
	} style;

	// Calls that need not be followed, as name_matches takes them; or NULL. Both must be
	// string literals. They concern this lock if that argument equals handle.
	const char *acquires, *releases;
	uint64_t handle;
	int handle_argument; // -1: every such call concerns this lock

	// The lock belongs to libc or a runtime, so frames and calls in there count too.
	bool internal;
	// Its word is guarded by a mutex, so it is taken and released by ordinary stores.
	bool is_guarded;
	// Asks of a waiter whether it will release the lock once it has it.
	bool once_taken;
};

static inline void rule_calls(struct lock_rule *rule, uint64_t handle, const char *acquires,
			      const char *releases)
{
	rule->handle = handle;
	rule->acquires = acquires;
	rule->releases = releases;
}

// What one thread's code says about one lock.
struct hold {
	bool holds;
	bool refuted;	     // it goes on to take the lock
	bool may_release;    // some path does, whatever the others do
	bool is_obscure;     // some of the code could not be followed
	bool ran_out;	     // of the steps that one thread may take
	bool lacks_register; // a stop might change a "no"
	bool lacks_address;  // and it does lock or unlock something that we cannot see
	bool subtracts;	     // its release takes amount off the word, as a reader's does
	uint64_t amount;
	size_t frame;	     // the real frame that releases it
	uint64_t release_at; // an instruction of that frame
	bool by_past;	     // the code behind it tells instead, and release_at is where it took it
	// When that code does not show it to hold the lock:
	bool never_took; // no path through any of its frames takes it
	bool gave_back;	 // and yet one has released it, for whoever did
};
