// Futures, latches, barriers, semaphores and atomic waits in libstdc++. Any thread may end them.
// All but the future are templates, which only the program's own symbols can name.
#include "base/text.h"
#include "locks/family.h"

enum layout { OWN_WORD, PROXY_WORD };
enum { MAX_FRAMES = 16 };

// The others are built on the last. After a tail call, only a template argument names them.
static const struct {
	const struct lock_kind *kind;
	const char *functions;
} templates[] = {
	{&kind_latch, "*std::latch::*"},
	{&kind_cxx_barrier, "std::barrier<* *std::__tree_barrier<*"},
	{&kind_semaphore, "std::counting_semaphore<* *std::__atomic_semaphore::*"},
	{&kind_atomic,
	 "std::__atomic_wait* std::__detail::__platform_wait* std::__detail::__waiter* "
	 "std::__detail::__wait_*"},
};

static bool recognise(const struct site *site, struct wait *ret)
{
	wait_on(ret, &kind_future, site->futex.address, sizeof(uint32_t));
	return site->futex.waiting;
}

static const struct lock_kind *kind_on_stack(const struct stack *stack)
{
	size_t best = ARRAY_SIZE(templates);
	for (size_t at = 0; at < stack->count && at < MAX_FRAMES && stack->frames[at].runtime; at++)
		for (size_t i = 0; i < best; i++)
			if (name_matches(stack->frames[at].function, templates[i].functions))
				best = i;
	return best < ARRAY_SIZE(templates) ? templates[best].kind : NULL;
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	const struct lock_kind *kind =
		site->futex.waiting ? kind_on_stack(site->task->stack) : NULL;
	if (!kind)
		return false;
	wait_on(ret, kind, site->futex.address, sizeof(uint32_t));
	struct elf_symbol symbol;
	if (symbols_object(site->process->symbols, ret->address, &symbol) &&
	    name_matches(symbol.name, "*__waiter_pool* *__waitable_state*")) {
		ret->layout = PROXY_WORD;
		ret->name = "libstdc++'s wait table";
	}
	return true;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	if (wait->layout == PROXY_WORD)
		reading_note(ret, "the address is that of a stand-in, which objects may share");
	else if (wait->kind == &kind_latch && image)
		reading_note(ret, "%u missing", image_u32(image, 0));
}

const struct lock_family cxx_events = {
	.entry_points = "_ZNSt28__atomic_futex_unsigned_base*_M_futex_wait_until*",
	.depth = 2,
	.recognise = recognise,
	.recognise_nameless = recognise_nameless,
	.read = inspect,
};
