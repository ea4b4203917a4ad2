// The frames of a stack that a row is named by: the program's own, the section and the region.
#include <limits.h>
#include <stdio.h>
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
static const char OPENMP_RUNTIMES[] = "libgomp* libomp.so* libomp-* libiomp5*";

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

static bool is_openmp(const struct frame *frame)
{
	return name_matches(frame->module, OPENMP_RUNTIMES) ||
	       name_matches(frame->function, "GOMP_* gomp_* __kmp_* __kmpc_*");
}

// The runtime calls a region's body as a function. It calls tasks too, further in.
static const struct frame *region_frame(const struct stack *stack)
{
	for (size_t i = stack->count; i-- > 1;)
		if (!stack->frames[i - 1].runtime && is_openmp(&stack->frames[i]))
			return &stack->frames[i - 1];
	return NULL;
}

static const char *name_region(struct profile *profile, const struct frame *body)
{
	const char *suffix = frame_region_suffix(body);
	struct frame_text name = frame_function(body);
	struct frame start = {.file = body->file, .line = body->region_line};
	if (suffix && suffix > body->function && start.file && start.line)
		snprintf(name.text, sizeof(name.text), "%.*s (%.120s)",
			 MIN((int)(suffix - body->function), 380), body->function,
			 frame_line(&start).text);
	return profile_name(profile, name.text);
}

// The frame from which a team's first thread entered the region; NULL for the other threads.
static const struct frame *starting_frame(const struct stack *stack)
{
	for (size_t i = stack->count; i-- > 1;)
		if (is_openmp(&stack->frames[i - 1]))
			return stack->frames[i].runtime ? NULL : &stack->frames[i];
	return NULL;
}

// Remembers which region is entered from there, or recalls it if region is NULL.
static const char *region_started(struct profile *profile, const struct actor *actor,
				  const char *region)
{
	const struct frame *start = starting_frame(actor->stack);
	if (!start)
		return region;
	const uint64_t key[] = {profile->summary.sources, (uint64_t)actor->pid, start->pc};
	struct keyed *known = keyed_obtain(&profile->regions, &profile->arena, key, sizeof(key));
	if (region)
		known->item = (char *)region;
	return known->item;
}

static const char *region_running(struct profile *profile, const struct actor *actor)
{
	const struct frame *body = actor ? region_frame(actor->stack) : NULL;
	return body ? region_started(profile, actor, name_region(profile, body)) : NULL;
}

// At a region's last barrier its body has returned, so the rest of the team must tell.
static const char *region_of_team(struct profile *profile, const struct lock *barrier)
{
	const char *region = NULL;
	vec_each (holder, &barrier->holders)
		region = region ?: region_running(profile, holder->actor);
	vec_each (waiter, &barrier->waiters)
		region = region ?: region_started(profile, waiter->actor, NULL);
	vec_each (holder, &barrier->holders)
		if (holder->actor)
			region = region ?: region_started(profile, holder->actor, NULL);
	return region ?: UNKNOWN_REGION;
}

const char *region_of(struct profile *profile, const struct actor *actor)
{
	const char *region = region_running(profile, actor);
	if (region || !actor->waits_for || actor->waits_for->kind != &kind_omp_barrier)
		return region;
	return region_of_team(profile, actor->waits_for);
}
