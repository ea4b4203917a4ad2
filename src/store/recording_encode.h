// Remembers what a recording's reader knows, and writes the records that bring it up to date.
#pragma once

#include "model/keyed.h"
#include "model/snapshot.h"
#include "store/recording_block.h"
#include "store/recording_format.h"

struct written_row {
	uint64_t identity, sample;    // the last sample that it was part of
	struct written_row *follower; // in that sample, and so probably in this one
	size_t slot;
	bool live, announced;
	struct stack *stack; // the one that values[] numbers; one reference is ours
	uint64_t values[MAX_COLUMNS];
	UT_hash_handle hh;
};

struct written_table {
	VEC(struct written_row *) slots, spare;
	struct written_row *by_identity, *latest;
	size_t live, claimed;
};

// Zeroed but for out, it starts from nothing, as a key block does.
struct encoder {
	struct bytes *out;
	uint64_t sample, at_us;
	struct written_table tables[TABLE_COUNT];
	struct keyed *texts, *frames, *stacks;
	VEC(const char *) text_list;
	size_t entries;	    // as MAX_SPAN_ENTRIES counts them
	const char *excess; // what there was too much of
	struct arena arena;
};

void encoder_reset(struct encoder *encoder);

void encoder_begin_sample(struct encoder *encoder, uint64_t previous_us, uint64_t at_us);
void encoder_end_sample(struct encoder *encoder); // removes the rows that were not claimed

// A table uses one of these two. The first takes slots in order. The second gives an identity the
// row that it had in the last sample; two things with one identity only cost space.
struct written_row *encoder_next_row(struct encoder *encoder, enum table_id table);
struct written_row *encoder_row_for(struct encoder *encoder, enum table_id table,
				    uint64_t identity);
void encoder_set(struct encoder *encoder, enum table_id table, struct written_row *row,
		 const uint64_t values[MAX_COLUMNS]);

// What to put in a column. These are quick when it is what the row has already.
uint64_t encoder_text(struct encoder *encoder, const char *text, uint64_t before);
uint64_t encoder_stack(struct encoder *encoder, struct stack *stack, struct written_row *row,
		       unsigned column);
uint64_t encoder_age(const struct encoder *encoder, double seconds, uint64_t before);
