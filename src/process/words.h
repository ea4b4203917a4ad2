// Steps through a range of the target's memory a pointer at a time, reading it in large pieces.
#pragma once

#include <string.h>
#include <sys/param.h>

#include "arch/arch.h"
#include "target/target.h"

struct word_walk {
	uint64_t address, value;
	const uint8_t *bytes; // from address on
	size_t left;	      // of those
	uint8_t piece[16 << 10];
};

static inline bool word_walk_next(struct word_walk *walk, struct target *target, uint64_t end,
				  size_t reach)
{
	size_t size = target->arch->pointer_size;
	if (walk->bytes) {
		walk->address += size;
		walk->bytes += size;
		walk->left -= size;
	}
	if (walk->left < reach && walk->address < end) {
		walk->bytes = walk->piece;
		walk->left = target_read_some(target, walk->address, walk->piece,
					      MIN(end - walk->address, sizeof(walk->piece)));
	}
	if (walk->left >= reach)
		memcpy(&walk->value, walk->bytes, size);
	return walk->left >= reach;
}

// Goes on for as long as reach bytes, at least a pointer's, can be read from a word before end.
#define each_word(word, target, start, end, reach)         \
	for (struct word_walk word = {.address = (start)}; \
	     word_walk_next(&(word), target, end, reach);)
