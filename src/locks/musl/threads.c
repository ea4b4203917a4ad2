// musl's waits for other threads: join, barriers and once.
#include "code/functions.h"
#include "locks/musl/musl.h"

// The state follows the id and errno.
enum { ID_TO_STATE = 8, JOINABLE = 2 };

static void inspect_join(struct process_state *process, const struct wait *wait,
			 const uint8_t *image, struct reading *ret)
{
	uint32_t id;
	if (target_read_u32(process->target, wait->address - ID_TO_STATE, &id))
		reading_join(ret, process, image_u32(image, 0), id);
	else
		ret->state = LOCK_INVALID;
}

static bool points_to_itself(struct target *target, uint64_t address)
{
	uint64_t value;
	return target_read_pointer(target, address, &value) && value == address;
}

bool musl_join_wait(const struct musl_site *at, struct wait *ret)
{
	static const struct lock_family family = {.needs_image = true, .read = inspect_join};
	const struct futex_call *futex = &at->site->futex;
	struct target *target = at->site->process->target;
	const uint8_t *state = libc_layout(at->site->process)->musl_thread_state;
	ret->family = &family;
	wait_on(ret, &kind_join, futex->address, sizeof(uint32_t));
	return at->in_timedwait && futex->address % 8 == 0 && futex->expected &&
	       futex->expected <= JOINABLE &&
	       (points_to_itself(target, futex->address - state[0]) ||
		points_to_itself(target, futex->address - state[1]));
}

// A barrier's limit is one less than its size, with the top bit set when it is process-shared.
enum { LIMIT = 8, SHARED_COUNT = 12, ROUND = 24, BARRIER_SIZE = 32, MAX_SEARCHED_DATA = 1 << 20 };

// A private barrier points at one of these, on the stack of the first thread to arrive.
struct round {
	uint32_t later_arrivals, over, waiters, first_asleep;
};

static void inspect_barrier(struct process_state *process, const struct wait *wait,
			    const uint8_t *image, struct reading *ret)
{
	uint32_t later = 0;
	if (wait->key && !target_read_u32(process->target, wait->key, &later)) {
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
	AUTO_FREE uint64_t *words = allocate(MAX_SEARCHED_DATA, 1);
	size_t left = MAX_SEARCHED_DATA;
	vec_each (mapping, &target->mappings) {
		size_t size = mapping->end - mapping->start;
		if (!mapping->writable || mapping->shared || size > left)
			continue;
		left -= size;
		size = target_read_some(target, mapping->start, words, size);
		for (size_t i = 0; i < size / sizeof(*words); i++) {
			uint64_t address = mapping->start + i * sizeof(*words) - ROUND;
			if (words[i] == round && is_barrier_of(target, address, round))
				return address;
		}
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
	ret->kind = &kind_barrier;
	ret->size = BARRIER_SIZE;
	if (!futex->is_private) {
		uint32_t limit;
		ret->address = futex->address - SHARED_COUNT;
		return ret->address % 8 == 0 &&
		       target_read_u32(target, ret->address + LIMIT, &limit) &&
		       limit - MUSL_WAITERS <= LARGEST_TID;
	}
	struct round round;
	bool first = futex->expected == 1 && musl_frame_contains(site->task, 0, futex->address);
	ret->key = futex->address -
		   (first ? offsetof(struct round, first_asleep) : offsetof(struct round, over));
	if ((!first && futex->expected) || !target_read(target, ret->key, &round, sizeof(round)) ||
	    round.later_arrivals > LARGEST_TID || round.over > 1)
		return false;
	ret->inner_frames -= first;
	ret->address = find_barrier(site, ret->key);
	if (!ret->address) {
		ret->address = ret->key;
		ret->size = sizeof(round);
	}
	return true;
}

enum { ONCE_RUNNING = 1, ONCE_AWAITED = 3, ONCE_CODE_SIZE = 256 };

// The initialiser is called from the function in which the others wait, whose frame then has a
// clean-up record: a function of libc's, and the control's address.
static bool is_initialising(const struct task *task, const struct wait *wait)
{
	struct code *code = &task->process->code;
	for (unsigned frame = 1; frame < task->trace.frames.count; frame++) {
		uint64_t pc = task->trace.frames.at[frame].pc;
		struct insn call;
		if (pc - wait->partner + ONCE_CODE_SIZE > 2 * (uint64_t)ONCE_CODE_SIZE ||
		    !code_call_before(code, pc, &call) || call.src.kind == OPERAND_CONSTANT)
			continue;
		struct frame_values values = musl_frame_values(task, frame);
		for (size_t i = values.in_registers; i + 1 < values.count; i++)
			if (values.at[i + 1] == wait->address &&
			    wait->partner - values.at[i] < 2 * (uint64_t)ONCE_CODE_SIZE)
				return true;
	}
	return false;
}

static void inspect_once(struct process_state *process, const struct wait *wait,
			 const uint8_t *image, struct reading *ret)
{
	uint32_t word = image_u32(image, 0);
	ret->state = word & ONCE_RUNNING ? LOCK_HELD : LOCK_FREE;
	if (word > ONCE_AWAITED)
		reading_invalid(ret, "not a once control: state=0x%x", word);
	else if (ret->state == LOCK_HELD)
		reading_initialiser(ret, process, wait, is_initialising);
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
