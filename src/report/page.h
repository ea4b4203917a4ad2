// What the parts of the text report share: one way to print a line, and the phrases they all use.
#pragma once

#include "report/groups.h"
#include "report/report.h"

enum { PAGE_COLUMNS = 100 };

struct hold {
	const struct lock *lock;
	const struct holder *holder;
};

struct page {
	FILE *out;
	const struct snapshot *snapshot;
	struct text_style style;
	struct arena phrases;
	VEC(struct hold) *holds;	    // by thread index
	size_t lines;			    // printed so far
	VEC(const char *) unnamed_runtimes; // modules
};

enum ink { INK_PLAIN, INK_HEADING, INK_FAINT, INK_HANG, INK_WARNING, INK_FINE, INK_HELD };

void page_init(struct page *page, FILE *out, const struct snapshot *snapshot,
	       struct text_style style);
void page_deinit(struct page *page);

// The whole line is escaped, so the target's text may go anywhere in it.
void page_line(struct page *page, enum ink ink, const char *format, ...) PRINTF_LIKE(3, 4);
// Breaks at spaces, and indents the lines after the first.
void page_wrapped(struct page *page, enum ink ink, int indent, const char *format, ...)
	PRINTF_LIKE(4, 5);
void page_gap(struct page *page);

struct span {
	const char *text;
	int length;
};

// The view uses these two as well.
struct span wrap_line(const char **text, size_t room); // moves past it; text must not be empty
// The call that the program made, if its own code is on the stack: what lies within says little.
size_t first_telling_frame(const struct stack *stack);

// How many of count things to list: at most limit, but never all except one.
static inline size_t page_limit(const struct page *page, size_t count, size_t limit)
{
	return page->style.full || count <= limit + 1 ? count : limit;
}

// Phrases last as long as the page. One that starts with a separator is "" when unknown.
#define phrase(page, ...) ((const char *)arena_format(&(page)->phrases, __VA_ARGS__))
const char *phrase_append(struct page *page, const char *list, const char *item); // with ", "
const char *phrase_count(struct page *page, size_t count, const char *noun);	  // "2 mutexes"
const char *phrase_actor(struct page *page, const struct actor *actor);
const char *phrase_holder(struct page *page, const struct holder *holder);
const char *phrase_lock(struct page *page, const struct lock *lock); // "mutex cache_lock"
// "4121 (a), 4122 (b) and 7 more", from an array of pointers to threads or to locks.
const char *phrase_actors(struct page *page, const void *const *actors, size_t count);
const char *phrase_tally(struct page *page, const void *const *actors, size_t count); // "3 threads"
const char *phrase_locks(struct page *page, const void *const *locks, size_t count);
const char *phrase_activity(struct page *page, const struct actor *actor);   // follows "is"
const char *phrase_manner(struct page *page, const struct actor *actor);     // " to read"
const char *phrase_place(struct page *page, const struct stack *stack);	     // " in main (a.c:3)"
const char *phrase_parked(struct page *page, const struct actor *actor);     // ", parked for 3.4s"
const char *phrase_evidence(struct page *page, const struct holder *holder); // " [inferred: ...]"
// As phrase_place(), but empty if the words before it have said the place.
const char *phrase_place_after(struct page *page, const char *said, const struct stack *stack);

// The sections.
void print_findings(struct page *page);
void print_locks(struct page *page);
void print_stacks(struct page *page);

// The stack that threads share, with recursion folded and their held locks marked.
void print_frames(struct page *page, const struct stack *stack, const void *const *actors,
		  size_t actor_count);
// A footnote on the frames of libc and its like that were printed with no name.
void print_unnamed_runtimes(struct page *page);
