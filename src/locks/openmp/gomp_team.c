// libgomp's teams. Offsets come from the code of its public functions, and the few that do not
// are checked against memory before anyone is named.
#include "locks/openmp/gomp_team.h"

#include "infer/dry_run.h"
#include "locks/glibc/thread.h"

enum { LARGEST_TLS = 1 << 24, LARGEST_OBJECT = 4096 };
// A team starts with its size, and the state that its primary thread had before.
enum { TEAM_PARENT = 8 };
// A barrier counts down in one place inside a region, and in another at its end.
enum { BARRIER_AWAITED = 64, BARRIER_AWAITED_AT_END = 68, BARRIER_SIZE = 72 };
enum { WAITING_FOR_TASKS = 2, GENERATION_FLAGS = 7 };

// Runs a function up to its first load of a thread-local variable, and returns where that is.
static uint64_t run_to_thread_local(struct dry_run *run, struct process_state *process,
				    uint64_t runtime, const char *name)
{
	dry_run_begin(run, process, runtime, name);
	while (dry_run_step(run)) {
		uint64_t offset = dry_run_loaded_from(run) - PRETEND_THREAD_POINTER;
		if (offset + LARGEST_TLS < 2 * (uint64_t)LARGEST_TLS)
			return offset;
	}
	return 0;
}

// The first constant that a function adds to the pointer in such a variable.
static uint64_t first_member(struct process_state *process, uint64_t runtime, const char *name)
{
	struct dry_run run;
	if (!run_to_thread_local(&run, process, runtime, name))
		return 0;
	dry_run_pretend(&run);
	while (dry_run_step(&run)) {
		if (run.insn.dst.kind != OPERAND_REGISTER)
			continue;
		struct value result = run.machine.registers[run.insn.dst.reg];
		if (result.known == 8 && result.bits - PRETEND_OBJECT - 1 < LARGEST_OBJECT)
			return result.bits - PRETEND_OBJECT;
	}
	return 0;
}

static void derive(struct process_state *process, uint64_t runtime, void *ret)
{
	struct gomp_layout *layout = ret;
	struct dry_run run;
	layout->team = run_to_thread_local(&run, process, runtime, "omp_get_num_threads");
	layout->task = run_to_thread_local(&run, process, runtime, "omp_in_final");
	layout->barrier = first_member(process, runtime, "GOMP_barrier");
	// The owner is the task's control variables, which this function reads.
	layout->owner = first_member(process, runtime, "GOMP_parallel_end");
	layout->critical = first_lock_taken(process, runtime, "GOMP_critical_start");
	layout->atomic = first_lock_taken(process, runtime, "GOMP_atomic_start");
}

struct gomp_layout gomp_layout(struct process_state *process, uint64_t runtime)
{
	struct gomp_layout layout;
	omp_layout(process, runtime, derive, &layout, sizeof(layout));
	return layout;
}

static uint64_t thread_local_of(const struct task *task, uint64_t offset)
{
	uint64_t pointer =
		offset && task->sample.state != THREAD_EXITED ? task_thread_pointer(task) : 0;
	return pointer ? pointer_at(task->process, pointer + offset) : 0;
}

uint64_t gomp_barrier_of(const struct task *task, const struct gomp_layout *layout)
{
	uint64_t team = layout->barrier ? thread_local_of(task, layout->team) : 0;
	return team ? team + layout->barrier : 0;
}

const struct task *gomp_find_owner(struct process_state *process, uint64_t runtime, uint64_t owner)
{
	struct gomp_layout layout = gomp_layout(process, runtime);
	const struct task *found = NULL;
	if (!layout.owner || owner <= layout.owner)
		return NULL;
	vec_each (task, &process->tasks) {
		if (thread_local_of(*task, layout.task) != owner - layout.owner)
			continue;
		if (found)
			return NULL;
		found = *task;
	}
	return found;
}

static bool is_member(const struct task *task, const struct gomp_layout *layout, uint64_t team)
{
	// An idle worker still points to its last team.
	if (task->wait.family && task->wait.kind->role == ROLE_EVENT && task->wait.runtime)
		return false;
	uint64_t inner = thread_local_of(task, layout->team);
	// Of a nested team, only the primary thread, whose number is 0, belongs to the outer one.
	const uint64_t number_after_team = 3ULL * pointer_size(task->process);
	uint64_t state = task_thread_pointer(task) + layout->team;
	for (int level = 0; inner && level < OMP_MAX_NESTING; level++) {
		if (inner == team)
			return true;
		if (number_at(task->process, state + number_after_team))
			return false;
		state = inner + TEAM_PARENT;
		inner = pointer_at(task->process, state);
	}
	return false;
}

