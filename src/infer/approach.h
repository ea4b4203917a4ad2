// The instructions of a function from which one place in it can be reached, whatever the data.
#pragma once

#include "code/functions.h"

struct approach {
	struct extent body;
	uint64_t goal;	// where that instruction starts
	uint8_t *leads; // for each byte of the body
};

// False if the function is unknown, too large, or cannot be decoded.
bool approach_find(struct approach *ret, struct code *code, uint64_t within_goal);
void approach_deinit(struct approach *approach);

// Code outside the body, as in a cold part, may lead back in.
static inline bool approach_has(const struct approach *approach, uint64_t address)
{
	uint64_t offset = address - approach->body.start;
	return offset >= approach->body.end - approach->body.start || approach->leads[offset];
}
