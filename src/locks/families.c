// The table of families, and the order in which they are asked.
//
// Many locks make the very same futex call, so the calling code decides first, from the innermost
// frame outwards, and memory alone only where there are no names.
#include "locks/families.h"

#include "code/functions.h"
#include "locks/musl/musl.h"

static const struct lock_family *const families[] = {
	&glibc_condvar, &glibc_rwlock,	      &glibc_refused,	 &glibc_mutex,	 &glibc_semaphore,
	&cpython_gil,	&cpython_parking_lot, &glib_locks,	 &glib_wrappers, &abseil_locks,
	&rust_locks,	&glibc_join,	      &glibc_once,	 &glibc_barrier, &glibc_stdio,
	&glibc_calls,	&glibc_internal,      &glibc_sysv,	 &cxx_guard,	 &cxx_events,
	&kernel_pipe,	&kernel_child,	      &kernel_file_lock, &tbb_idle,	 &tbb_mutex,
	&tbb_queue,	&tbb_queue_rw,	      &tbb_speculative,	 &papi_names,	 &gomp_waits,
	&kmp_waits,	&xlsmp_waits,	      &any_spinlock,
	&plain_futex, // last: it takes whatever is left
};
_Static_assert(ARRAY_SIZE(families) <= 64, "a set of families is one 64-bit word");

enum { MAX_DEPTH = 8 };

static uint64_t families_inside(struct code *code, uint64_t address)
{
	static const char question;
	uint64_t set = 0;
	if (code_recall(code, &question, address, &set))
		return set;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		if (families[i]->entry_points &&
		    code_is_in(code, address, families[i]->entry_points))
			set |= 1ULL << i;
	return code_remember(code, &question, address, set);
}

static const char *name_called(struct code *code, uint64_t return_address)
{
	static const char question;
	uint64_t name;
	struct insn call;
	if (!code_recall(code, &question, return_address, &name)) {
		bool found = code_call_before(code, return_address, &call);
		name = code_remember(code, &question, return_address,
				     found ? (uintptr_t)code_callee(code, &call).name : 0);
	}
	return (const char *)name;
}

const char *task_called_as(const struct task *task, unsigned frame)
{
	const struct trace *trace = &task->trace;
	bool has_caller = frame + 1 < trace->frames.count && !trace->frames.at[frame + 1].exact;
	return has_caller ? name_called(&task->process->code, trace->frames.at[frame + 1].pc)
			  : NULL;
}

static uint64_t families_called(struct code *code, const char *name)
{
	static const char question;
	uint64_t set = 0;
	if (!name || code_recall(code, &question, (uintptr_t)name, &set))
		return set;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		if (families[i]->entry_points && symbol_matches(name, families[i]->entry_points))
			set |= 1ULL << i;
	return code_remember(code, &question, (uintptr_t)name, set);
}

static bool suits(const struct site *site, const struct lock_family *family)
{
	return !family->needs_64_bits || pointer_size(site->process) == 8;
}

static struct wait blank_wait(const struct site *site, const struct lock_family *family)
{
	return (struct wait){
		.family = family, .timed = site->futex.timed, .inner_frames = site->frame + 1};
}

static bool recognise_by_name(struct site *site, struct wait *ret)
{
	struct code *code = &site->process->code;
	const struct trace *trace = &site->task->trace;
	for (unsigned at = site->first; at < site->first + MAX_DEPTH && at < trace->frames.count;
	     at++) {
		const struct trace_frame *frame = &trace->frames.at[at];
		if (frame->signal)
			break;
		site->frame = at;
		site->called = task_called_as(site->task, at);
		uint64_t set = families_inside(code, frame_address(frame)) |
			       families_called(code, site->called);
		for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
			if (!(set >> i & 1) || at - site->first >= families[i]->depth ||
			    !suits(site, families[i]))
				continue;
			*ret = blank_wait(site, families[i]);
			if (families[i]->recognise(site, ret))
				return true;
		}
	}
	return false;
}

static bool recognise_without_name(struct site *site, struct wait *ret)
{
	site->frame = site->first;
	site->called = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		*ret = blank_wait(site, families[i]);
		if (families[i]->recognise_nameless && suits(site, families[i]) &&
		    families[i]->recognise_nameless(site, ret))
			return true;
	}
	return false;
}

void recognise_wait(struct task *task)
{
	struct site site = site_of(task);
	if (!task->trace.frames.count ||
	    !(recognise_in_musl(&site, &task->wait) || recognise_by_name(&site, &task->wait) ||
	      recognise_without_name(&site, &task->wait))) {
		task->wait = (struct wait){0};
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		if (families[i]->refine && suits(&site, families[i]) &&
		    families[i]->refine(&site, &task->wait)) {
			task->wait.family = families[i];
			break;
		}
	}
}

static void revisit(struct task *task)
{
	if (task->sample.blocked && task->wait.family && task->wait.family->revisit)
		task->wait.family->revisit(task);
}

void revisit_waits(struct process_state *process)
{
	vec_each (task, &process->tasks)
		revisit(*task);
}

void revisit_stopped_waits(struct process_state *process)
{
	vec_each (task, &process->tasks)
		if ((*task)->fresh && (*task)->stopped_by_us)
			revisit(*task);
}