// A team lists a semaphore of each member. The first is the word just before that list's address.
static uint64_t list_of_members(struct process_state *process, const struct gomp_layout *layout,
				uint64_t team)
{
	enum { MOST_SEARCHED = 256 };
	const uint64_t word = pointer_size(process);
	for (uint64_t at = 8; at < layout->barrier && at < MOST_SEARCHED; at += word) {
		uint64_t list = pointer_at(process, team + at);
		if (list && pointer_at(process, list) == team + at - word)
			return list;
	}
	return 0;
}

// The list of threads may be older than the team, so the evidence is each member's own control
// block: glibc clears its id when it ends, and in the child of a fork.
static unsigned count_vanished(struct process_state *process, const struct gomp_layout *layout,
			       uint64_t team, uint32_t size)
{
	uint64_t list = layout->task ? list_of_members(process, layout, team) : 0;
	uint64_t semaphore = layout->task + pointer_size(process);
	unsigned count = 0;
	for (uint64_t i = 1; list && i < size; i++) {
		uint64_t pointer =
			pointer_at(process, list + i * pointer_size(process)) - semaphore;
		uint64_t block = thread_block_of(process, pointer);
		if (!is_thread_block(process->target, block))
			continue;
		pid_t id = glibc_thread_id(process, block);
		// A later thread may have been given the block, and then has no team.
		count += !id || !pointer_at(process, pointer + layout->team);
	}
	return count;
}

static void add_vanished(struct reading *reading, unsigned count, uint32_t size)
{
	if (!count)
		return;
	reading_note(reading, "%u of the team's %u threads no longer exist", count, size);
	vec_push(&reading->claims,
		 (struct claim){.gone = true,
				.mode = MODE_SHARED,
				.reason = "does not exist: the team's other threads stayed in the "
					  "parent when this process was forked, or have exited"});
}

// How many threads are seen to wait; -1 if one sleeps on though the barrier has opened.
static int count_waiters(struct process_state *process, const struct wait *wait,
			 uint32_t generation)
{
	int count = 0;
	vec_each (task, &process->tasks) {
		if (!omp_is_at_barrier(*task, wait))
			continue;
		struct futex_call futex = futex_call_of(&(*task)->sample.call);
		if (futex.waiting && (futex.expected ^ generation) > GENERATION_FLAGS)
			return -1;
		count++;
	}
	return count;
}

void gomp_inspect_barrier(const struct wait *wait, struct reading *ret)
{
	struct process_state *process = ret->process;
	struct gomp_layout layout = gomp_layout(process, wait->runtime);
	uint8_t image[BARRIER_SIZE];
	uint64_t team = wait->address - layout.barrier;
	ret->more_holders = true;
	if (!layout.barrier || !target_read(process->target, wait->address, image, sizeof(image)))
		return;
	uint32_t size = image_u32(image, 0), generation = image_u32(image, GOMP_GENERATION);
	uint32_t awaited = image_u32(image, BARRIER_AWAITED);
	uint32_t awaited_at_end = image_u32(image, BARRIER_AWAITED_AT_END);
	if (size > OMP_MAX_TEAM || size != number_at(process, team) || awaited > size ||
	    awaited_at_end > size)
		return;
	if (wait->layout == OMP_REGION_START) {
		// Threads that are still starting have yet to enter the list.
		if (process->tasks.count == 1 &&
		    count_vanished(process, &layout, team, size) == size - 1)
			add_vanished(ret, size - 1, size);
		return;
	}
	uint32_t arrived =
		generation & WAITING_FOR_TASKS ? size : (size - awaited) + (size - awaited_at_end);
	int waiters = count_waiters(process, wait, generation);
	ret->progress = generation;
	if (waiters < 0 || (uint32_t)waiters > arrived) {
		reading_note(ret, "opening");
		return;
	}
	ret->state = LOCK_HELD;
	reading_note(ret, "%u of %u threads have arrived", arrived, size);
	uint32_t found = (uint32_t)waiters;
	vec_each (task, &process->tasks) {
		if (found < size && !omp_is_at_barrier(*task, wait) &&
		    is_member(*task, &layout, team)) {
			omp_add_late(ret, *task);
			found++;
		}
	}
	unsigned vanished = found < size ? count_vanished(process, &layout, team, size) : 0;
	add_vanished(ret, vanished, size);
	ret->more_holders = found + vanished < size;
}
