// LLVM's OpenMP runtime. Its waits are several nameless calls deep, and yield or sleep on a
// condition variable, so the innermost public function says what they are for.
#include "base/text.h"
#include "locks/openmp/kmp_team.h"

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

static uint64_t find_place(struct code *code, uint64_t address)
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
	return classify_frame(task, frame, find_place, IN_PROGRAM);
}

// The program's own word is either the lock itself, marked by an odd tag, or stands for one that
// the runtime allocated.

enum { TAG_MASK = 0xff, TAG_BITS = 8, TAG_TAS = 3, TAG_FUTEX = 5, LARGEST_TAG = 9 };
enum { LARGEST_INDEX = 1 << 28, LARGEST_ID = 1 << 20 };
// A queuing lock starts with its own address, and a ticket lock has it next. Ids are gtid + 1.
enum { QUEUE_TAIL = 16, QUEUE_HEAD = 20, TICKET_SELF = 8, TICKET_NEXT = 24, TICKET_SERVING = 28 };
enum { OWNER = 32, DEPTH = 36, INNER_SIZE = 40 };
enum { LOCK_ARGUMENT = 2 }; // after the source location and the gtid

enum inner_kind { NOT_A_LOCK, QUEUING, TICKET };

static enum inner_kind read_inner(struct process_state *process, uint64_t address, uint8_t *image)
{
	if (address % 8 || address <= LARGEST_ID ||
	    !target_read(process->target, address, image, INNER_SIZE) ||
	    image_u32(image, OWNER) > LARGEST_ID || (int32_t)image_u32(image, DEPTH) < -1)
		return NOT_A_LOCK;
	if (image[0] == 1 && image_u64(image, TICKET_SELF) == address)
		return TICKET;
	// The head is -1 while it is held and nobody queues.
	return image_u64(image, 0) == address && image_u32(image, QUEUE_TAIL) <= LARGEST_ID &&
			       image_u32(image, QUEUE_HEAD) + 1 <= LARGEST_ID
		       ? QUEUING
		       : NOT_A_LOCK;
}

// The functions that wait have the runtime's lock in a register.
static uint64_t find_inner(const struct task *task, unsigned entry)
{
	enum { SEARCHED_FRAMES = 3 };
	uint8_t image[INNER_SIZE];
	for (unsigned at = entry; at-- > 0 && entry - at <= SEARCHED_FRAMES;) {
		const struct trace_frame *frame = &task->trace.frames.at[at];
		for (int i = 0; i < task->process->target->arch->saved_count; i++) {
			// What the entry point has in its own registers may be the program's.
			const struct trace_frame *outer = &task->trace.frames.at[entry];
			if (!(frame->known >> i & 1) ||
			    frame->saved[i] == (outer->saved ? outer->saved[i] : 0))
				continue;
			uint64_t value = frame->saved[i];
			value -= value % 8 ? TICKET_SERVING : 0;
			enum inner_kind kind = read_inner(task->process, value, image);
			if (kind == TICKET ||
			    (kind == QUEUING && (int32_t)image_u32(image, QUEUE_HEAD) > 0))
				return value;
		}
	}
	return 0;
}

static bool is_direct(uint32_t word)
{
	return word & 1 && (word & TAG_MASK) <= LARGEST_TAG;
}

// The holder's gtid + 1, or 0.
static uint32_t direct_owner(uint32_t word)
{
	uint32_t tag = word & TAG_MASK;
	return tag == TAG_TAS ? word >> TAG_BITS : tag == TAG_FUTEX ? word >> (TAG_BITS + 1) : 0;
}

