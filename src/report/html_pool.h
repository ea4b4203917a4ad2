// The texts and stacks of the HTML page. Each is written once, and referred to by its index.
// A zeroed pool is empty.
#pragma once

#include <stdio.h>

#include "model/keyed.h"
#include "model/stack.h"

enum { POOL_NONE = -1 };

struct html_pool {
	struct keyed *texts, *frames;
	struct keyed *calls; // a frame under its caller: stacks share their outer ends
	struct arena arena;
};

// Both give POOL_NONE for NULL. A stack's index is that of its innermost call.
int pool_text(struct html_pool *pool, const char *text);
int pool_stack(struct html_pool *pool, const struct stack *stack);
size_t pool_call_count(const struct html_pool *pool);

// Writes the members "texts", "frames" and "calls" of a JSON object.
void pool_write(FILE *out, const struct html_pool *pool);
void pool_deinit(struct html_pool *pool);
