// The speculative mutexes, in a program built for transactional memory. Under contention they are a
// spin_mutex and a spin_rw_mutex, taken and released inside the library through a guard.
#include "base/text.h"
#include "infer/holds.h"
#include "infer/spin.h"
#include "locks/tbb/tbb.h"

#define ACQUIRE_CALLS TBB_RUNTIME("*acquire*rtm_*mutex* ") TBB_RUNTIME("7upgrade*rtm_rw_mutex*")
#define RELEASE_CALLS TBB_RUNTIME("7release*rtm_*mutex*")

enum { REAL = 2, REAL_READER = 3, REAL_WRITER = 4 }; // a guard's state, outside a transaction
enum { STEPS = 400000 };

static bool recognise(const struct site *site, struct wait *ret)
{
	struct spin spin;
	if (!site_is_on_cpu(site) || !find_spin(site->task, site->frame, &spin))
		return false;
	wait_on(ret, &kind_spinlock, spin.word, spin.size);
	ret->detail = spin.size == sizeof(uint64_t) ? "tbb::speculative_spin_rw_mutex"
						    : "tbb::speculative_spin_mutex";
	ret->mode = spin.mode;
	ret->spinning = ret->polling = true;
	return true;
}

// A guard is the lock's address and a state, which is too little to go by without the code.
static bool is_live_guard(const struct sighting *guard, uint32_t wanted_state, long *steps)
{
	struct lock_rule rule = {0};
	rule_calls(&rule, guard->address, NULL, RELEASE_CALLS);
	if (*steps <= 0 ||
	    number_at(guard->task->process, guard->address + sizeof(uint64_t)) != wanted_state)
		return false;
	struct hold hold = infer_hold(
		guard->task, &(struct sought_lock){&rule, guard->address, sizeof(uint64_t)}, false,
		steps);
	// The guard's address is often in a register that only a stop would give.
	return hold.holds || hold.lacks_register;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	bool is_rw = wait->size == sizeof(uint64_t);
	if (!image)
		return;
	uint64_t word = (is_rw ? image_u64(image, 0) : *image) & ~(uint64_t)WRITER_PENDING;
	ret->state = word ? LOCK_HELD : LOCK_FREE;
	if (!word)
		return;
	bool shared = !(word & WRITER);
	size_t expected = shared ? word / ONE_READER : 1;
	if (shared)
		reading_note(ret, "%zu reader%s", expected, plural(expected));
	uint32_t state = shared ? REAL_READER : is_rw ? REAL_WRITER : REAL;
	long steps = STEPS;
	struct sightings guards = tbb_find_on_stacks(ret->process, wait->address);
	vec_each (guard, &guards.all) {
		// A waiter that has got the lock since we saw it has such a guard too.
		const struct task *task = guard->task;
		if (task->wait.address != wait->address && is_live_guard(guard, state, &steps))
			reading_infer(ret, task, shared ? MODE_SHARED : MODE_EXCLUSIVE,
				      "its stack has a guard that is marked as holding the lock");
	}
	vec_free(&guards.all);
	if (ret->claims.count > expected)
		ret->claims.count = 0;
	ret->more_holders = ret->claims.count < expected;
}

const struct lock_family tbb_speculative = {.needs_64_bits = true,
					    .entry_points = ACQUIRE_CALLS,
					    .depth = 3,
					    .recognise = recognise,
					    .read = inspect};
