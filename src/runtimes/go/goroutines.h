// Every goroutine, read while the program runs on.
#pragma once

#include "runtimes/go/state.h"

void read_goroutines(struct go *go); // into go->list
// Gives those that are on a thread the stack of its latest sample.
void attach_goroutines(struct go *go);
void forget_goroutines(struct go *go);

// Reads its stack again. False unless it is as it was listed, in which case it has not run since.
bool copy_unmoved_stack(struct go *go, const struct goroutine *goroutine, struct stack_copy *ret);
bool goroutine_has_stayed(struct go *go, const struct goroutine *goroutine);
