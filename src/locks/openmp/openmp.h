// What the OpenMP runtimes share.
#pragma once

#include "locks/family.h"

enum omp_wait_type {
	OMP_NO_WAIT,
	OMP_LOCK,
	OMP_NEST_LOCK,
	OMP_CRITICAL,
	OMP_UNNAMED_CRITICAL,
	OMP_ATOMIC,
	OMP_INTERNAL_LOCK,
	OMP_BARRIER,
	OMP_REGION_START,
	OMP_REGION_END,
	OMP_IDLE,
	OMP_ORDERED,
	OMP_TASKWAIT,
};

enum { OMP_MAX_FRAMES = 24, OMP_MAX_TEAM = 4096, OMP_MAX_NESTING = 16 };

// Fills in a wait, whose layout is then its type. With no address, it is one for the process.
// The first inner_frames frames, at least one, are the runtime's.
bool omp_wait(const struct site *site, enum omp_wait_type type, uint64_t address,
	      unsigned inner_frames, struct wait *ret);
bool omp_is_lock(enum omp_wait_type type);
bool omp_is_at_barrier(const struct task *task, const struct wait *barrier);
// Says what can be said without the runtime's memory.
void omp_describe(const struct wait *wait, struct reading *ret);
void omp_add_late(struct reading *reading, const struct task *task);
// The calls that take and release one type of lock, as in struct lock_rule.
struct omp_calls {
	const char *acquires, *releases;
	int handle_argument;
};

// Claims a held lock's owner, or for NULL has it inferred. calls has a row for each type of lock.
void omp_add_holder(const struct wait *wait, const struct task *owner,
		    const struct omp_calls *calls, struct reading *ret);
// The sampler carries a spinning wait over a nap. These runtimes go on to sleep for good.
void omp_revisit(const struct task *task, struct wait *wait);

// The name in a symbol such as .gomp_critical_user_NAME, as "critical(NAME)"; or NULL.
const char *omp_critical_name(struct process_state *process, uint64_t address);

// Offsets are taken from a runtime's own code, once. A layout is a struct of uint64_t, in which
// 0 means unknown.
typedef void omp_derive(struct process_state *process, uint64_t runtime, void *layout);
void omp_layout(struct process_state *process, uint64_t runtime, omp_derive *derive, void *layout,
		size_t size);
