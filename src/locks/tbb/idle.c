// Threads for which TBB's scheduler has no task: workers, and callers of parallel_for or
// task_group::wait. They look for one to steal for a while, and then sleep.
//
// The library is usually stripped. Its stealing loop is the only code in it that makes long
// pauses: by the clock on x86, and 80 at a time elsewhere. Tasks are run not from that loop but
// from its caller.
#include "base/hash.h"
#include "base/text.h"
#include "locks/tbb/tbb.h"

enum { SEARCHED_FRAMES = 12, LARGEST_LOOP = 1 << 15, LONG_PAUSE = 80, SET_UP_BYTES = 12 };
enum place { PROGRAM, SYSTEM, SCHEDULER, STEALING_LOOP };

static uint64_t pauses_at_length(struct code *code, uint64_t start)
{
	struct extent body = function_around(code, start);
	bool pauses = false, at_length = false;
	uint64_t count_set_at = 0;
	each_insn (insn, code, body, LARGEST_LOOP) {
		pauses |= insn.op == INSN_PAUSE;
		at_length |= insn.reads_clock ||
			     (insn.op == INSN_PAUSE && insn.address - count_set_at <= SET_UP_BYTES);
		if (insn.op == INSN_MOVE && insn.src.kind == OPERAND_CONSTANT &&
		    insn.src.value == LONG_PAUSE)
			count_set_at = insn.address;
	}
	return pauses && at_length;
}

static uint64_t find_place(struct code *code, uint64_t address)
{
	const struct module *module = target_module(code->target, address);
	if (code_is_in(code, address, TBB_RUNTIME("*receive_or_steal_task*")))
		return STEALING_LOOP;
	if (module && name_matches(module->name, "libtbb.so* libtbb_debug.so* libtbb-*"))
		return code_answer(code, pauses_at_length, function_around(code, address).start)
			       ? STEALING_LOOP
			       : SCHEDULER;
	return is_system_code(code, address) ? SYSTEM : PROGRAM;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct trace *trace = &site->task->trace;
	if (!site_is_on_cpu(site) && !site->futex.waiting)
		return false;
	unsigned at = 0, scheduler_frames = 0;
	bool steals = false;
	for (; at < trace->frames.count && at < SEARCHED_FRAMES; at++) {
		enum place place = classify_frame(site->task, at, find_place, PROGRAM);
		if (place == PROGRAM)
			break;
		steals |= place == STEALING_LOOP;
		scheduler_frames += place != SYSTEM;
	}
	bool is_worker =
		scheduler_frames && at == trace->frames.count && trace->end == TRACE_COMPLETE;
	// Outside that loop, a worker is idle in its outermost function, and when it gives way.
	bool rests =
		is_worker && (scheduler_frames == 1 || site->task->sample.call.id == CALL_YIELD ||
			      (site->futex.waiting && at > 1 &&
			       classify_frame(site->task, 1, find_place, PROGRAM) != SYSTEM));
	if (!steals && !rests)
		return false;
	ret->kind = &kind_tbb_idle;
	ret->name = is_worker ? "new TBB tasks" : "the end of TBB tasks";
	ret->key = hash_mix((uint64_t)site->process->target->pid, is_worker + 1U);
	ret->detail = is_worker ? "worker" : "nothing to steal";
	ret->inner_frames = at;
	ret->spinning = !site->futex.waiting;
	return true;
}

const struct lock_family tbb_idle = {.recognise_nameless = recognise};
