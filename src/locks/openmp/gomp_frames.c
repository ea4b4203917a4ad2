// Each of libgomp's waits spins and then sleeps within one function. Distributions strip those
// functions' names, so they are known by the public functions that lead to them.
#include "locks/openmp/gomp_frames.h"

#include "base/text.h"

enum {
	LONGEST_WAIT_FUNCTION = 4096,
	LONGEST_POLL = 32,
	LONGEST_EPILOGUE = 8,
	LONGEST_WRAPPER = 128
};
enum { MAX_WRAPPERS = 3 };

static bool is_runtime(struct code *code, uint64_t address)
{
	const struct module *module = target_module(code->target, address);
	struct elf_symbol symbol;
	return module && (name_matches(module->name, "libgomp*") ||
			  (module->main && symbols_function(code->symbols, address, &symbol) &&
			   name_matches(symbol.name, "gomp_* GOMP_* omp_set_*lock*")));
}

// Whether branch closes a loop that only counts and loads one word, which it returns. Where libgomp
// knows no instruction that pauses, that is all there is to a spin.
static bool closes_poll(struct code *code, const struct insn *branch, struct operand *word)
{
	uint64_t start = (uint64_t)branch->src.value;
	if (branch->op != INSN_BRANCH || branch->address - start > LONGEST_POLL)
		return false;
	uint32_t written = 0;
	int loads = 0;
	struct extent loop = {start, branch->address};
	each_insn (insn, code, loop, LONGEST_POLL) {
		if (!insn.length || insn.op == INSN_CALL || insn.dst.kind == OPERAND_MEMORY)
			return false;
		written |= insn_written_registers(&insn);
		if (insn.op == INSN_MOVE && insn.src.kind == OPERAND_MEMORY && !loads++)
			*word = insn.src;
	}
	return loads == 1 && word->size == sizeof(uint32_t) && word->reg != NO_REGISTER &&
	       word->index == NO_REGISTER && !(written >> word->reg & 1);
}

// Whether nothing but a return follows. With arguments on the stack, that is still no jump.
static bool only_returns(struct code *code, uint64_t pc)
{
	for (int i = 0; i < LONGEST_EPILOGUE && code->arch->arguments_on_stack; i++) {
		struct insn insn = code_decode(code, pc);
		bool jumps = insn.op == INSN_JUMP && insn.src.kind == OPERAND_CONSTANT;
		if (!jumps && insn.op != INSN_POP && insn.op != INSN_LEAVE &&
		    !operand_is_register(&insn.dst, code->arch->stack_pointer))
			return insn.op == INSN_RETURN;
		pc = jumps ? (uint64_t)insn.src.value : insn_next(&insn);
	}
	return false;
}

static bool ends_in(struct code *code, uint64_t function, uint64_t start, int depth)
{
	struct extent body;
	if (function == start)
		return true;
	if (depth == MAX_WRAPPERS || !code_function(code, function, &body) ||
	    body.end - body.start > LONGEST_WRAPPER)
		return false;
	each_insn (insn, code, body, LONGEST_WRAPPER)
		if (insn.op == INSN_CALL && insn.src.kind == OPERAND_CONSTANT &&
		    only_returns(code, insn_next(&insn)) &&
		    ends_in(code, (uint64_t)insn.src.value, start, depth + 1))
			return true;
	return false;
}

static bool is_behind(struct code *code, uint64_t start, const char *name)
{
	struct elf_symbol symbol;
	return code_is_in(code, start, name) ||
	       (code->arch->arguments_on_stack &&
		symbols_find(code->symbols, target_module(code->target, start), name, &symbol) &&
		ends_in(code, symbol.address, start, 0));
}

