// Puts the coroutines of a process in the snapshot, as actors that have no task.
#pragma once

#include "resolve/builder.h"

void add_coroutines(struct builder *builder, struct resolver_process *process); // after its threads
// Of their own locks, and of native mutexes whose owner means nothing.
void infer_coroutine_holders(struct builder *builder, struct resolver_process *process);
void find_coroutine_standstill(struct builder *builder, struct resolver_process *process);
bool coroutine_is_steady(const struct builder *builder, const struct actor *actor);
