// What a thread's innermost frames are doing in GCC's OpenMP runtime.
#pragma once

#include "locks/family.h"

enum gomp_place {
	OUTSIDE,
	IN_RUNTIME,
	IN_OTHER_WAIT,
	IN_TEAM_BARRIER,
	IN_MUTEX,
	IN_MUTEX_KEEPING_ARGUMENT, // the lock's address stays in the first argument's register
};

enum { GOMP_LEVELS = 3 };

// The function that waits is level 0, its caller level 1, and so on. A function that ends in a
// call is on the level of its callee, as if it had jumped there: on most CPUs it does.
struct gomp_stack {
	const struct task *task;
	unsigned frame[GOMP_LEVELS + 1]; // the innermost of each level; may be past the last
};

// False if the thread is in none of the runtime's waits.
bool gomp_stack_of(const struct site *site, struct gomp_stack *ret);
enum gomp_place gomp_place_at(const struct gomp_stack *stack, unsigned level);
bool gomp_level_is_in(const struct gomp_stack *stack, unsigned level, const char *patterns);
const char *gomp_called_as(const struct gomp_stack *stack, unsigned level);
// The lock on which level 0 spins, or 0.
uint64_t gomp_spun_on(const struct gomp_stack *stack);