static uint64_t find_place(struct code *code, uint64_t address)
{
	struct extent body;
	if (!is_runtime(code, address))
		return OUTSIDE;
	if (!code_function(code, address, &body) || body.end - body.start > LONGEST_WAIT_FUNCTION)
		return IN_RUNTIME;
	int argument = code->arch->arguments[0];
	bool pauses = false, polls = false, sleeps = false, keeps = !code->arch->arguments_on_stack;
	each_insn (insn, code, body, LONGEST_WAIT_FUNCTION) {
		struct operand word;
		if (!insn.length)
			return IN_RUNTIME;
		pauses |= insn.op == INSN_PAUSE;
		polls = polls || closes_poll(code, &insn, &word);
		sleeps |= insn.op == INSN_CALL &&
			  symbol_matches(code_callee(code, &insn).name, "syscall");
		keeps &= insn.op != INSN_CALL && !(insn_written_registers(&insn) >> argument & 1);
	}
	if (!pauses && !(polls && sleeps))
		return IN_RUNTIME;
	if (code_is_in(code, address, "gomp_mutex_lock_slow") ||
	    is_behind(code, body.start, "GOMP_critical_start"))
		return keeps ? IN_MUTEX_KEEPING_ARGUMENT : IN_MUTEX;
	return code_is_in(code, address, "gomp_team_barrier_wait*") ||
			       is_behind(code, body.start, "GOMP_barrier") ||
			       is_behind(code, body.start, "GOMP_barrier_cancel")
		       ? IN_TEAM_BARRIER
		       : IN_OTHER_WAIT;
}

static enum gomp_place place_of(const struct task *task, unsigned frame)
{
	return classify_frame(task, frame, find_place, OUTSIDE);
}

bool gomp_stack_of(const struct site *site, struct gomp_stack *ret)
{
	const struct task *task = site->task;
	unsigned frame = site->first;
	// On most CPUs it sleeps through libc.
	if (place_of(task, frame) == OUTSIDE && place_of(task, frame + 1) > IN_RUNTIME &&
	    site_find(site, "syscall", 1) >= 0)
		frame++;
	if (place_of(task, frame) <= IN_RUNTIME)
		return false;
	ret->task = task;
	for (unsigned level = 0; level <= GOMP_LEVELS; level++) {
		ret->frame[level] = frame++;
		while (place_of(task, frame) != OUTSIDE &&
		       only_returns(&task->process->code, task->trace.frames.at[frame].pc))
			frame++;
	}
	return true;
}

enum gomp_place gomp_place_at(const struct gomp_stack *stack, unsigned level)
{
	return place_of(stack->task, stack->frame[level]);
}

bool gomp_level_is_in(const struct gomp_stack *stack, unsigned level, const char *patterns)
{
	for (unsigned at = stack->frame[level];
	     at < stack->frame[level + 1] && at < stack->task->trace.frames.count; at++)
		if (frame_is_in(stack->task, at, patterns))
			return true;
	return false;
}

const char *gomp_called_as(const struct gomp_stack *stack, unsigned level)
{
	return task_called_as(stack->task, stack->frame[level + 1] - 1);
}

uint64_t gomp_spun_on(const struct gomp_stack *stack)
{
	const struct task *task = stack->task;
	struct code *code = &task->process->code;
	const struct registers *top = trace_top(&task->trace);
	int argument = code->arch->arguments[0];
	if (code->arch->arguments_on_stack)
		return task_call_argument(task, stack->frame[0] + 1, 0);
	if (stack->frame[0])
		return 0;
	if (gomp_place_at(stack, 0) == IN_MUTEX_KEEPING_ARGUMENT)
		return register_known(top, argument) ? top->value[argument] : 0;
	uint64_t pc = task->trace.frames.at[0].pc;
	struct operand word;
	struct extent ahead = {pc, UINT64_MAX};
	each_insn (insn, code, ahead, LONGEST_POLL + 1)
		if (closes_poll(code, &insn, &word) && (uint64_t)insn.src.value <= pc &&
		    register_known(top, word.reg))
			return top->value[word.reg] + (uint64_t)word.value;
	return 0;
}
