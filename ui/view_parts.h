// What several views need: who is at fault, and cells that they have in common.
#pragma once

#include "ui/view.h"

// In order of importance.
enum standing {
	STANDING_DEADLOCKED,
	STANDING_STALLS, // at the end of a stall's chain
	STANDING_STUCK,	 // waits directly for the lock of another kind of hang
	STANDING_BLOCKS, // holds a lock that others want, and waits for none itself
	STANDING_ORDINARY,
};

// By thread index.
NEVER_NULL enum standing *find_standings(const struct snapshot *snapshot, struct arena *arena);
enum style standing_style(enum standing standing);

// A reader on an empty pipe is idle, unless someone waits behind it.
bool is_quiet_pipe(const struct lock *lock);

struct cell share_cell(double fraction);
struct cell wait_cell(double seconds);
struct cell styled_cell(enum style style, struct cell cell);
struct cell holders_cell(const struct lock *lock);
// The lock's name or address, without its kind if it has either.
struct cell lock_cell(const struct lock *lock);
