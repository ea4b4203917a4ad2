// Any lock that is waited for by spinning on one word: pthread_spinlock_t, TBB's spin_mutex and
// spin_rw_mutex, and those that programs write for themselves. It is known by what the waiter's
// code does, so it needs no names.
#include <string.h>

#include "base/text.h"
#include "infer/spin.h"
#include "locks/tbb/tbb.h"

// Between tries, a waiter naps. A thread that sleeps for longer has a job that recurs.
static const long LONGEST_NAP_NS = 20L * 1000 * 1000;
enum { SEARCHED_FRAMES = 8 };
enum { TBB_RW, TBB_PLAIN };

static const struct library {
	const char *marks; // in the name of a frame, inlined or not
	const char *detail;
} libraries[] = {
	[TBB_RW] = {"tbb::*spin_rw_mutex*", "tbb::spin_rw_mutex"},
	[TBB_PLAIN] = {"tbb::*spin_mutex*", "tbb::spin_mutex"},
	{"*pthread_spin_*", "pthread_spinlock_t"},
};

static const char *library_of(const struct task *task, const struct spin *spin)
{
	const struct stack *stack = task->stack;
	for (size_t i = 0; i < stack->count && stack->frames[i].runtime; i++)
		for (size_t library = 0; library < ARRAY_SIZE(libraries); library++)
			if (name_matches(stack->frames[i].function, libraries[library].marks))
				return libraries[library].detail;
	if ((spin->size != 1 && spin->size != 8) || !tbb_backs_off(task, spin->frame))
		return NULL;
	return libraries[spin->size == 1 ? TBB_PLAIN : TBB_RW].detail;
}

static bool is_napping(const struct site *site)
{
	// nanosleep and clock_nanosleep have the time in different places.
	const struct syscall_state *call = &site->task->sample.call;
	uint64_t nap = call->args[call->args[0] >> 16 ? 0 : 2], seconds = 0;
	size_t field = call->narrow_time ? sizeof(uint32_t) : sizeof(uint64_t);
	uint32_t nanoseconds; // the rest of a wide field may be padding
	return call->id == CALL_SLEEP && task_read(site->task, nap, &seconds, field) &&
	       task_read(site->task, nap + field, &nanoseconds, sizeof(nanoseconds)) && !seconds &&
	       nanoseconds <= LONGEST_NAP_NS;
}

// The frame to start from, or -1. libc and the runtimes also spin, on the way to sleeping, and
// their own families speak for them.
static int first_frame(const struct site *site)
{
	const struct trace *trace = &site->task->trace;
	if (site_find(site, "pthread_spin_lock pthread_spin_trylock", 1) == 0)
		return 0;
	for (unsigned i = 0;
	     i < SEARCHED_FRAMES && i < trace->frames.count && !trace->frames.at[i].signal; i++)
		if (!is_system_code(&site->process->code, task_address(site->task, i)))
			return (int)i;
	return -1;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct task *task = site->task;
	bool on_cpu = site_is_on_cpu(site);
	int first = on_cpu || is_napping(site) ? first_frame(site) : -1;
	struct spin spin = {0};
	bool retries = first >= 0 && on_cpu && tbb_waits_for_entry(site, (size_t)first, &spin);
	bool spins = retries || (first >= 0 && find_spin(task, (unsigned)first, &spin));
	// Of a thread that job control has stopped, /proc gives only two registers.
	ret->wants_registers |= spin.lacks_register || (on_cpu && task->sample.blocked);
	if (!spins)
		return false;
	wait_on(ret, &kind_spinlock, spin.word, spin.size);
	ret->mode = spin.mode;
	ret->timed = spin.bounded;
	ret->spinning = ret->polling = ret->resumes_in_place = true;
	ret->inner_frames = spin.frame;
	ret->layout = (int)spin.style;
	ret->detail = library_of(task, &spin);
	return true;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	if (!image)
		return;
	uint64_t word = 0;
	memcpy(&word, image, wait->size);
	enum word_style style = (enum word_style)wait->layout;
	if (style == WORD_COUNTS_UP) {
		reading_detail(ret, "ticket");
		ret->progress = word;
	} else if (style == WORD_RISES_TO_ONE ? (int32_t)word > 0 : word == 0) {
		ret->state = LOCK_FREE;
		return;
	}
	ret->state = LOCK_HELD;
	reading_seek(ret, wait->address, wait->size, word, HOLDERS_UNCOUNTED, MODE_EXCLUSIVE)
		->style = style;
}

const struct lock_family any_spinlock = {.recognise_nameless = recognise, .read = inspect};
