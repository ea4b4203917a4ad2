// libgomp's teams. Offsets come from the code of its public functions, and the few that do not
// are checked against memory before anyone is named.
#include "locks/glibc_thread.h"
#include "locks/gomp.h"

enum { PROLOGUE = 16 };
// A team starts with its size, and the state that its primary thread had before.
enum { TEAM_PARENT = 8 };
// A barrier counts down in one place inside a region, and in another at its end.
enum { BARRIER_AWAITED = 64, BARRIER_AWAITED_AT_END = 68, BARRIER_SIZE = 72 };
enum { WAITING_FOR_TASKS = 2, GENERATION_FLAGS = 7 };

// The first thread-local variable that a function loads.
static uint64_t first_thread_local(struct code *code, uint64_t runtime, const char *name)
{
	struct insn insns[PROLOGUE];
	uint64_t values[MAX_REGISTERS] = {0};
	size_t count = omp_decode(code, runtime, name, insns, PROLOGUE);
	for (const struct insn *insn = insns; insn < insns + count; insn++) {
		const struct operand *src = &insn->src;
		if (insn->op != INSN_MOVE || insn->dst.kind != OPERAND_REGISTER)
			continue;
		if (src->kind == OPERAND_MEMORY && src->per_thread) {
			if (src->reg == NO_REGISTER)
				return (uint64_t)src->value;
			return values[src->reg] ? values[src->reg] + (uint64_t)src->value : 0;
		}
		uint64_t *value = &values[insn->dst.reg];
		*value = src->kind == OPERAND_CONSTANT ? (uint64_t)src->value : 0;
		if (operand_is_global(src) &&
		    !target_read_pointer(code->target, (uint64_t)src->value, value))
			return 0;
	}
	return 0;
}

// The first constant that a function adds to a pointer.
static uint64_t first_member(struct code *code, uint64_t runtime, const char *name)
{
	struct insn insns[PROLOGUE];
	size_t count = omp_decode(code, runtime, name, insns, PROLOGUE);
	for (const struct insn *insn = insns; insn < insns + count; insn++) {
		if (insn->dst.kind != OPERAND_REGISTER ||
		    insn->dst.reg == code->arch->stack_pointer)
			continue;
		bool constant = insn->src.kind == OPERAND_CONSTANT;
		if ((insn->op == INSN_ADD && constant) ||
		    (insn->op == INSN_ADDRESS && insn->src.reg != NO_REGISTER))
			return (uint64_t)insn->src.value;
		if (insn->op == INSN_SUBTRACT && constant)
			return -(uint64_t)insn->src.value;
	}
	return 0;
}

static uint64_t global_lock(struct code *code, uint64_t runtime, const char *name)
{
	struct insn insns[PROLOGUE];
	size_t count = omp_decode(code, runtime, name, insns, PROLOGUE);
	for (const struct insn *insn = insns; insn < insns + count; insn++)
		if (insn->atomic && operand_is_global(&insn->dst))
			return (uint64_t)insn->dst.value;
	return 0;
}

static void derive(struct code *code, uint64_t runtime, void *ret)
{
	*(struct gomp_layout *)ret = (struct gomp_layout){
		.team = first_thread_local(code, runtime, "omp_get_num_threads"),
		.task = first_thread_local(code, runtime, "omp_in_final"),
		.barrier = first_member(code, runtime, "GOMP_barrier"),
		// The owner is the task's control variables, which this function reads.
		.owner = first_member(code, runtime, "GOMP_parallel_end"),
		.critical = global_lock(code, runtime, "GOMP_critical_start"),
		.atomic = global_lock(code, runtime, "GOMP_atomic_start"),
	};
}

struct gomp_layout gomp_layout(struct subject *subject, uint64_t runtime)
{
	struct gomp_layout layout;
	omp_layout(&subject->code, runtime, derive, &layout, sizeof(layout));
	return layout;
}

static uint64_t thread_local_of(const struct task *task, uint64_t offset)
{
	uint64_t pointer = offset && task->state != THREAD_EXITED ? task_thread_pointer(task) : 0;
	return pointer ? omp_pointer_at(task->subject, pointer + offset) : 0;
}

uint64_t gomp_barrier_of(const struct task *task, const struct gomp_layout *layout)
{
	uint64_t team = layout->barrier ? thread_local_of(task, layout->team) : 0;
	return team ? team + layout->barrier : 0;
}

