// GCC's OpenMP runtime. Each of its waits spins and then sleeps within one function that calls
// nothing. Distributions strip those functions' names, so they are known by the public functions
// that jump to them.
#include "locks/gomp.h"

#include "base/text.h"
#include "code/functions.h"
#include "infer/calls.h"
#include "locks/families.h"

enum place {
	OUTSIDE,
	IN_RUNTIME,
	IN_OTHER_WAIT,
	IN_TEAM_BARRIER,
	IN_MUTEX,
	IN_MUTEX_KEEPING_ARGUMENT, // the lock's address stays in the first argument's register
};

enum { LONGEST_WAIT_FUNCTION = 4096, NEST_LOCK_SIZE = 16, NEST_DEPTH = 4, NEST_OWNER = 8 };

static bool is_runtime(struct code *code, uint64_t address)
{
	const struct module *module = target_module(code->target, address);
	struct elf_symbol symbol;
	return module && (name_matches(module->name, "libgomp*") ||
			  (module->main && symbols_function(code->symbols, address, &symbol) &&
			   name_matches(symbol.name, "gomp_* GOMP_* omp_set_*lock*")));
}

static enum place find_place(struct code *code, uint64_t address)
{
	struct extent body;
	if (!is_runtime(code, address))
		return OUTSIDE;
	if (!code_function(code, address, &body) || body.end - body.start > LONGEST_WAIT_FUNCTION)
		return IN_RUNTIME;
	int argument = code->arch->arguments[0];
	bool spins = false, keeps = true;
	for (uint64_t at = body.start; at < body.end;) {
		struct insn insn = code_decode(code, at);
		if (!insn.length)
			return IN_RUNTIME;
		spins |= insn.op == INSN_PAUSE;
		keeps &= insn.op != INSN_CALL && !operand_is_register(&insn.dst, argument) &&
			 !(insn.clobbers >> argument & 1);
		at = insn_next(&insn);
	}
	if (!spins)
		return IN_RUNTIME;
	if (code_is_in(code, address, "gomp_mutex_lock_slow GOMP_critical_start"))
		return keeps ? IN_MUTEX_KEEPING_ARGUMENT : IN_MUTEX;
	return code_is_in(code, address, "gomp_team_barrier_wait* GOMP_barrier GOMP_barrier_cancel")
		       ? IN_TEAM_BARRIER
		       : IN_OTHER_WAIT;
}

static enum place place_of(const struct task *task, unsigned frame)
{
	static const char question;
	struct code *code = &task->subject->code;
	uint64_t place;
	if (frame >= task->trace.frames.count)
		return OUTSIDE;
	uint64_t address = frame_address(&task->trace.frames.at[frame]);
	if (!code_recall(code, &question, address, &place))
		place = code_remember(code, &question, address, find_place(code, address));
	return (enum place)place;
}

static bool frame_is_in(const struct task *task, unsigned frame, const char *patterns)
{
	return frame < task->trace.frames.count &&
	       code_is_in(&task->subject->code, frame_address(&task->trace.frames.at[frame]),
			  patterns);
}

// The program reaches the slow path by a jump from a public function. The runtime calls it.
static bool is_called_by_runtime(const struct task *task)
{
	struct insn call;
	return place_of(task, 1) != OUTSIDE &&
	       code_call_before(&task->subject->code, task->trace.frames.at[1].pc, &call) &&
	       call.src.kind == OPERAND_CONSTANT;
}

static bool recognise_lock(const struct site *site, const struct gomp_layout *layout,
			   struct wait *ret)
{
	const struct task *task = site->task;
	int argument = site->subject->target->arch->arguments[0];
	uint64_t address = site->futex.address;
	if (!address && place_of(task, 0) == IN_MUTEX_KEEPING_ARGUMENT &&
	    register_known(&task->trace.top, argument))
		address = task->trace.top.value[argument];
	if (!address)
		return false;
	if (frame_is_in(task, 1, "omp_set_nest_lock gomp_set_nest_lock_30")) {
		omp_wait(site, OMP_NEST_LOCK, address, 2, ret);
		ret->size = NEST_LOCK_SIZE;
		return true;
	}
	enum omp_wait_type type = OMP_LOCK;
	if (address == layout->critical)
		type = OMP_UNNAMED_CRITICAL;
	else if (address == layout->atomic)
		type = OMP_ATOMIC;
	else if (is_called_by_runtime(task))
		type = OMP_INTERNAL_LOCK;
	else if (symbol_matches(task_called_as(task, 0), "GOMP_critical_name_start") ||
		 omp_critical_name(site->subject, address))
		type = OMP_CRITICAL;
	return omp_wait(site, type, address, 1, ret);
}

// Whether the wait was called by the function in which a worker spends its life.
static bool is_between_regions(const struct task *task)
{
	const struct trace *trace = &task->trace;
	if (place_of(task, 1) == OUTSIDE || place_of(task, 2) != OUTSIDE || trace->frames.count < 3)
		return false;
	return is_system_code(&task->subject->code, frame_address(&trace->frames.at[2])) ||
	       frame_is_in(task, 1, "gomp_thread_start");
}

