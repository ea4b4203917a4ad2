#include "locks/tbb/tbb.h"

#include "infer/calls.h"
#include "infer/frames.h"

enum { MAX_FRAMES = 10, CHUNK_WORDS = 2048, MAX_SIGHTINGS = 4096 };
enum { MAX_STACK_SIZE = 1 << 20, MAX_SEARCHED_THREADS = 4096 };

size_t tbb_run_ahead(struct explorer *explorer, size_t frame, struct outcome *ret)
{
	const struct trace *trace = &explorer->world.task->trace;
	struct machine machine;
	machine_start(&machine, &explorer->world, frame);
	for (size_t last = frame + MAX_FRAMES;; frame++) {
		struct outcome outcome;
		explore(explorer, &machine, explorer->steps_left, &outcome);
		const struct machine *after = outcome_sole_return(&outcome, &outcome.lost);
		bool returns = after;
		if (returns)
			machine_copy(&machine, after);
		outcome_deinit(&outcome);
		*ret = (struct outcome){.found = outcome.found,
					.against = outcome.against,
					.lost = outcome.lost || returns,
					.exits = outcome.exits};
		if (!returns || outcome.found || outcome.against || outcome.lost || frame == last ||
		    frame + 1 == trace->frames.count || trace->frames.at[frame + 1].signal)
			return frame;
		machine_resume(&machine, &explorer->world, frame + 1, true);
	}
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
	for (struct insn insn = code_decode(code, body.start);
	     insn.length && insn.address < body.end && signs != ALL_SIGNS && (*budget)-- > 0;
	     insn = code_decode(code, insn_next(&insn))) {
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

bool tbb_backs_off(const struct task *task, size_t frame)
{
	static const char question;
	struct code *code = &task->process->code;
	uint64_t address = frame_address(&task->trace.frames.at[frame]), answer;
	int budget = MAX_SCANNED_INSNS;
	if (code_recall(code, &question, address, &answer))
		return answer;
	return code_remember(code, &question, address,
			     target_module_named(code->target, "libtbb*") &&
				     signs_of_backoff(code, address, 0, &budget) == ALL_SIGNS);
}

bool tbb_scan_stack(const struct task *task,
		    void (*see)(void *context, const struct task *task, uint64_t address,
				uint64_t word),
		    void *context)
{
	const struct trace *trace = &task->trace;
	if (!trace->frames.count)
		return task->sample.state == THREAD_EXITED;
	uint64_t words[CHUNK_WORDS], start = trace->frames.at[0].sp & -sizeof(*words);
	uint64_t size = vec_last(&trace->frames)->sp - start;
	uint64_t end = start + (size < MAX_STACK_SIZE ? size : MAX_STACK_SIZE);
	for (uint64_t at = start; at < end; at += sizeof(words)) {
		size_t length = end - at < sizeof(words) ? end - at : sizeof(words);
		if (!target_read(task->process->target, at, words, length))
			return false;
		for (size_t i = 0; i < length / sizeof(*words); i++)
			see(context, task, at + i * sizeof(*words), words[i]);
	}
	return size <= MAX_STACK_SIZE && trace->end == TRACE_COMPLETE;
}

struct search {
	uint64_t value;
	struct sightings found;
};

static void compare(void *context, const struct task *task, uint64_t address, uint64_t word)
{
	struct search *search = context;
	if (word != search->value)
		return;
	if (search->found.all.count == MAX_SIGHTINGS)
		search->found.partial = true;
	else
		vec_push(&search->found.all, (struct sighting){task, address});
}

struct sightings tbb_find_on_stacks(const struct process_state *process, uint64_t value)
{
	struct search search = {.value = value};
	for (size_t i = 0; i < process->tasks.count; i++)
		if (i >= MAX_SEARCHED_THREADS ||
		    !tbb_scan_stack(process->tasks.at[i], compare, &search))
			search.found.partial = true;
	return search.found;
}

int tbb_frame_of(const struct task *task, uint64_t address)
{
	const struct trace_frame *frames = task->trace.frames.at;
	for (size_t i = 0; i + 1 < task->trace.frames.count; i++)
		if (address >= frames[i].sp && address < frames[i + 1].sp)
			return (int)i;
	return -1;
}

bool tbb_waits_with(const struct task *task, const struct wait *lock, uint64_t node)
{
	return task->wait.family == lock->family && task->wait.address == lock->address &&
	       task->wait.partner == node;
}
