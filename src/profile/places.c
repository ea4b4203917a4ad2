// The frames of a stack that a row is named by: the program's own, and the section.
#include <limits.h>
#include <sys/param.h>

#include "base/text.h"
#include "profile/cells.h"

static const char PACKAGED[] = "/usr/lib* /lib/* /lib32/* /lib64/* /usr/bin/* /usr/sbin/* /bin/* "
			       "/sbin/*";
// A program from the distribution may keep its own code in a library beside these.
static const char GENERAL_LIBRARIES[] =
	"libm.so* libm-2.* libmvec* libresolv* libnss_* libcrypt* libssl.* libz.* libzstd.* "
	"liblz4.* liblzma.* libbz2.* libsnappy.* libblas.* liblapack.* libopenblas* libquadmath.* "
	"libtcmalloc* libjemalloc* libnuma.* libaio.* liburing.*";

static bool is_library(const struct module_info *module)
{
	return name_matches(module->name, "*.so *.so.* [*");
}

void note_system_libraries(struct profile *profile, const struct process *process)
{
	const size_t state[] = {profile->summary.sources, (size_t)process->pid,
				process->modules.count, key_text(0, process->name)};
	if (!keyed_obtain(&profile->surveyed, &profile->arena, state, sizeof(state))->is_new)
		return;
	bool is_packaged = true;
	vec_each (module, &process->modules)
		is_packaged &= is_library(module) || name_matches(module->path, PACKAGED);
	vec_each (module, &process->modules)
		if (is_library(module) && (name_matches(module->name, GENERAL_LIBRARIES) ||
					   (!is_packaged && name_matches(module->path, PACKAGED))))
			keyed_obtain(&profile->system_libraries, &profile->arena, module->name,
				     strlen(module->name))
				->item = profile;
}

// A library that is linked statically shows only by the names that C reserves for it.
static bool is_system_frame(const struct profile *profile, const struct frame *frame)
{
	if (frame->language != LANGUAGE_NATIVE)
		return false;
	return starts_with(frame->function, "__") || starts_with(frame->file, "../sysdeps/") ||
	       (frame->module &&
		keyed_item(profile->system_libraries, frame->module, strlen(frame->module)));
}

// The first from there outwards that is no runtime's, or else the best that the stack has.
static int outside_runtime(const struct stack *stack, size_t first)
{
	for (size_t i = first; i < stack->count; i++)
		if (!stack->frames[i].runtime && !stack->frames[i].interpreter)
			return (int)i;
	return (int)(stack_own_frame(stack) - stack->frames);
}

static int own_frame(const struct profile *profile, const struct stack *stack, size_t first)
{
	int library = outside_runtime(stack, first);
	for (size_t i = (size_t)library; i < stack->count; i++) {
		const struct frame *frame = &stack->frames[i];
		if (!frame->runtime && !frame->interpreter && !is_system_frame(profile, frame))
			return (int)i;
	}
	return library;
}

// A function that was seen to wait for a lock of that name.
struct taker {
	const char *lock, *function, *module;
	uint64_t offset;
};

static struct taker taker_at(const struct cell_key *key, int index)
{
	const struct frame *frame = &key->stack->frames[index];
	return (struct taker){key->lock, frame->function, frame->module, frame->function_offset};
}

// The release may be in a wrapper too, or the snapshot may not say where it is. Then a function
// that is known to take this lock is the section.
static int holding_frame(const struct profile *profile, const struct cell_key *key, int releaser)
{
	enum { RELEASE_WRAPPERS = 3 };
	int first = MAX(releaser, 0);
	int end = MIN((int)key->stack->count,
		      releaser == NO_FRAME ? INT_MAX : releaser + RELEASE_WRAPPERS + 1);
	for (int i = first; i < end; i++) {
		struct taker taker = taker_at(key, i);
		if (keyed_item(profile->takers, &taker, sizeof(taker)))
			return i;
	}
	return releaser == NO_FRAME ? key->own : outside_runtime(key->stack, (size_t)releaser);
}

void place_cell(struct profile *profile, struct cell_key *key, const struct lock *lock, int frame,
		bool waits)
{
	key->own = key->section = NO_FRAME;
	if (!key->stack || !key->stack->count)
		return;
	key->own = own_frame(profile, key->stack, waits ? (size_t)frame : 0);
	key->lock = profile_name(profile, key->lock);
	if (!key->lock)
		return;
	if (!waits) {
		key->section = holding_frame(profile, key, frame);
		return;
	}
	key->section = outside_runtime(key->stack, (size_t)frame);
	struct taker taker = taker_at(key, key->section);
	// A runtime's lock, such as the GIL, is held wherever its holder is.
	if (lock && !lock->kind->name_says_kind && (taker.function || taker.offset))
		keyed_obtain(&profile->takers, &profile->arena, &taker, sizeof(taker))->item =
			profile;
}
