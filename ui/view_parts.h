// What several views need: who is at fault, and the cells and short names that they have in common.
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
// "?name +2": with the holder's mark of inference, and how many more there are.
struct cell first_of_cell(const struct holder *holder, const char *name, size_t count);

// frame_name() without template arguments or parameters: "Cache<>::put".
struct frame_text frame_short_name(const struct frame *frame);

struct frame_text lock_short_name(const struct lock *lock); // "Cache<>::mutex"

// Of the innermost frame of the program's own code; empty when unknown, or for NULL.
struct frame_text own_function(const struct stack *stack);
struct frame_text own_line(const struct stack *stack); // "bank.c:41", or the module

// "?" or "". It goes first, so that a narrow column cannot turn an inference into a fact.
const char *inference_mark(const struct holder *holder); // accepts NULL
const char *missing_holder(const struct lock *lock);	 // "(free)", "(unknown)"
