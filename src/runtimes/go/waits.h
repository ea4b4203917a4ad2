// What goroutines wait for, and the state of those objects.
#pragma once

#include "runtimes/go/state.h"

// By its stack. A wait for channels lacks their addresses, which wait_add_channel supplies.
struct coroutine_wait recognise_parking(struct go *go, const struct trace *trace,
					const struct stack_copy *copy);
bool wait_is_for_channels(const struct coroutine_wait *wait);
void wait_add_channel(struct coroutine_wait *wait, uint64_t channel);

void note_departure(struct go *go, const struct coroutine_wait *wait); // of a waiter
void read_go_object(const struct go *go, const struct wait *wait, const uint8_t *image,
		    struct reading *ret);
