// The lines of source around a frame. The path is the target's word, and we may be root.
#pragma once

#include "model/snapshot.h"

enum { SOURCE_BEFORE = 2, SOURCE_AFTER = 1, SOURCE_MAX_BYTES = 2 << 20 };

struct source_excerpt {
	int first_line, count;
	// Cut to fit, with tabs expanded and the common indentation removed. Not yet escaped.
	char lines[SOURCE_BEFORE + 1 + SOURCE_AFTER][256];
	bool is_newer; // than the module that was built from it
};

// False if the file is not at hand, or the frame's process may not read it. Unless is_live, the
// pids are only a file's word. Files, and their absence, are cached: use from one thread only.
bool source_excerpt(const struct snapshot *snapshot, bool is_live, const struct frame *frame,
		    struct source_excerpt *ret);
