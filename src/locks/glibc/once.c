// pthread_once, which is also under call_once in C and C++. The word records no thread, but the
// initialiser runs inside the same function in which the others wait.
#include <linux/futex.h>

#include "locks/glibc/frames.h"
#include "locks/posix.h"

enum { STATE_MASK = 3, IN_PROGRESS = 1, DONE = 2 }; // the other bits count forks
enum { MAX_FRAME_BYTES = 512 };

// Some builds call the slow path instead of jumping to it, and stripping leaves that nameless.
static bool is_in_slow_path(const struct site *site)
{
	return site->frame == site->first + 1 && !site_frame_is(site, site->first, "futex_wait*") &&
	       frame_call(site->task, site->frame) == CALLS_DIRECTLY;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct futex_call *futex = &site->futex;
	unsigned frame = is_in_slow_path(site) ? site->first : site->frame;
	// Deeper down, it is the initialiser that waits for something else.
	if (!futex->waiting || futex->op != FUTEX_WAIT ||
	    (futex->expected & STATE_MASK) != IN_PROGRESS ||
	    (frame > site->first && !site_frame_is(site, site->first, "futex_wait*")))
		return false;
	wait_on(ret, &kind_once, futex->address, sizeof(uint32_t));
	ret->partner = task_address(site->task, frame);
	return true;
}

static int count_in_registers(const struct trace_frame *frame, uint64_t value)
{
	int count = 0;
	for (int i = 0; i < MAX_SAVED_REGISTERS; i++)
		count += frame->known >> i & 1 && frame->saved[i] == value;
	return count;
}

// Whether the frame has a copy of value that it is not merely keeping for its caller.
static bool has_own_copy(const struct task *task, const struct trace_frame *frame, uint64_t value)
{
	uint8_t bytes[MAX_FRAME_BYTES];
	uint64_t word = pointer_size(task->process), size = frame[1].sp - frame->sp;
	if (size > sizeof(bytes) || !task_read(task, frame->sp, bytes, size))
		return false;
	int count = count_in_registers(frame, value);
	for (size_t at = 0; at + word <= size; at += word)
		count += image_pointer(task->process, bytes, at) == value;
	return count > count_in_registers(frame + 1, value);
}

static bool is_initialising(const struct task *task, const struct wait *once)
{
	struct extent function;
	if (!code_function(&task->process->code, once->partner, &function))
		return false;
	for (size_t i = site_of(task).first + 1; i + 1 < task->trace.frames.count; i++) {
		const struct trace_frame *frame = &task->trace.frames.at[i];
		if (!frame->exact && frame->pc > function.start && frame->pc <= function.end &&
		    frame_call(task, i) == CALLS_THROUGH_POINTER &&
		    has_own_copy(task, frame, once->address))
			return true;
	}
	return false;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint32_t word = image_u32(image, 0);
	if (word == 0 || word == DONE) {
		ret->state = LOCK_FREE;
	} else if ((word & STATE_MASK) == IN_PROGRESS) {
		ret->state = LOCK_HELD;
		reading_initialiser(ret, wait, is_initialising);
	} else {
		reading_invalid(ret, "not a once control: state=0x%x", word);
	}
}

const struct lock_family glibc_once = {
	.entry_points = "pthread_once pthread_once_slow pthread_once_slow.* call_once",
	.depth = 3,
	.recognise = recognise,
	.needs_image = true,
	.read = inspect,
};
