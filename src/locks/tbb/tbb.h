// What the oneTBB families share.
#pragma once

#include "infer/explore.h"
#include "infer/spin.h"
#include "locks/family.h"

// Mangled names, as code_is_in takes them.
#define TBB_RUNTIME(name) "ZN3tbb6detail2r1" name

// The word of a read-write mutex. The first is also the state of a writer's node in a queue.
enum { WRITER = 1, WRITER_PENDING = 2, ONE_READER = 4 };
enum { PLACE_FRAMES = 6, STEPS_TO_POLL = 2000 };

static inline bool site_is_on_cpu(const struct site *site)
{
	return site->task->sample.call.id == CALL_NONE || site->task->sample.call.id == CALL_YIELD;
}

static inline bool tbb_is_yielding(const struct site *site)
{
	return site->task->sample.call.id == CALL_YIELD || site_find(site, "sched_yield", 1) == 0;
}

// Explores from that frame outwards, for as long as every path returns. Returns how that ended,
// with no machines. The explorer's world says in which frame.
struct outcome tbb_run_ahead(struct explorer *explorer, size_t frame);

// A thread that polls its node in a queue writes nothing but its own variables.
bool tbb_is_more_than_polling(const struct machine *machine, const struct effect *effect);

// Whether TBB is loaded, and that frame's function waits as TBB does: it doubles its pauses up to
// 16, and then yields.
bool tbb_backs_off(const struct task *task, size_t frame);

// Whether the thread, from that frame outwards, keeps trying an entry of a concurrent_hash_map.
bool tbb_waits_for_entry(const struct site *site, size_t first, struct spin *ret);

// A place where a word of some thread's live stack has a given value.
struct sighting {
	const struct task *task;
	uint64_t address;
};

struct sightings {
	VEC(struct sighting) all;
	bool partial; // some stack was not searched
};

struct extent tbb_live_stack(const struct task *task); // as much of it as is searched
struct sightings tbb_find_on_stacks(const struct process_state *process, uint64_t value);

// The real frame whose variables include address, or -1.
int tbb_frame_of(const struct task *task, uint64_t address);
// Whether the thread waits in the queue of that lock, with that node.
bool tbb_waits_with(const struct task *task, const struct wait *lock, uint64_t node);
