// Short descriptions that several parts of the screen share.
#pragma once

#include "model/snapshot.h"

// frame_name() without template arguments or parameters: "Cache<>::put".
struct frame_text frame_short_name(const struct frame *frame);

struct frame_text lock_short_name(const struct lock *lock); // "Cache<>::mutex"

// Of the innermost frame of the program's own code; empty when unknown.
struct frame_text own_function(const struct stack *stack);
struct frame_text own_line(const struct stack *stack); // "bank.c:41", or the module; accepts NULL

// "?" or "". It goes first, so that a narrow column cannot turn an inference into a fact.
const char *inference_mark(const struct holder *holder); // accepts NULL
const char *missing_holder(const struct lock *lock);	 // "(free)", "(unknown)"
