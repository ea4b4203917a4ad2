// The small locks that glibc takes for itself: one word, which is 0, 1, or 2 when contended.
// Only the list of open streams records an owner.
#include <stdio.h>

#include "base/intern.h"
#include "code/functions.h"
#include "locks/glibc/frames.h"
#include "locks/glibc/names.h"
#include "locks/glibc/thread.h"

static const char *name_after_call(const struct site *site)
{
	const char *call = site_glibc_call(site);
	if (!call || symbol_matches(call, "lll_*"))
		return NULL;
	char name[96];
	snprintf(name, sizeof(name), "libc lock in %s", call);
	return intern(name);
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	if (!site_waits_like_small_lock(site))
		return false;
	bool in_glibc = site_waits_in_glibc(site);
	if (!in_glibc && !site_is_nameless(site))
		return false;
	ret->kind = &kind_libc_lock;
	ret->address = site->futex.address;
	ret->name = glibc_arena_name(site->process, ret->address);
	if (!ret->name && !in_glibc)
		return false;
	if (!ret->name)
		ret->name = glibc_guard_name(site, ret->address) ?: name_after_call(site);
	ret->size =
		ret->name == STDIO_LIST_LOCK ? owned_lock_size(site->process) : sizeof(uint32_t);
	return true;
}

static void inspect(struct process_state *process, const struct wait *wait, const uint8_t *image,
		    struct reading *ret)
{
	if (wait->size == owned_lock_size(process)) {
		glibc_read_owned_lock(process, wait, image, ret);
		return;
	}
	uint32_t word = image_u32(image, 0);
	ret->state = word > 2 ? LOCK_INVALID : word ? LOCK_HELD : LOCK_FREE;
	if (ret->state == LOCK_INVALID)
		reading_note(ret, "not a lock: word=0x%x", word);
	else if (word)
		reading_seek(ret, wait->address, sizeof(word), word, 1, MODE_EXCLUSIVE)->internal =
			true;
}

const struct lock_family glibc_internal = {
	.recognise_nameless = recognise_nameless, .needs_image = true, .read = inspect};
