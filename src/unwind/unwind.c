#include "unwind/unwind.h"

#include "code/functions.h"
#include "unwind/methods.h"

struct unwinder *unwinder_create(struct code *code)
{
	struct unwinder *unwinder = allocate(1, sizeof(*unwinder));
	unwinder->code = code;
	return unwinder;
}

static void forget(struct unwinder *unwinder)
{
	cache_clear(&unwinder->rules);
	cache_clear(&unwinder->entries);
	frame_tables_clear(&unwinder->tables);
}

void unwinder_destroy(struct unwinder *unwinder)
{
	if (unwinder)
		forget(unwinder);
	free(unwinder);
}

void unwinder_leave_to_runtime(struct unwinder *unwinder, uint64_t start, uint64_t end)
{
	unwinder->left_start = start;
	unwinder->left_end = end;
}

// makecontext plants a return address that no call made, at code that leaves the stack.
static bool is_end_of_coroutine(struct code *code, const struct trace_frame *frame)
{
	struct insn first = code_decode(code, frame->pc), call;
	if (first.op == INSN_NOP)
		first = code_decode(code, insn_next(&first));
	return !frame->exact && first.op == INSN_MOVE &&
	       operand_is_register(&first.dst, code->arch->stack_pointer) &&
	       !code_call_before(code, frame->pc, &call);
}

static void give_up(struct walk *walk)
{
	uint64_t address = frame_address(walk_last(walk));
	const struct module *module = target_module(walk->code->target, address);
	if (walk->needs_register)
		walk_end(walk, TRACE_NEEDS_REGISTER);
	else if (!module)
		walk_end(walk, code_is_executable(walk->code, address) ? TRACE_GENERATED_CODE
								       : TRACE_DAMAGED);
	else if (walk->had_entry)
		walk_end(walk, TRACE_DAMAGED);
	else
		walk_end(walk, TRACE_NO_UNWIND_INFO);
}

// Goes at least one frame further, or finds a register that was missing. False if it cannot.
static bool step(struct unwinder *unwinder, struct walk *walk)
{
	const struct arch *arch = walk->code->arch;
	walk->needs_register = walk->had_entry = false;
	walk->leaf_cfa = 0;
	if (uses_libunwind(arch))
		walk_with_tables(unwinder, walk);
	if (walk_last(walk)->pc >= unwinder->left_start && walk_last(walk)->pc < unwinder->left_end)
		walk_end(walk, TRACE_GENERATED_CODE);
	// A signal frame comes before the tables, which on aarch64 give only two of its registers.
	if (walk->over || (!walk->needs_register &&
			   (walk_leave_signal_frame(walk) || step_with_entry(unwinder, walk))))
		return true;
	if (!walk->needs_register)
		return !walk->had_entry && step_without_tables(walk);
	return arch->link_register == NO_REGISTER ? recover_frame_pointer(walk)
						  : recover_link_register(unwinder, walk);
}

static void run(struct unwinder *unwinder, struct walk *walk, const struct registers *registers)
{
	if (unwinder->generation != walk->code->target->generation)
		forget(unwinder);
	unwinder->generation = walk->code->target->generation;
	walk_begin(walk, registers);
	while (!walk->over)
		if (!step(unwinder, walk))
			give_up(walk);
	if (walk->trace->end != TRACE_COMPLETE &&
	    is_end_of_coroutine(walk->code, walk_last(walk))) {
		walk_last(walk)->exact = true;
		walk->trace->end = TRACE_COMPLETE;
	}
}

void unwind(struct unwinder *unwinder, const struct registers *registers,
	    const struct stack_copy *copy, bool last_resort, struct trace *trace)
{
	struct walk walk = {unwinder->code, copy, .trace = trace, .last_resort = last_resort};
	run(unwinder, &walk, registers);
}

void unwind_held(struct unwinder *unwinder, pid_t tid, const struct registers *given,
		 struct trace *trace)
{
	const struct arch *arch = unwinder->code->arch;
	struct held_thread thread;
	struct registers registers = *given;
	held_thread_init(&thread, tid);
	if (uses_libunwind(arch))
		held_thread_registers(&thread, arch, &registers);
	// A copy that omits the whole stack, which bounds what ptrace may read. Devices are shared.
	const struct mapping *stack =
		target_mapping(unwinder->code->target, registers.value[arch->stack_pointer]);
	struct stack_copy none = {0};
	if (stack && stack->readable && !stack->shared)
		none = (struct stack_copy){.start = stack->start, .stack_end = stack->end};
	struct walk walk = {unwinder->code, &none, &thread, trace, .last_resort = true};
	run(unwinder, &walk, &registers);
	held_thread_deinit(&thread);
}
