// GCC's OpenMP runtime: which wait a thread is in, and who holds a lock.
#include "locks/openmp/gomp_frames.h"
#include "locks/openmp/gomp_team.h"

enum { NEST_DEPTH = 4, NEST_OWNER = 8 };

// The program reaches the slow path by a jump from a public function. The runtime calls it.
static bool is_called_by_runtime(const struct gomp_stack *stack)
{
	return gomp_place_at(stack, 1) != OUTSIDE &&
	       frame_call(stack->task, stack->frame[1]) == CALLS_DIRECTLY;
}

static bool recognise_lock(const struct site *site, const struct gomp_stack *stack,
			   const struct gomp_layout *layout, struct wait *ret)
{
	uint64_t address = site->futex.address ?: gomp_spun_on(stack);
	if (!address)
		return false;
	if (gomp_level_is_in(stack, 1, "omp_set_nest_lock gomp_set_nest_lock_30")) {
		omp_wait(site, OMP_NEST_LOCK, address, stack->frame[2], ret);
		ret->size = NEST_OWNER + pointer_size(site->process);
		return true;
	}
	enum omp_wait_type type = OMP_LOCK;
	if (address == layout->critical)
		type = OMP_UNNAMED_CRITICAL;
	else if (address == layout->atomic)
		type = OMP_ATOMIC;
	else if (is_called_by_runtime(stack))
		type = OMP_INTERNAL_LOCK;
	else if (symbol_matches(gomp_called_as(stack, 0), "GOMP_critical_name_start") ||
		 omp_critical_name(site->process, address))
		type = OMP_CRITICAL;
	return omp_wait(site, type, address, stack->frame[1], ret);
}

// Whether the wait was called by the function in which a worker spends its life.
static bool is_between_regions(const struct gomp_stack *stack)
{
	const struct task *task = stack->task;
	if (gomp_place_at(stack, 1) == OUTSIDE || gomp_place_at(stack, 2) != OUTSIDE ||
	    task->trace.frames.count <= stack->frame[2])
		return false;
	return is_system_code(&task->process->code, task_address(task, stack->frame[2])) ||
	       gomp_level_is_in(stack, 1, "gomp_thread_start");
}

static enum omp_wait_type type_of_other_wait(const struct gomp_stack *stack)
{
	static const char ordered[] = "GOMP_*ordered* GOMP_doacross*";
	for (unsigned level = 0; level < 2; level++)
		if (symbol_matches(gomp_called_as(stack, level), ordered) ||
		    gomp_level_is_in(stack, level, ordered))
			return OMP_ORDERED;
	if (gomp_place_at(stack, 1) == OUTSIDE)
		return OMP_NO_WAIT;
	if (gomp_level_is_in(stack, 1, "GOMP_task*") || gomp_level_is_in(stack, 2, "GOMP_task*"))
		return OMP_TASKWAIT;
	if (is_between_regions(stack))
		return OMP_IDLE;
	return gomp_level_is_in(stack, 2, "GOMP_parallel*") ? OMP_REGION_START : OMP_NO_WAIT;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct task *task = site->task;
	struct gomp_stack stack;
	// The same functions also wake the others.
	if ((task->sample.call.id != CALL_NONE && !site->futex.waiting) ||
	    !gomp_stack_of(site, &stack))
		return false;
	enum gomp_place place = gomp_place_at(&stack, 0);
	const struct module *runtime = task_module(task, stack.frame[0]);
	if (!runtime)
		return false;
	struct gomp_layout layout = gomp_layout(site->process, runtime->start);
	if (place >= IN_MUTEX)
		return recognise_lock(site, &stack, &layout, ret);
	enum omp_wait_type type = place == IN_OTHER_WAIT ? type_of_other_wait(&stack) : OMP_BARRIER;
	if (type == OMP_BARRIER && is_called_by_runtime(&stack) &&
	    (is_between_regions(&stack) ||
	     gomp_level_is_in(&stack, 1, "gomp_team_end GOMP_parallel_end")))
		type = OMP_REGION_END;
	uint64_t address = 0;
	if (place == IN_TEAM_BARRIER && site->futex.waiting)
		address = site->futex.address - GOMP_GENERATION;
	else if (place == IN_TEAM_BARRIER || type == OMP_REGION_START)
		address = gomp_barrier_of(task, &layout);
	return type != OMP_NO_WAIT && omp_wait(site, type, address, stack.frame[1], ret);
}

static const struct omp_calls calls[OMP_BARRIER] = {
	[OMP_LOCK] = {"omp_set_lock* omp_test_lock*", "omp_unset_lock*", 0},
	// Fortran's names take a pointer to a pointer, and are followed instead.
	[OMP_NEST_LOCK] = {"omp_set_nest_lock omp_test_nest_lock", "omp_unset_nest_lock", 0},
	[OMP_CRITICAL] = {"GOMP_critical_name_start", "GOMP_critical_name_end", 0},
	[OMP_UNNAMED_CRITICAL] = {"GOMP_critical_start", "GOMP_critical_end", -1},
	[OMP_ATOMIC] = {"GOMP_atomic_start", "GOMP_atomic_end", -1},
};

static void inspect_lock(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint32_t word = image ? image_u32(image, 0) : 0;
	if (!image || (word > 1 && word != UINT32_MAX)) {
		reading_invalid(ret, "not an OpenMP lock: word=0x%x", word);
		return;
	}
	ret->state = word ? LOCK_HELD : LOCK_FREE;
	if (!word || wait->layout == OMP_INTERNAL_LOCK)
		return;
	const struct task *owner = NULL;
	if (wait->layout == OMP_NEST_LOCK) {
		owner = gomp_find_owner(ret->process, wait->runtime,
					image_pointer(ret->process, image, NEST_OWNER));
		if (image_u32(image, NEST_DEPTH) > 1)
			reading_note(ret, "set %u times", image_u32(image, NEST_DEPTH));
	}
	// 1 is held with nobody asleep, for which an unlock wakes nobody.
	reading_seek(ret, wait->address, sizeof(word), 1, 0, MODE_EXCLUSIVE);
	omp_add_holder(wait, owner, calls, ret);
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	omp_describe(wait, ret);
	if (wait->kind->role == ROLE_LOCK)
		inspect_lock(wait, image, ret);
	else if (wait->address)
		gomp_inspect_barrier(wait, ret);
}

const struct lock_family gomp_waits = {
	.recognise_nameless = recognise,
	.refine = recognise, // its futex calls can look like those of glibc's own locks
	.revisit = omp_revisit,
	.read = inspect,
};
