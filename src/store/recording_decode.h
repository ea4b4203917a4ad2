// Applies a recording's records to its tables. The values in them are still unchecked.
#pragma once

#include "model/snapshot.h"
#include "store/recording_block.h"
#include "store/recording_format.h"

struct read_row {
	bool live, changed;
	uint64_t values[MAX_COLUMNS];
};

struct read_table {
	VEC(struct read_row) rows;
	VEC(size_t) changed; // the slots of rows with that flag, until decoder_forget_changes()
};

struct read_text {
	const char *text, *interned; // the second once a frame needs it
};

// Zeroed, it knows nothing, as at the start of a key block.
struct decoder {
	struct read_table tables[TABLE_COUNT];
	VEC(struct read_text) texts;
	VEC(struct frame) frames;
	VEC(struct stack *) stacks;
	size_t entries; // as MAX_SPAN_ENTRIES counts them
	struct arena arena;
};

void decoder_reset(struct decoder *decoder);
// Applies one sample, and moves *at_us on to its time. Faults go to the cursor.
void decoder_apply(struct decoder *decoder, struct cursor *cursor, uint64_t *at_us);
void decoder_forget_changes(struct decoder *decoder);
