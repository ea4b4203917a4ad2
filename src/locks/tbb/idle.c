// Threads for which TBB's scheduler has no task: workers, and callers of parallel_for or
// task_group::wait. They look for one to steal for a while, and then sleep.
//
// The library is usually stripped. Its stealing loop is the only code in it that makes long
// pauses: by the clock on x86, and 80 at a time elsewhere. Tasks are run not from that loop but
// from its caller.
#include "base/hash.h"
#include "base/text.h"
#include "infer/calls.h"
#include "locks/tbb/tbb.h"

enum { SEARCHED_FRAMES = 12, LARGEST_LOOP = 1 << 15, LONG_PAUSE = 80, SET_UP_BYTES = 12 };
enum place { PROGRAM, SYSTEM, SCHEDULER, STEALING_LOOP };

static bool pauses_at_length(struct code *code, struct extent body)
{
	static const char question;
	uint64_t answer;
	if (code_recall(code, &question, body.start, &answer))
		return answer;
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
	return code_remember(code, &question, body.start, pauses && at_length);
}

static enum place classify(struct code *code, uint64_t address)
{
	const struct module *module = target_module(code->target, address);
	struct extent body;
	if (code_is_in(code, address, TBB_RUNTIME("*receive_or_steal_task*")))
		return STEALING_LOOP;
	if (module && name_matches(module->name, "libtbb.so* libtbb_debug.so* libtbb-*"))
		return code_function(code, address, &body) && pauses_at_length(code, body)
			       ? STEALING_LOOP
			       : SCHEDULER;
	return is_system_code(code, address) ? SYSTEM : PROGRAM;
}

static enum place place_of(struct code *code, const struct trace_frame *frame)
{
	static const char question;
	uint64_t address = frame_address(frame), place;
	if (!code_recall(code, &question, address, &place))
		place = code_remember(code, &question, address, classify(code, address));
	return frame->signal ? PROGRAM : (enum place)place;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct trace *trace = &site->task->trace;
	if (!site_is_on_cpu(site) && !site->futex.waiting)
		return false;
	unsigned at = 0, scheduler_frames = 0;
	bool steals = false;
	for (; at < trace->frames.count && at < SEARCHED_FRAMES; at++) {
		enum place place = place_of(&site->process->code, &trace->frames.at[at]);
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
			       place_of(&site->process->code, &trace->frames.at[1]) != SYSTEM));
	if (!steals && !rests)
		return false;
	ret->kind = &kind_tbb_idle;
	ret->name = is_worker ? "new TBB tasks" : "the end of TBB tasks";
	ret->key = hash_mix((uint64_t)site->process->target->pid, is_worker + 1U);
	ret->layout = is_worker;
	ret->inner_frames = at;
	ret->spinning = !site->futex.waiting;
	return true;
}

static void inspect(struct process_state *process, const struct wait *wait, const uint8_t *image,
		    struct reading *ret)
{
	(void)process;
	(void)image;
	reading_detail(ret, wait->layout ? "worker" : "nothing to steal");
}

const struct lock_family tbb_idle = {.recognise_nameless = recognise, .read = inspect};
