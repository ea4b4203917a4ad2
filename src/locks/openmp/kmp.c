// LLVM's OpenMP runtime. Its waits are several nameless calls deep, and yield or sleep on a
// condition variable, so the innermost public function says what they are for.
#include "locks/openmp/kmp.h"

#include "base/text.h"
#include "code/functions.h"
#include "infer/calls.h"

// Beyond the types of wait, which stand for their entry points.
enum { IN_RUNTIME = 64, IN_LIBC, IN_PROGRAM, AT_WORK };

static const struct {
	const char *functions;
	unsigned place;
} entry_points[] = {
	{"__kmp_invoke_microtask __kmp_fork_call __kmpc_omp_task __kmpc_omp_task_alloc", AT_WORK},
	{"__kmpc_set_lock", OMP_LOCK},
	{"__kmpc_set_nest_lock", OMP_NEST_LOCK},
	{"__kmpc_critical_with_hint __kmpc_critical", OMP_CRITICAL},
	{"__kmpc_atomic_* GOMP_atomic_start", OMP_ATOMIC},
	{"__kmpc_barrier* __kmpc_cancel_barrier __kmpc_copyprivate* __kmpc_reduce* "
	 "__kmpc_end_reduce GOMP_barrier* GOMP_loop_end GOMP_sections_end",
	 OMP_BARRIER},
	{"__kmpc_fork_call* __kmpc_fork_teams* GOMP_parallel_end*", OMP_REGION_END},
	{"__kmpc_ordered* __kmpc_doacross_wait*", OMP_ORDERED},
	{"__kmpc_omp_taskwait* __kmpc_end_taskgroup* __kmpc_omp_wait_deps*", OMP_TASKWAIT},
};

static unsigned find_place(struct code *code, uint64_t address)
{
	const struct module *module = target_module(code->target, address);
	if (!module || !name_matches(module->name, "libomp.so* libomp-* libomp5* libiomp5*"))
		return is_system_code(code, address) ? IN_LIBC : IN_PROGRAM;
	for (size_t i = 0; i < ARRAY_SIZE(entry_points); i++)
		if (code_is_in(code, address, entry_points[i].functions))
			return entry_points[i].place;
	return IN_RUNTIME;
}

static unsigned place_of(const struct task *task, unsigned frame)
{
	return omp_place(task, frame, find_place, IN_PROGRAM);
}

// A worker waits in the same place at the end of a region and between regions.
static bool recognise_worker(const struct site *site, uint64_t runtime, uint64_t record,
			     unsigned inner_frames, struct wait *ret)
{
	uint64_t team = kmp_active_team(site->process, runtime, record);
	omp_wait(site, team ? OMP_REGION_END : OMP_IDLE, team, inner_frames, ret);
	ret->partner = record;
	return true;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct task *task = site->task;
	if (task->sample.call.id != CALL_NONE && task->sample.call.id != CALL_YIELD &&
	    task->sample.call.id != CALL_FUTEX)
		return false;
	unsigned first = 0;
	while (first < OMP_MAX_FRAMES && place_of(task, first) == IN_LIBC)
		first++;
	unsigned entry = first;
	while (entry < OMP_MAX_FRAMES && place_of(task, entry) == IN_RUNTIME)
		entry++;
	unsigned place = place_of(task, entry);
	if (entry == OMP_MAX_FRAMES || place == AT_WORK || place == IN_PROGRAM)
		return false;
	const struct module *module =
		target_module(site->process->target, frame_address(&task->trace.frames.at[first]));
	if (!module)
		return false;
	uint64_t runtime = module->start;
	if (place == IN_LIBC) // which started the thread, unless it is running exit handlers
		return task->trace.frames.count - entry <= 3 &&
		       task->sample.tid != site->process->target->pid &&
		       recognise_worker(site, runtime, kmp_record_of(task, runtime), entry, ret);
	if (omp_is_lock(place))
		return kmp_recognise_lock(site, runtime, place, entry, ret);
	if (place == OMP_ORDERED || place == OMP_TASKWAIT)
		return omp_wait(site, place, 0, entry + 1, ret);
	return entry > 0 &&
	       omp_wait(site, place,
			kmp_active_team(site->process, runtime, kmp_record_of(task, runtime)),
			entry + 1, ret);
}

// A region can end without waking its workers.
static void revisit(const struct task *task, struct wait *wait)
{
	omp_revisit(task, wait);
	struct site site = site_of(task);
	if (wait->family == &kmp_waits && wait->kind->role != ROLE_LOCK && wait->partner)
		recognise_worker(&site, wait->runtime, wait->partner, wait->inner_frames, wait);
}

static void inspect(struct process_state *process, const struct wait *wait, const uint8_t *image,
		    struct reading *ret)
{
	omp_describe(wait, ret);
	if (wait->kind->role == ROLE_LOCK)
		kmp_inspect_lock(process, wait, image, ret);
	else if (wait->address)
		kmp_inspect_barrier(process, wait, ret);
}

const struct lock_family kmp_waits = {
	.needs_64_bits = true,
	.recognise_nameless = recognise,
	.refine = recognise, // it sleeps on condition variables of its own
	.revisit = revisit,
	.read = inspect,
};
