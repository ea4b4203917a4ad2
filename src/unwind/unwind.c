#include "unwind/unwind.h"

#include "code/functions.h"
#include "unwind/walk.h"

// Unwind tables are programs, and the target's own. This bounds whatever they do.
enum { MAX_READS = 2000000 };
// So is code without tables. For one stack, this is about a quarter of a second of following it.
enum { MAX_EFFORT = 400000000 };

struct unwinder {
	struct code *code;
	struct table_unwinder *tables;
	struct entry_unwinder *entries;
};

struct unwinder *unwinder_create(struct code *code)
{
	struct unwinder *unwinder = allocate(1, sizeof(*unwinder));
	*unwinder = (struct unwinder){code, table_unwinder_create(), entry_unwinder_create()};
	return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	table_unwinder_destroy(unwinder->tables);
	entry_unwinder_destroy(unwinder->entries);
	free(unwinder);
}

void walk_end(struct walk *walk, enum trace_end end)
{
	if (!walk->over)
		walk->trace->end = end;
	walk->over = true;
}

bool walk_read(struct walk *walk, uint64_t address, uint64_t *ret)
{
	size_t size = walk->code->arch->pointer_size;
	*ret = 0;
	if (walk->reads_left-- <= 0)
		return false;
	if (stack_copy_read(walk->copy, address, ret, size) ||
	    code_read_constant(walk->code, address, ret, size))
		return true;
	if (stack_copy_omits(walk->copy, address) && !target_module(walk->code->target, address)) {
		walk_end(walk, TRACE_BEYOND_COPY);
		return false;
	}
	// The stack beneath a handler on an alternate stack stays put while that handler runs.
	return target_read(walk->code->target, address, ret, size);
}

bool is_return_address(struct code *code, uint64_t address)
{
	struct insn call;
	return code_is_executable(code, address) &&
	       (code_call_before(code, address, &call) || is_signal_trampoline(code, address));
}

static void append(struct walk *walk, const struct registers *registers, bool exact)
{
	const struct arch *arch = walk->code->arch;
	struct trace_frame frame = {
		.pc = registers->pc, .sp = registers->value[arch->stack_pointer], .exact = exact};
	for (int i = 0; i < arch->saved_count; i++) {
		frame.saved[i] = registers->value[arch->saved[i]];
		frame.known |= (uint16_t)(register_known(registers, arch->saved[i]) << i);
	}
	vec_push(&walk->trace->frames, frame);
	walk->registers = *registers;
	walk->sp_is_rough = false;
}

void walk_push(struct walk *walk, const struct registers *caller, bool was_interrupted)
{
	struct trace_frame *last = walk_last(walk);
	uint64_t sp = caller->value[walk->code->arch->stack_pointer];
	if (was_interrupted)
		last->signal = last->exact = true;
	// Only the innermost frame can have its return address in a register, as vfork does.
	bool goes_outwards = was_interrupted || sp > last->sp || (sp == last->sp && last->exact);
	if (!goes_outwards || (!was_interrupted && !code_is_executable(walk->code, caller->pc - 1)))
		walk_end(walk, TRACE_DAMAGED);
	else if (walk->trace->frames.count == MAX_TRACE_FRAMES)
		walk_end(walk, TRACE_TOO_DEEP);
	else
		append(walk, caller, was_interrupted);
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

static bool leave_signal_frame(struct walk *walk)
{
	struct registers caller;
	if (!signal_frame_read(walk->code, walk->copy, walk_last(walk), &caller))
		return false;
	walk_push(walk, &caller, true);
	return true;
}

// Goes at least one frame further, or finds a register that was missing. False if it cannot.
static bool step(struct unwinder *unwinder, struct walk *walk)
{
	const struct arch *arch = walk->code->arch;
	walk->needs_register = walk->had_entry = false;
	walk->leaf_cfa = 0;
	if (uses_libunwind(arch))
		walk_with_tables(unwinder->tables, walk);
	// A signal frame comes before the tables, which on aarch64 give only two of its registers.
	if (walk->over || (!walk->needs_register &&
			   (leave_signal_frame(walk) || step_with_entry(unwinder->entries, walk))))
		return true;
	if (!walk->needs_register)
		return !walk->had_entry && step_without_tables(walk);
	return arch->link_register == NO_REGISTER ? recover_frame_pointer(walk)
						  : recover_link_register(unwinder->entries, walk);
}

// The signature takes every bit above the address space, whose top is where the first stack is.
static uint64_t code_mask(const struct target *target)
{
	uint64_t mask = target->arch->code_address_mask;
	if (target->arch->link_register == NO_REGISTER || !target->mappings.count)
		return mask;
	return mask & UINT64_MAX >> __builtin_clzll((vec_last(&target->mappings)->end - 1) | 1);
}

void unwind(struct unwinder *unwinder, const struct registers *registers,
	    const struct stack_copy *copy, bool last_resort, struct trace *trace)
{
	struct walk walk = {.code = unwinder->code,
			    .copy = copy,
			    .trace = trace,
			    .code_mask = code_mask(unwinder->code->target),
			    .last_resort = last_resort,
			    .reads_left = MAX_READS,
			    .effort_left = MAX_EFFORT};
	trace->frames.count = 0;
	trace->top = *registers;
	append(&walk, registers, true);
	while (!walk.over)
		if (!step(unwinder, &walk))
			give_up(&walk);
	if (trace->end != TRACE_COMPLETE && is_end_of_coroutine(walk.code, walk_last(&walk))) {
		walk_last(&walk)->exact = true;
		trace->end = TRACE_COMPLETE;
	}
}
