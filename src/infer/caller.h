// How a frame's function came to be called.
#pragma once

#include "infer/machine.h"

// The function that the next frame really called, if that went on to this one by a tail call; or 0.
uint64_t hidden_caller(const struct task *task, size_t frame);

// Those that are in registers, as far as the caller's code and its present state still show them.
void arguments_from_caller(const struct task *task, size_t frame, struct value ret[MAX_ARGUMENTS]);
