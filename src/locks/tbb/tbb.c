#include "locks/tbb/tbb.h"

#include <sys/param.h>

#include "infer/frames.h"
#include "process/words.h"

enum { MAX_FRAMES = 10, MAX_SIGHTINGS = 4096 };
enum { MAX_STACK_SIZE = 1 << 20, MAX_SEARCHED_THREADS = 4096 };

struct outcome tbb_run_ahead(struct explorer *explorer, size_t frame)
{
	const struct trace *trace = &explorer->world.task->trace;
	struct machine machine;
	machine_start(&machine, &explorer->world, frame);
	for (size_t last = frame + MAX_FRAMES;; frame++) {
		struct outcome outcome = explore(explorer, &machine, explorer->steps_left);
		const struct machine *after = outcome_sole_return(&outcome, &outcome.lost);
		if (after)
			machine_copy(&machine, after);
		outcome_deinit(&outcome);
		if (!outcome.returned || outcome.found || outcome.against || outcome.lost ||
		    frame == last || frame + 1 == trace->frames.count ||
		    trace->frames.at[frame + 1].signal) {
			outcome.lost |= outcome.returned;
			return outcome;
		}
		machine_resume(&machine, frame + 1, true);
	}
}

bool tbb_is_more_than_polling(const struct machine *machine, const struct effect *effect)
{
	const struct world *world = machine->world;
	struct value written = effect->write.address;
	struct value sp = machine->registers[world->arch->stack_pointer];
	return effect->writes &&
	       (effect->write.insn->atomic || written.known < 8 ||
		written.bits < sp.bits - world->arch->red_zone || written.bits >= world->stack_end);
}

enum { PAUSES = 1, YIELDS = 2, COUNTS_TO_16 = 4, ALL_SIGNS = 7 };
enum { MAX_CALL_DEPTH = 5, MAX_SCANNED_INSNS = 6000 };

static unsigned signs_of_backoff(struct code *code, uint64_t address, int depth, int *budget)
{
	struct extent body;
	unsigned signs = 0;
	if (depth == MAX_CALL_DEPTH || is_system_code(code, address) ||
	    !code_function(code, address, &body))
		return 0;
	each_insn (insn, code, body, UINT64_MAX) {
		if (!insn.length || signs == ALL_SIGNS || (*budget)-- <= 0)
			break;
		if (insn.op == INSN_PAUSE)
			signs |= PAUSES;
		if (insn.op == INSN_COMPARE && insn.src.kind == OPERAND_CONSTANT &&
		    (insn.src.value == 16 || insn.src.value == 17))
			signs |= COUNTS_TO_16;
		if (insn.op != INSN_CALL)
			continue;
		struct callee callee = resolve_callee(code, &insn, 0);
		signs |= callee_is(code, callee, "sched_yield")
				 ? YIELDS
				 : signs_of_backoff(code, callee.address, depth + 1, budget);
	}
	return signs;
}

static uint64_t backs_off(struct code *code, uint64_t address)
{
	int budget = MAX_SCANNED_INSNS;
	return target_module_named(code->target, "libtbb*") &&
	       signs_of_backoff(code, address, 0, &budget) == ALL_SIGNS;
}

bool tbb_backs_off(const struct task *task, size_t frame)
{
	return code_answer(&task->process->code, backs_off, task_address(task, frame));
}

struct extent tbb_live_stack(const struct task *task)
{
	if (!task->trace.frames.count)
		return (struct extent){0};
	uint64_t start = task->trace.frames.at[0].sp & -sizeof(uint64_t);
	return (struct extent){
		start, start + MIN(vec_last(&task->trace.frames)->sp - start, MAX_STACK_SIZE)};
}

// A node is the program's. The registers that the library saves can look just like one.
static bool is_library_frame(const struct task *task, uint64_t address)
{
	int frame = tbb_frame_of(task, address);
	return frame >= 0 && frame_is_in(task, (size_t)frame, TBB_RUNTIME("*queuing_rw_mutex*"));
}

// False if some of the thread's frames were not searched.
static bool search_stack(const struct task *task, uint64_t value, struct sightings *ret)
{
	if (!task->trace.frames.count)
		return task->sample.state == THREAD_EXITED;
	struct extent stack = tbb_live_stack(task);
	uint64_t left = vec_last(&task->trace.frames)->sp - stack.start;
	each_word (word, task->process->target, stack.start, stack.end, sizeof(value)) {
		if (word.value == value && ret->all.count == MAX_SIGHTINGS)
			return false;
		if (word.value == value && !is_library_frame(task, word.address))
			vec_push(&ret->all, (struct sighting){task, word.address});
		left -= sizeof(value);
	}
	return left < sizeof(value) && task->trace.end == TRACE_COMPLETE;
}

struct sightings tbb_find_on_stacks(const struct process_state *process, uint64_t value)
{
	struct sightings found = {0};
	for (size_t i = 0; i < process->tasks.count; i++)
		if (i >= MAX_SEARCHED_THREADS || !search_stack(process->tasks.at[i], value, &found))
			found.partial = true;
	return found;
}

int tbb_frame_of(const struct task *task, uint64_t address)
{
	for (size_t i = 0; i < task->trace.frames.count; i++)
		if (frame_contains(task, i, address))
			return (int)i;
	return -1;
}

bool tbb_waits_with(const struct task *task, const struct wait *lock, uint64_t node)
{
	return task->wait.family == lock->family && task->wait.address == lock->address &&
	       task->wait.partner == node;
}
