// The scrolling pane below the table: headings, notes and stacks. A zeroed pane is empty.
#pragma once

#include "model/snapshot.h"
#include "ui/draw.h"

struct detail_line {
	enum style style;
	const char *text;
	// If set, the line is a frame, formatted only when shown; text is then a remark or NULL.
	const struct frame *frame;
	size_t depth;
};

// Lines point into the snapshot, so clear the pane before releasing that.
struct detail {
	struct arena arena;
	const char *title;
	VEC(struct detail_line) lines;
	const struct snapshot *snapshot; // if set, stacks come with source lines
	bool is_live;			 // the snapshot is of running processes
	bool full;			 // as in struct ui_options
	size_t excerpts;		 // of source, so far
	size_t first_shown;
	int page; // lines shown at the last draw
};

void detail_clear(struct detail *detail); // frees everything, and keeps the scroll position
void detail_add(struct detail *detail, enum style style, const char *format, ...) PRINTF_LIKE(3, 4);

// Wrapped to the width of the screen.
void detail_add_paragraph(struct detail *detail, enum style style, int indent, const char *format,
			  ...) PRINTF_LIKE(4, 5);

// With the locks that the thread holds marked at their frames, where those are known.
void detail_add_actor_stack(struct detail *detail, const struct actor *actor);

void detail_add_stack(struct detail *detail, const struct stack *stack);

// Adds the stacks of threads, merging those that are alike. Groups keep the order of their first
// members. noun is what to call one of them, as in "waiter"; NULL for what each is.
void detail_add_actors(struct detail *detail, const char *noun, struct actor *const *actors,
		       size_t count);

void detail_scroll(struct detail *detail, long change);
void detail_draw(struct detail *detail, struct area area, bool focused);

// In detail_parts.c. These need detail->snapshot.
void detail_describe_lock(struct detail *detail, const struct lock *lock);
void detail_describe_actor(struct detail *detail, const struct actor *actor);
// Several threads that wait for one lock.
void detail_describe_waiters(struct detail *detail, struct actor *const *actors, size_t count);