static enum omp_wait_type type_of_other_wait(const struct task *task)
{
	for (unsigned i = 0; i < 2; i++) {
		const char *called = task_called_as(task, i);
		if (symbol_matches(called, "GOMP_*ordered* GOMP_doacross*") ||
		    frame_is_in(task, i, "GOMP_*ordered* GOMP_doacross*"))
			return OMP_ORDERED;
	}
	if (place_of(task, 1) == OUTSIDE)
		return OMP_NO_WAIT;
	if (frame_is_in(task, 1, "GOMP_task*") || frame_is_in(task, 2, "GOMP_task*"))
		return OMP_TASKWAIT;
	if (is_between_regions(task))
		return OMP_IDLE;
	return frame_is_in(task, 2, "GOMP_parallel*") ? OMP_REGION_START : OMP_NO_WAIT;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct task *task = site->task;
	enum place place = place_of(task, 0);
	// The same functions also wake the others.
	if (place <= IN_RUNTIME || (task->call.id != CALL_NONE && !site->futex.waiting))
		return false;
	const struct module *runtime =
		target_module(site->subject->target, task->trace.frames.at[0].pc);
	if (!runtime)
		return false;
	struct gomp_layout layout = gomp_layout(site->subject, runtime->start);
	if (place >= IN_MUTEX)
		return recognise_lock(site, &layout, ret);
	enum omp_wait_type type = place == IN_OTHER_WAIT ? type_of_other_wait(task) : OMP_BARRIER;
	if (type == OMP_BARRIER && is_called_by_runtime(task) &&
	    (is_between_regions(task) || frame_is_in(task, 1, "gomp_team_end GOMP_parallel_end")))
		type = OMP_REGION_END;
	uint64_t address = 0;
	if (place == IN_TEAM_BARRIER && site->futex.waiting)
		address = site->futex.address - GOMP_GENERATION;
	else if (place == IN_TEAM_BARRIER || type == OMP_REGION_START)
		address = gomp_barrier_of(task, &layout);
	return type != OMP_NO_WAIT && omp_wait(site, type, address, 1, ret);
}

// Its futex calls can look like those of glibc's own locks.
static bool refine(const struct site *site, struct wait *wait)
{
	return wait->family != &gomp_waits && recognise(site, wait);
}

static void seek_holder(const struct wait *wait, struct reading *ret, unsigned holders)
{
	// 1 is held with nobody asleep, for which an unlock wakes nobody.
	struct lock_rule *rule = reading_seek(ret, wait->address, 4, 1, holders, MODE_EXCLUSIVE);
	switch (wait->layout) {
	case OMP_LOCK:
		rule_calls(rule, wait->address, "omp_set_lock* omp_test_lock*", "omp_unset_lock*");
		break;
	case OMP_NEST_LOCK:
		// Fortran's names take a pointer to a pointer, and are followed instead.
		rule_calls(rule, wait->address, "omp_set_nest_lock omp_test_nest_lock",
			   "omp_unset_nest_lock");
		break;
	case OMP_CRITICAL:
		rule_calls(rule, wait->address, "GOMP_critical_name_start",
			   "GOMP_critical_name_end");
		break;
	case OMP_UNNAMED_CRITICAL:
		rule_calls(rule, wait->address, "GOMP_critical_start", "GOMP_critical_end");
		rule->handle_argument = -1;
		break;
	default:
		rule_calls(rule, wait->address, "GOMP_atomic_start", "GOMP_atomic_end");
		rule->handle_argument = -1;
	}
}

static void inspect_lock(struct subject *subject, const struct wait *wait, const uint8_t *image,
			 struct reading *ret)
{
	uint32_t word = image ? image_u32(image, 0) : 0;
	if (!image || (word > 1 && word != UINT32_MAX)) {
		ret->state = LOCK_INVALID;
		reading_note(ret, "not an OpenMP lock: word=0x%x", word);
		return;
	}
	ret->state = word ? LOCK_HELD : LOCK_FREE;
	if (!word || wait->layout == OMP_INTERNAL_LOCK)
		return;
	const struct task *owner = NULL;
	if (wait->layout == OMP_NEST_LOCK) {
		struct gomp_layout layout = gomp_layout(subject, wait->runtime);
		owner = gomp_find_owner(subject, &layout, image_u64(image, NEST_OWNER));
		if (image_u32(image, NEST_DEPTH) > 1)
			reading_note(ret, "set %u times", image_u32(image, NEST_DEPTH));
	}
	if (owner)
		reading_owner(ret, (uint32_t)owner->inner_tid);
	seek_holder(wait, ret, !owner);
}

static void inspect(struct subject *subject, const struct wait *wait, const uint8_t *image,
		    struct reading *ret)
{
	omp_describe(wait, ret);
	if (wait->role == ROLE_LOCK)
		inspect_lock(subject, wait, image, ret);
	else if (wait->address)
		gomp_inspect_barrier(subject, wait, ret);
}

const struct lock_family gomp_waits = {
	.recognise_nameless = recognise,
	.refine = refine,
	.revisit = omp_revisit,
	.inspect = inspect,
};