// entry is the frame of the public function.
static bool recognise_lock(const struct site *site, uint64_t runtime, enum omp_wait_type type,
			   unsigned entry, struct wait *ret)
{
	struct process_state *process = site->process;
	const struct task *task = site->task;
	if (type == OMP_ATOMIC) {
		uint64_t inner = find_inner(task, entry);
		if (!inner)
			return false;
		omp_wait(site, type, inner, entry + 1, ret);
		ret->partner = inner;
		return true;
	}
	uint64_t address = task_kept_argument(task, entry, LOCK_ARGUMENT, ret), inner = 0;
	// A critical section's word is static. Some builds reuse its register for what it leads to.
	if (type == OMP_CRITICAL && address && !target_module(process->target, address)) {
		uint64_t word = task_call_argument(task, entry + 1, LOCK_ARGUMENT);
		if (pointer_at(process, pointer_at(process, word)) == address)
			address = word;
	}
	if (!address && site->futex.waiting && type != OMP_NEST_LOCK &&
	    (site->futex.expected & TAG_MASK) == TAG_FUTEX)
		address = site->futex.address;
	uint32_t word;
	if (!address || !target_read_u32(process->target, address, &word)) {
		ret->wants_registers |= task->sample.blocked;
		return false;
	}
	if (is_direct(word)) {
		// In the entry point itself, it may as well have just taken the lock.
		uint32_t id = direct_owner(word);
		if (!entry && (!id || kmp_task_of(process, runtime, id - 1) == task))
			return false;
	} else if (!entry || (type != OMP_CRITICAL && (word & 1 || word > LARGEST_INDEX))) {
		return false;
	} else {
		inner = type == OMP_CRITICAL ? pointer_at(process, pointer_at(process, address))
					     : find_inner(task, entry);
		if (type == OMP_CRITICAL && !inner)
			return false;
	}
	omp_wait(site, type, address, entry + 1, ret);
	ret->size = type == OMP_CRITICAL ? 4 : 8;
	ret->partner = inner;
	return true;
}

// The lock of atomic is released inside the runtime.
static const struct omp_calls calls[OMP_BARRIER] = {
	[OMP_LOCK] = {"omp_set_lock* omp_test_lock*", "omp_unset_lock*", 0},
	[OMP_NEST_LOCK] = {"omp_set_nest_lock* omp_test_nest_lock*", "omp_unset_nest_lock*", 0},
	[OMP_CRITICAL] = {"kmpc_critical*", "kmpc_end_critical", LOCK_ARGUMENT},
};

// Sets the state, and returns the holder's gtid + 1 where that is recorded.
static uint32_t inspect_inner(const struct wait *wait, struct reading *ret)
{
	uint8_t image[INNER_SIZE];
	enum inner_kind kind = read_inner(ret->process, wait->partner, image);
	ret->state = LOCK_HELD; // of other kinds we know only that somebody waits
	if (kind == NOT_A_LOCK)
		return 0;
	reading_detail(ret, kind == TICKET ? "ticket" : "queuing");
	ret->progress = image_u32(image, kind == TICKET ? TICKET_SERVING : QUEUE_HEAD);
	if (ret->progress == (kind == TICKET ? image_u32(image, TICKET_NEXT) : 0))
		ret->state = LOCK_FREE;
	if ((int32_t)image_u32(image, DEPTH) > 1)
		reading_note(ret, "set %u times", image_u32(image, DEPTH));
	return image_u32(image, OWNER);
}

static void inspect_lock(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	if (!image)
		return;
	uint32_t word = image_u32(image, 0), id;
	if (is_direct(word)) {
		id = direct_owner(word);
		ret->state = word >> TAG_BITS ? LOCK_HELD : LOCK_FREE;
	} else {
		id = inspect_inner(wait, ret);
	}
	if (ret->state == LOCK_HELD)
		omp_add_holder(wait, id ? kmp_task_of(ret->process, wait->runtime, id - 1) : NULL,
			       calls, ret);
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
	const struct module *module = task_module(task, first);
	if (!module)
		return false;
	uint64_t runtime = module->start;
	if (place == IN_LIBC) // which started the thread, unless it is running exit handlers
		return task->trace.frames.count - entry <= 3 &&
		       task->sample.tid != site->process->target->pid &&
		       recognise_worker(site, runtime, kmp_record_of(task, runtime), entry, ret);
	if (omp_is_lock(place))
		return recognise_lock(site, runtime, place, entry, ret);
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

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	omp_describe(wait, ret);
	if (wait->kind->role == ROLE_LOCK)
		inspect_lock(wait, image, ret);
	else if (wait->address)
		kmp_inspect_barrier(wait, ret);
}

const struct lock_family kmp_waits = {
	.needs_64_bits = true,
	.recognise_nameless = recognise,
	.refine = recognise, // it sleeps on condition variables of its own
	.revisit = revisit,
	.read = inspect,
};
