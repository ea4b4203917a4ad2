// What the parts of the HTML page's JSON share. Texts and stacks are referred to by index, and
// written once, at the end.
#pragma once

#include "model/keyed.h"
#include "report/profile_report.h"

enum { NONE = -1 };

struct writer {
	FILE *out;
	const struct profile_view *view;
	struct keyed *texts, *frames;
	struct keyed *calls; // a frame under its caller: stacks share their outer ends
	struct keyed *stacks;
	VEC(int) innermost_calls; // of those
	struct arena arena;
};

// These accept NULL, and give NONE for it.
int text_index(struct writer *writer, const char *text);
int stack_index(struct writer *writer, const struct stack *stack); // of its innermost call
int frame_depth(const struct writer *writer, const struct stack *stack, const struct frame *frame);

static inline const char *comma(size_t index)
{
	return index ? "," : "";
}

void write_number(FILE *out, const char *before, double number); // null unless it is finite
// Their indices, each followed by a comma.
void write_fields(struct writer *writer, const char *const *texts, size_t count);
void writer_finish(struct writer *writer); // writes the texts and stacks, and frees them

struct rank {
	double seconds;
	size_t row;
};

void sort_ranks(struct rank *ranks, size_t count); // largest first

typedef VEC(size_t) row_choice;

// The metrics take turns to add their next weightiest row, so a limit cuts all of them alike.
row_choice choose_rows(const void *rows, size_t count,
		       double (*weight)(const void *rows, size_t row, enum metric metric),
		       size_t limit);

// The parts. Each begins with a comma.
void write_tables(struct writer *writer);
void write_comparison(struct writer *writer); // needs a base
