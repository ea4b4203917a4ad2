// The OpenMP parallel region that a thread is in.
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"
#include "profile/cells.h"

static const char OPENMP_RUNTIMES[] = "libgomp* libomp.so* libomp-* libiomp5*";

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

// A body that ends in a tail call leaves only its callee on the stack. A stripped one may be
// either.
static bool may_be_body(const struct frame *frame)
{
	return frame && (!frame->function || frame_region_suffix(frame));
}

static const char *region_running(struct profile *profile, const struct actor *actor)
{
	const struct frame *body = actor ? region_frame(actor->stack) : NULL;
	return may_be_body(body) ? region_started(profile, actor, name_region(profile, body))
				 : NULL;
}

// With no body in sight, a region goes by the call that entered it, which is at its pragma.
static const char *region_entered(struct profile *profile, const struct actor *actor)
{
	const struct frame *start = actor ? starting_frame(actor->stack) : NULL;
	if (!start)
		return NULL;
	return region_started(profile, actor, NULL)
		       ?: profile_name(profile, frame_place(start).text);
}

// At a region's last barrier its body has returned, so the rest of the team must tell.
static const char *region_of_team(struct profile *profile, const struct lock *barrier)
{
	const char *region = NULL;
	vec_each (holder, &barrier->holders)
		region = region ?: region_running(profile, holder->actor);
	vec_each (waiter, &barrier->waiters)
		region = region ?: region_running(profile, waiter->actor);
	vec_each (waiter, &barrier->waiters)
		region = region ?: region_entered(profile, waiter->actor);
	vec_each (holder, &barrier->holders)
		region = region ?: region_entered(profile, holder->actor);
	return region ?: UNKNOWN_REGION;
}

// While nobody is at a barrier, a thread's team is known only if its process has no other.
static const char *only_region(const struct sample *sample, pid_t pid)
{
	struct profile *profile = sample->profile;
	struct only_region *known = &profile->only_region;
	if (known->sample == profile->summary.samples && known->pid == pid)
		return known->name;
	const struct actor *starter = NULL;
	const char *region = NULL;
	size_t teams = 0;
	vec_each (actor, &sample->snapshot->actors) {
		if ((*actor)->pid != pid)
			continue;
		region = region ?: region_running(profile, *actor);
		if (starting_frame((*actor)->stack)) {
			starter = *actor;
			teams++;
		}
	}
	region = teams == 1 ? region ?: region_entered(profile, starter) : UNKNOWN_REGION;
	*known = (struct only_region){profile->summary.samples, pid, region};
	return region;
}

bool region_is_told_by_others(const struct actor *actor)
{
	const struct frame *body = region_frame(actor->stack);
	return body ? !may_be_body(body)
		    : actor->waits_for && actor->waits_for->kind == &kind_omp_barrier;
}

const char *region_of(const struct sample *sample, const struct actor *actor)
{
	struct profile *profile = sample->profile;
	const char *region = region_running(profile, actor);
	if (region || !region_is_told_by_others(actor))
		return region;
	if (actor->waits_for && actor->waits_for->kind == &kind_omp_barrier)
		return region_of_team(profile, actor->waits_for);
	vec_each (lock, &actor->holds)
		if ((*lock)->kind == &kind_omp_barrier)
			return region_of_team(profile, *lock);
	return only_region(sample, actor->pid);
}
