// Follows the code ahead of a thread, and notes how it treats a word. spin.c judges the notes.
#pragma once

#include "infer/climb.h"
#include "process/rule.h"

enum { MAX_CANDIDATES = 4, MAX_READER_UNIT = 256 };
// A loop that does more than this besides trying the lock is working, not waiting.
enum { MAX_CHORES = 1, MAX_CHORES_WITH_PAUSE = 6 };

struct candidate {
	uint64_t address;
	unsigned size;
	bool decrements;
};

struct probe {
	struct explorer explorer; // first, for the casts below
	const struct task *task;
	struct climb climb;

	struct candidate atomics[MAX_CANDIDATES], polled;
	size_t atomic_count;
	bool lacks_operand; // of an atomic instruction

	enum word_style style;
	bool relaxes, counts, tested_word, loops;
	bool takes, backs_off, came_round, never_releases, took_by_setting;
	uint64_t taken_at, undone_at; // sites
	uint64_t chores[MAX_CHORES_WITH_PAUSE + 1];
	size_t chore_count;
	struct value awaited; // what the word is compared with
	bool uses_constant;   // the instruction being run does, and a ticket is never one
	bool adds;	      // taking it adds to the word
};

extern const struct question probe_survey; // which words does it try to change atomically?
extern const struct question probe_held;   // does it loop while the word is held?
extern const struct question probe_free;   // does it take the word once that is free?

// As explore_outwards.
bool probe_run(struct probe *probe, const struct question *question, long steps,
	       unsigned last_frame, const bool *done);
