// The guard of a function-local static in libstdc++. It records that some thread is running the
// initialiser, and not which.
#include <linux/futex.h>

#include "base/intern.h"
#include "base/text.h"
#include "locks/family.h"

enum { DONE = 1, PENDING = 1 << 8, AWAITED = 1 << 16, SIZE = 8 };

static const char *name_variable(struct process_state *process, uint64_t guard)
{
	static const char prefix[] = "guard variable for ";
	const char *name = symbols_variable(process->symbols, guard, SIZE);
	if (!starts_with(name, prefix))
		return NULL;
	AUTO_FREE char *text = format_string("static %s", name + sizeof(prefix) - 1);
	return intern(text);
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct futex_call *futex = &site->futex;
	if (!futex->waiting || futex->op != FUTEX_WAIT || futex->expected != (PENDING | AWAITED))
		return false;
	wait_on(ret, &kind_static_guard, futex->address, SIZE);
	ret->name = name_variable(site->process, futex->address);
	return true;
}

// For a stripped program that has libstdc++ linked in.
static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	const struct futex_call *futex = &site->futex;
	return futex->waiting && !futex->is_private && !futex->timed &&
	       futex->address % SIZE == 0 && target_module(site->process->target, futex->address) &&
	       recognise(site, ret);
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint32_t word = image_u32(image, 0);
	if (word & ~(uint32_t)(DONE | PENDING | AWAITED))
		reading_invalid(ret, "not a guard: word=0x%x", word);
	else
		ret->state = word & PENDING ? LOCK_HELD : LOCK_FREE;
	if (ret->state == LOCK_HELD)
		rule_calls(reading_seek(ret, wait->address, sizeof(word), word, 1, MODE_EXCLUSIVE),
			   wait->address, "cxa_guard_acquire", "cxa_guard_release cxa_guard_abort");
}

const struct lock_family cxx_guard = {
	.entry_points = "cxa_guard_acquire",
	.depth = 2,
	.recognise = recognise,
	.recognise_nameless = recognise_nameless,
	.needs_image = true,
	.read = inspect,
};
