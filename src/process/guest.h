// What a language runtime says of a thread, and how that joins its native stack.
#pragma once

#include "base/vec.h"
#include "model/stack.h"

// The last of those that share a native frame takes its place, unless it is interpreted.
struct guest_frame {
	unsigned native;    // the frame of the trace that runs it, and gives it its pc
	struct frame frame; // its names are interned
};

struct guest {
	VEC(struct guest_frame) frames; // innermost first
	const char *name;		// of the thread, interned; NULL to keep the kernel's
	const char *interpreter;	// the module whose native frames only serve those frames
	const char *companions[4];	// any others on this stack that do likewise
	const char *cut;		// why some of them are missing, or NULL
	// What called its innermost frames. With frames, these stand for what native code would
	// say.
	bool in_task, in_event_loop;
	bool sleeping;	  // its call only lets time pass, whatever it looks like
	bool housekeeper; // as in struct actor
};

// Takes the reference to native, and gives one.
struct stack *guest_join(const struct guest *guest, struct stack *native);
