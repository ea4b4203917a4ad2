// musl's waits for other threads: join, barriers and once.
#include "locks/musl/musl.h"
#include "process/words.h"

// The state follows the id and errno.
enum { ID_TO_STATE = 8, JOINABLE = 2 };

static void inspect_join(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint32_t id;
	if (target_read_u32(ret->process->target, wait->address - ID_TO_STATE, &id))
		reading_join(ret, image_u32(image, 0), id);
	else
		ret->state = LOCK_INVALID;
}

bool musl_join_wait(const struct musl_site *at, struct wait *ret)
{
	static const struct lock_family family = {.needs_image = true, .read = inspect_join};
	const struct futex_call *futex = &at->site->futex;
	const uint8_t *state = libc_layout(at->site->process)->musl_thread_state;
	ret->family = &family;
	wait_on(ret, &kind_join, futex->address, sizeof(uint32_t));
	if (!at->in_timedwait || futex->address % 8 || !futex->expected ||
	    futex->expected > JOINABLE)
		return false;
	// A thread's record starts with a pointer to itself.
	uint64_t record = futex->address - state[0], old_record = futex->address - state[1];
	return pointer_at(at->site->process, record) == record ||
	       pointer_at(at->site->process, old_record) == old_record;
}

// A barrier's limit is one less than its size, with the top bit set when it is process-shared.
enum { LIMIT = 8, SHARED_COUNT = 12, ROUND = 24, BARRIER_SIZE = 32, MAX_SEARCHED_DATA = 1 << 20 };

// A private barrier points at one of these, on the stack of the first thread to arrive.
struct round {
	uint32_t later_arrivals, over, waiters, first_asleep;
};

static void inspect_barrier(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint32_t later = 0;
	if (wait->key && !target_read_u32(ret->process->target, wait->key, &later)) {
		ret->state = LOCK_INVALID;
		return;
	}
	uint32_t arrived = wait->key ? later + 1 : image_u32(image, SHARED_COUNT);
	uint32_t size =
		wait->size == BARRIER_SIZE ? (image_u32(image, LIMIT) & ~MUSL_WAITERS) + 1 : 0;
	ret->progress = arrived;
	reading_arrivals(ret, arrived, size);
}

static bool is_barrier_of(struct target *target, uint64_t address, uint64_t round)
{
	uint8_t image[BARRIER_SIZE];
	return address % 8 == 0 && target_read(target, address, image, sizeof(image)) &&
	       image_u64(image, ROUND) == round && image_u32(image, 0) <= 1 &&
	       image_u32(image, LIMIT) - 1 < LARGEST_TID && !image_u32(image, SHARED_COUNT);
}

static uint64_t search_data(struct target *target, uint64_t round)
{
	size_t left = MAX_SEARCHED_DATA;
	vec_each (mapping, &target->mappings) {
		size_t size = mapping->end - mapping->start;
		if (!mapping->writable || mapping->shared || size > left)
			continue;
		left -= size;
		each_word (word, target, mapping->start, mapping->end, sizeof(round))
			if (word.value == round &&
			    is_barrier_of(target, word.address - ROUND, round))
				return word.address - ROUND;
	}
	return 0;
}

// A waiter has no more use for the barrier's address, but it or its caller has often kept it.
static uint64_t find_barrier(const struct site *site, uint64_t round)
{
	static const char question;
	struct target *target = site->process->target;
	for (unsigned frame = 0; frame < 4; frame++) {
		struct frame_values values = musl_frame_values(site->task, frame);
		for (size_t i = 0; i < values.count; i++)
			if (is_barrier_of(target, values.at[i], round))
				return values.at[i];
	}
	uint64_t found;
	if (code_recall(&site->process->code, &question, round, &found) &&
	    (!found || is_barrier_of(target, found, round)))
		return found;
	return code_remember(&site->process->code, &question, round, search_data(target, round));
}

bool musl_barrier_wait(const struct musl_site *at, struct wait *ret)
{
	static const struct lock_family family = {.needs_image = true, .read = inspect_barrier};
	const struct site *site = at->site;
	const struct futex_call *futex = &site->futex;
	struct target *target = site->process->target;
	if (at->in_timedwait)
		return false;
	ret->family = &family;
	wait_on(ret, &kind_barrier, futex->address - SHARED_COUNT, BARRIER_SIZE);
	if (!futex->is_private)
		return ret->address % 8 == 0 &&
		       number_at(site->process, ret->address + LIMIT) - MUSL_WAITERS <= LARGEST_TID;
	struct round round;
	bool first = futex->expected == 1 && frame_contains(site->task, 0, futex->address);
	ret->key = futex->address -
		   (first ? offsetof(struct round, first_asleep) : offsetof(struct round, over));
	if ((!first && futex->expected) || !target_read(target, ret->key, &round, sizeof(round)) ||
	    round.later_arrivals > LARGEST_TID || round.over > 1)
		return false;
	ret->inner_frames -= first;
	ret->address = find_barrier(site, ret->key);
	if (!ret->address)
		wait_on(ret, &kind_barrier, ret->key, sizeof(round));
	return true;
}

enum { ONCE_RUNNING = 1, ONCE_AWAITED = 3, ONCE_CODE_SIZE = 256 };

// The initialiser is called from the function in which the others wait, whose frame then has a
// clean-up record: a function of libc's, and the control's address.
static bool is_initialising(const struct task *task, const struct wait *wait)
{
	for (unsigned frame = 1; frame < task->trace.frames.count; frame++) {
		uint64_t pc = task->trace.frames.at[frame].pc;
		if (pc - wait->partner + ONCE_CODE_SIZE > 2 * (uint64_t)ONCE_CODE_SIZE ||
		    frame_call(task, frame) != CALLS_THROUGH_POINTER)
			continue;
		struct frame_values values = musl_frame_values(task, frame);
		for (size_t i = values.in_registers; i + 1 < values.count; i++)
			if (values.at[i + 1] == wait->address &&
			    wait->partner - values.at[i] < 2 * (uint64_t)ONCE_CODE_SIZE)
				return true;
	}
	return false;
}

static void inspect_once(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint32_t word = image_u32(image, 0);
	ret->state = word & ONCE_RUNNING ? LOCK_HELD : LOCK_FREE;
	if (word > ONCE_AWAITED)
		reading_invalid(ret, "not a once control: state=0x%x", word);
	else if (ret->state == LOCK_HELD)
		reading_initialiser(ret, wait, is_initialising);
}

bool musl_once_wait(const struct musl_site *at, struct wait *ret)
{
	static const struct lock_family family = {.needs_image = true, .read = inspect_once};
	const struct futex_call *futex = &at->site->futex;
	const struct trace *trace = &at->site->task->trace;
	if (at->in_timedwait || !futex->is_private || futex->expected != ONCE_AWAITED)
		return false;
	ret->family = &family;
	wait_on(ret, &kind_once, futex->address, sizeof(uint32_t));
	ret->partner = trace->frames.count > 1 ? trace->frames.at[1].pc : 0;
	return true;
}
