// Private to recording_replay.c: what a replay keeps, and the checks that turn the file's numbers
// into pointers. One that fails sets the replay's fault, and gives 0 or NULL.
#pragma once

#include "store/recording_decode.h"
#include "store/recording_order.h"

// What a slot of the decoder's tables has become. These live in the snapshot's arena, and are used
// again with their slot.
struct replayed_thread {
	struct thread thread;
	uint64_t parked, watched, waits_for;
	bool live;
};

struct replayed_lock {
	struct lock lock;
	struct lock_kind unknown_kind;
	uint64_t unchanged, mutex;
	bool live;
};

struct replay {
	struct snapshot *snapshot;
	struct decoder *decoder;
	const char *fault;
	VEC(const char *) texts; // the snapshot's copies, by number; NULL until needed
	VEC(const char *) ids;	 // "L1", ...
	VEC(struct replayed_thread *) threads;
	VEC(struct replayed_lock *) locks;
	struct order thread_order, waiter_order, lock_order, holder_order;
	bool relink; // an edge between a thread and a lock may have changed
};

static inline bool require(struct replay *replay, bool holds, const char *fault)
{
	if (!holds && !replay->fault)
		replay->fault = fault;
	return holds;
}

static inline int bounded(struct replay *replay, uint64_t value, int most)
{
	return require(replay, value <= (uint64_t)most, "a value is out of range") ? (int)value : 0;
}

static inline const char *text_of(struct replay *replay, uint64_t number)
{
	if (!number ||
	    !require(replay, number <= replay->decoder->texts.count, "a name is missing"))
		return NULL;
	while (replay->texts.count < number)
		vec_push(&replay->texts, NULL);
	const char **copy = &replay->texts.at[number - 1];
	if (!*copy)
		*copy = arena_copy(&replay->snapshot->arena,
				   replay->decoder->texts.at[number - 1].text);
	return *copy;
}

// The caller gets a reference.
static inline struct stack *stack_of(struct replay *replay, uint64_t number)
{
	if (!require(replay, number - 1 < replay->decoder->stacks.count, "a stack is missing"))
		return NULL;
	return stack_retain(replay->decoder->stacks.at[number - 1]);
}

static inline struct actor *thread_of(struct replay *replay, uint64_t reference)
{
	bool found =
		reference - 1 < replay->threads.count && replay->threads.at[reference - 1]->live;
	return require(replay, found, "a thread is missing")
		       ? &replay->threads.at[reference - 1]->thread.actor
		       : NULL;
}

static inline struct lock *lock_of(struct replay *replay, uint64_t reference)
{
	bool found = reference - 1 < replay->locks.count && replay->locks.at[reference - 1]->live;
	return require(replay, found, "a lock is missing") ? &replay->locks.at[reference - 1]->lock
							   : NULL;
}

static inline struct process *process_of(struct replay *replay, uint64_t reference)
{
	bool found = reference - 1 < replay->snapshot->processes.count;
	return require(replay, found, "a process is missing")
		       ? &replay->snapshot->processes.at[reference - 1]
		       : NULL;
}
