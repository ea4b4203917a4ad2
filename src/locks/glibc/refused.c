// A priority-inheritance mutex that the kernel refused to wait for, because that would close a
// cycle or because its owner has exited. glibc then parks the thread on nothing and forgets the
// mutex, so we look for it: in the caller's argument, and failing that in memory.
#include <linux/futex.h>

#include "locks/glibc/mutex.h"
#include "process/words.h"

enum { MAX_CHAIN = 1024 };
enum { MAX_SCANNED_BYTES = 64 << 20, NEAR_STACK_BYTES = 512 };
enum layout { NOT_SEARCHED, SEARCHED };

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct task *task = site->task;
	// It used pause and nanosleep until glibc 2.31, and since then a zero on its own stack.
	bool parked =
		site->futex.waiting
			? site->futex.op != FUTEX_LOCK_PI && !site->futex.expected &&
				  site->futex.address - task->trace.frames.at[0].sp <
					  NEAR_STACK_BYTES
			: task->sample.call.id == CALL_PAUSE || task->sample.call.id == CALL_SLEEP;
	ret->kind = &kind_mutex;
	ret->key = (uint64_t)task->sample.tid;
	ret->timed |= task->sample.call.id == CALL_SLEEP;
	return parked;
}

// The address of the futex that the kernel lets this thread wait for, or 0.
static uint64_t awaited_in_kernel(const struct task *task)
{
	struct futex_call futex = futex_call_of(&task->sample.call);
	return task->sample.blocked && futex.op == FUTEX_LOCK_PI ? futex.address : 0;
}

// Whether the kernel would refuse this mutex to the task.
static bool would_be_refused(const struct task *task, const struct mutex_image *mutex)
{
	uint32_t word = mutex->word;
	if (!(mutex->kind & MUTEX_INHERIT) || !mutex_is_well_formed(mutex) || !mutex_owner(mutex))
		return false;
	for (int steps = 0; steps < MAX_CHAIN; steps++) {
		const struct task *owner =
			process_inner_task(task->process, (pid_t)(word & FUTEX_TID_MASK));
		if (owner == task)
			return true;
		// The kernel marks a mutex as waited for before it looks at another owner.
		if (!(word & FUTEX_WAITERS))
			return false;
		if (!owner || owner->sample.state == THREAD_EXITED)
			return steps == 0;
		if (!target_read_u32(task->process->target, awaited_in_kernel(owner), &word))
			return false;
	}
	return false;
}

static bool has_visible_waiter(const struct process_state *process, uint64_t address)
{
	vec_each (task, &process->tasks)
		if (awaited_in_kernel(*task) == address)
			return true;
	return false;
}

struct matches {
	size_t count;
	uint64_t address;
};

// Fills one set of matches for mutexes without a visible waiter, and one for those with.
static void scan(const struct task *task, const struct mapping *mapping, struct matches found[2])
{
	each_word (word, task->process->target, mapping->start, mapping->end,
		   mutex_size(task->process)) {
		if (!(word.value & FUTEX_WAITERS))
			continue;
		struct mutex_image mutex = mutex_from_bytes(task->process, word.bytes);
		if (mutex.owner == (uint32_t)task->sample.inner_tid ||
		    mutex.owner != mutex_owner(&mutex) || !would_be_refused(task, &mutex))
			continue;
		struct matches *set = &found[has_visible_waiter(task->process, word.address)];
		*set = (struct matches){set->count + 1, word.address};
	}
}

static bool is_stack(const struct process_state *process, const struct mapping *mapping)
{
	vec_each (task, &process->tasks)
		if ((*task)->trace.frames.count && (*task)->trace.frames.at->sp >= mapping->start &&
		    (*task)->trace.frames.at->sp < mapping->end)
			return true;
	return false;
}

// The one mutex in data or heap that fits, or 0.
static uint64_t search_memory(const struct task *task)
{
	struct matches found[2] = {{0}};
	uint64_t budget = MAX_SCANNED_BYTES;
	vec_each (mapping, &task->process->target->mappings) {
		uint64_t size = mapping->end - mapping->start;
		// Reading a device's memory can have effects.
		if (!mapping->writable || mapping->shared || size > budget ||
		    (mapping->inode && !target_module(task->process->target, mapping->start)) ||
		    is_stack(task->process, mapping))
			continue;
		budget -= size;
		scan(task, mapping, found);
	}
	const struct matches *best = &found[found[0].count == 0];
	return best->count == 1 ? best->address : 0;
}

static void revisit(const struct task *task, struct wait *wait)
{
	if (wait->layout == SEARCHED)
		return;
	wait->layout = SEARCHED;
	uint64_t address = 0;
	// The public function may have a frame of its own above the one that parked.
	for (unsigned frame = wait->inner_frames;
	     !address && frame < task->trace.frames.count && frame <= wait->inner_frames + 1;
	     frame++) {
		struct mutex_image mutex;
		uint64_t argument = task_call_argument(task, frame, 0);
		if (symbol_matches(task_called_as(task, frame - 1), glibc_refused.entry_points) &&
		    mutex_read(task->process, argument, &mutex) && would_be_refused(task, &mutex))
			address = argument;
	}
	address = address ?: search_memory(task);
	if (address) {
		wait->key = 0;
		wait_for_mutex(task->process, wait, address);
	}
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)wait, (void)image;
	ret->state = LOCK_HELD;
	reading_detail(ret, "priority-inheritance");
	reading_note(ret, "the kernel found a deadlock or a dead owner; the mutex was not found");
}

const struct lock_family glibc_refused = {
	.entry_points = MUTEX_CALLS,
	.depth = 6,
	.recognise = recognise,
	.revisit = revisit,
	.read = inspect,
};
