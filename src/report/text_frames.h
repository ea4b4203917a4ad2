#pragma once

#include "report/page.h"

// Prints the stack that threads share, with recursion folded and their held locks marked.
void print_frames(struct page *page, const struct stack *stack, const void *const *actors,
		  size_t actor_count);
// A footnote on the frames of libc and its like that were printed with no name.
void print_unnamed_runtimes(struct page *page);
