// Remembers what a recording's reader knows, and writes the records that bring it up to date.
#pragma once

#include "model/keyed.h"
#include "model/snapshot.h"
#include "store/recording_block.h"
#include "store/recording_format.h"

struct written_row {
	uint64_t identity, sample;    // the last sample that it was part of
	struct written_row *follower; // in that sample, and so probably in this one
	struct encoder *encoder;
	enum table_id table;
	size_t slot;
	bool live, announced;
	struct stack *stack; // the one that values[] numbers; one reference is ours
	uint64_t values[MAX_COLUMNS];
	uint64_t changed; // a bit for each column that the reader has yet to be told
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

// These are quick when the column has that value already.
static inline void set_number(struct written_row *row, unsigned column, uint64_t number)
{
	if (row->values[column] != number) {
		row->values[column] = number;
		row->changed |= 1U << column;
	}
}

void set_text(struct written_row *row, unsigned column, const char *text);
void set_stack(struct written_row *row, unsigned column, struct stack *stack);
void set_age(struct written_row *row, unsigned column, double seconds);
void commit_row(struct written_row *row); // writes what has changed
