// Lays each snapshot out as the rows of a recording's tables.
#pragma once

#include "model/snapshot.h"
#include "store/recording_encode.h"

struct layout {
	struct encoder *encoder;
	VEC(struct written_row *) threads, locks; // by their index in the snapshot
};

// Between the start and the end of the encoder's sample. A thread keeps the CPU time that it has
// there, unless refresh_cpu.
void layout_snapshot(struct layout *layout, const struct snapshot *snapshot, bool refresh_cpu);
void layout_deinit(struct layout *layout);
