// Gives traces their names. Threads with the same trace share one stack.
#pragma once

#include "code/code.h"
#include "unwind/trace.h"

struct stack_cache *stack_cache_create(struct code *code);
void stack_cache_destroy(struct stack_cache *cache);

struct stack *stack_cache_name(struct stack_cache *cache, const struct trace *trace); // a reference
