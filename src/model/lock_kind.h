// What can be waited for. A new kind is one row in lock_kinds.def.
#pragma once

#include <stdbool.h>

// What waiting for it means.
enum lock_role {
	ROLE_LOCK,	 // contention: mutexes, rwlocks, file locks
	ROLE_DEPENDENCY, // normal, but particular threads must act: a join, a child, a pipe
	ROLE_EVENT,	 // idleness that anyone may end: condvars, semaphores, unknown futexes
};

enum ended_by {
	ENDED_BY_HOLDERS,
	ENDED_BY_ANY_THREAD, // of those that share its memory
	ENDED_BY_ANYTHING,   // a signal handler or the kernel too
};

struct lock_kind {
	const char *name;
	enum lock_role role;
	enum ended_by ended_by;
	bool records_owner;	 // as a rule: one library's mutex may not
	bool anyone_may_release; // the thread that unlocks need not be the one that locked
	bool signal_ends_wait;	 // a caught signal makes the waiting call return
	bool waiter_rechecks;	 // a waiter wakes about once a second, to look at it again
	bool guards_initialiser;
	bool is_barrier;
	bool is_unknown;       // it may be a lock, or idleness
	bool gives_result;     // so nobody waits on it for want of work
	bool stalls;	       // though it is no lock, a long wait for it is a stall
	bool settles_late;     // a wait may yet end by what is under way in the kernel
	bool moves_data;       // a profile counts the wait as work
	bool name_says_kind;   // "FILE stdin", "time zone lock"
	const char *detail;    // that every lock of this kind has, or NULL
	const char *other_end; // what its holder does with a pipe or the like; otherwise NULL
	const char *advice;    // what the user can do about a long wait, or NULL
};

#define LOCK_KIND(id, ...) extern const struct lock_kind kind_##id;
#include "model/lock_kinds.def"

enum lock_role lock_kind_usual_role(const char *name); // ROLE_LOCK for a name that we do not know

// The kind that a file means by these. One that we do not know is described in *spare, which
// borrows name.
const struct lock_kind *lock_kind_stored(const char *name, enum lock_role role, const char *detail,
					 struct lock_kind *spare);