const struct task *gomp_find_owner(struct subject *subject, const struct gomp_layout *layout,
				   uint64_t owner)
{
	const struct task *found = NULL;
	if (!layout->owner || owner <= layout->owner)
		return NULL;
	vec_each (task, &subject->tasks) {
		if (thread_local_of(*task, layout->task) != owner - layout->owner)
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
	if (task->wait.family && task->wait.role == ROLE_EVENT && task->wait.runtime)
		return false;
	uint64_t inner = thread_local_of(task, layout->team);
	// Of a nested team, only the primary thread, whose number is 0, belongs to the outer one.
	enum { NUMBER_AFTER_TEAM = 24 };
	uint64_t state = task_thread_pointer(task) + layout->team;
	for (int level = 0; inner && level < OMP_MAX_NESTING; level++) {
		if (inner == team)
			return true;
		if (omp_number_at(task->subject, state + NUMBER_AFTER_TEAM))
			return false;
		state = inner + TEAM_PARENT;
		inner = omp_pointer_at(task->subject, state);
	}
	return false;
}

// A team lists a semaphore of each member. The first is the word just before that list's address.
static uint64_t list_of_members(struct subject *subject, const struct gomp_layout *layout,
				uint64_t team)
{
	enum { MOST_SEARCHED = 256 };
	for (uint64_t at = 8; at < layout->barrier && at < MOST_SEARCHED; at += 8) {
		uint64_t list = omp_pointer_at(subject, team + at);
		if (list && omp_pointer_at(subject, list) == team + at - 8)
			return list;
	}
	return 0;
}

// The list of threads may be older than the team, so the evidence is each member's own control
// block: glibc clears its id when it ends, and in the child of a fork.
static unsigned count_vanished(struct subject *subject, const struct gomp_layout *layout,
			       uint64_t team, uint32_t size)
{
	uint64_t list = layout->task ? list_of_members(subject, layout, team) : 0;
	uint64_t semaphore = layout->task + 8;
	unsigned count = 0;
	for (uint64_t i = 1; list && i < size; i++) {
		uint64_t block = omp_pointer_at(subject, list + 8 * i) - semaphore;
		if (!glibc_is_thread_block(subject, block))
			continue;
		pid_t id = glibc_thread_id(subject, block);
		// A later thread may have been given the block, and then has no team.
		count += !id || !omp_pointer_at(subject, block + layout->team);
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
static int count_waiters(struct subject *subject, const struct wait *wait, uint32_t generation)
{
	int count = 0;
	vec_each (task, &subject->tasks) {
		if (!omp_is_at_barrier(*task, wait))
			continue;
		struct futex_call futex = futex_call_of(&(*task)->call);
		if (futex.waiting && (futex.expected ^ generation) > GENERATION_FLAGS)
			return -1;
		count++;
	}
	return count;
}

void gomp_inspect_barrier(struct subject *subject, const struct wait *wait, struct reading *ret)
{
	struct gomp_layout layout = gomp_layout(subject, wait->runtime);
	uint8_t image[BARRIER_SIZE];
	uint64_t team = wait->address - layout.barrier;
	ret->more_holders = true;
	if (!layout.barrier || !target_read(subject->target, wait->address, image, sizeof(image)))
		return;
	uint32_t size = image_u32(image, 0), generation = image_u32(image, GOMP_GENERATION);
	uint32_t awaited = image_u32(image, BARRIER_AWAITED);
	uint32_t awaited_at_end = image_u32(image, BARRIER_AWAITED_AT_END);
	if (size > OMP_MAX_TEAM || size != omp_number_at(subject, team) || awaited > size ||
	    awaited_at_end > size)
		return;
	if (wait->layout == OMP_REGION_START) {
		// Threads that are still starting have yet to enter the list.
		if (subject->tasks.count == 1 &&
		    count_vanished(subject, &layout, team, size) == size - 1)
			add_vanished(ret, size - 1, size);
		return;
	}
	uint32_t arrived =
		generation & WAITING_FOR_TASKS ? size : (size - awaited) + (size - awaited_at_end);
	int waiters = count_waiters(subject, wait, generation);
	ret->progress = generation;
	if (waiters < 0 || (uint32_t)waiters > arrived) {
		reading_note(ret, "opening");
		return;
	}
	ret->state = LOCK_HELD;
	reading_note(ret, "%u of %u threads have arrived", arrived, size);
	uint32_t found = (uint32_t)waiters;
	vec_each (task, &subject->tasks) {
		if (found < size && !omp_is_at_barrier(*task, wait) &&
		    is_member(*task, &layout, team)) {
			omp_add_late(ret, *task);
			found++;
		}
	}
	unsigned vanished = found < size ? count_vanished(subject, &layout, team, size) : 0;
	add_vanished(ret, vanished, size);
	ret->more_holders = found + vanished < size;
}
