// pthread_join and its like sleep on a word in the other thread's control block, which the kernel
// clears when that thread ends. The word was the thread's id until glibc 2.43 made it a state.
#include "locks/glibc/frames.h"
#include "locks/glibc/thread.h"
#include "locks/posix.h"

enum layout { WORD_IS_ID, WORD_IS_STATE };
enum { LAST_JOINABLE_STATE = 2 };

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct futex_call *futex = &site->futex;
	// The kernel's wake-up is never a private one.
	if (!futex->waiting || futex->is_private || !futex->expected ||
	    futex->expected > LARGEST_TID)
		return false;
	wait_on(ret, &kind_join, futex->address, sizeof(uint32_t));
	// In a new PID namespace an id can be as small as a state, but the block then agrees.
	ret->layout = futex->expected > LAST_JOINABLE_STATE ? WORD_IS_ID : WORD_IS_STATE;
	ret->partner = ret->layout == WORD_IS_ID
			       ? futex->expected
			       : thread_block_around(site->process->target, futex->address);
	return true;
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	if (!site->futex.waiting || !site_is_nameless(site) || !recognise(site, ret))
		return false;
	pid_t id = glibc_thread_id(site->process,
				   thread_block_around(site->process->target, ret->address));
	return id && (ret->layout == WORD_IS_STATE || (uint64_t)id == ret->partner);
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint32_t word = image_u32(image, 0), id = word == wait->partner ? word : 0;
	if (wait->layout == WORD_IS_STATE)
		id = (uint32_t)glibc_thread_id(ret->process, wait->partner);
	reading_join(ret, word, id);
}

const struct lock_family glibc_join = {
	.entry_points = "pthread_join pthread_timedjoin_np* pthread_clockjoin_np* thrd_join "
			"pthread_clockjoin_ex pthread_timedjoin_ex",
	.depth = 6,
	.recognise = recognise,
	.recognise_nameless = recognise_nameless,
	.needs_image = true,
	.read = inspect,
};
