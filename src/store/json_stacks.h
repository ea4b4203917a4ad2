// Stacks in a snapshot's JSON. Equal ones are formatted once, and are kept once when read.
#pragma once

#include "model/stack.h"
#include "store/json_fields.h"
#include "store/json_writer.h"

// Zeroed, it is empty.
struct json_stacks {
	struct known_stack *written;
	void *read; // a tree for tsearch(); one reference to each is ours
};

void json_stacks_deinit(struct json_stacks *stacks);

// These use the fields "frames", "stack_complete" and "stack_cut_reason" of an object.
void put_stack(struct json_writer *writer, struct json_stacks *stacks, const struct stack *stack);
struct stack *read_stack(struct fields *fields, struct json_stacks *stacks,
			 json_t *object); // borrowed
