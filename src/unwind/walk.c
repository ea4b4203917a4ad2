#include "unwind/walk.h"

#include "code/functions.h"

// Unwind tables are programs, and the target's own. This bounds whatever they do.
enum { MAX_READS = 2000000 };
// So is code without tables. For one stack, this is about a quarter of a second of following it.
enum { MAX_EFFORT = 400000000 };
enum { USUAL_DEPTH = 32 };

void walk_end(struct walk *walk, enum trace_end end)
{
	if (!walk->over)
		walk->trace->end = end;
	walk->over = true;
}

static bool is_out_of_reach(const struct walk *walk, uint64_t address)
{
	return !walk->held && stack_copy_omits(walk->copy, address) &&
	       !target_module(walk->code->target, address);
}

bool walk_runs_out_at(struct walk *walk, uint64_t address)
{
	if (!is_out_of_reach(walk, address))
		return false;
	walk_end(walk, TRACE_BEYOND_COPY);
	return true;
}

// For what the copy lacks. A core keeps still, and so does the stack beneath a handler that runs on
// an alternate one.
static bool read_in_place(struct walk *walk, uint64_t address, void *buffer, size_t size)
{
	if (walk->held && stack_copy_omits(walk->copy, address) &&
	    size <= walk->copy->stack_end - address)
		return held_thread_read(walk->held, address, buffer, size);
	return target_read(walk->code->target, address, buffer, size);
}

bool walk_read(struct walk *walk, uint64_t address, uint64_t *ret)
{
	size_t size = walk->code->arch->pointer_size;
	*ret = 0;
	return walk->reads_left-- > 0 &&
	       (stack_copy_read(walk->copy, address, ret, size) ||
		code_read_constant(walk->code, address, ret, size) ||
		(!walk_runs_out_at(walk, address) && read_in_place(walk, address, ret, size)));
}

bool walk_peek(struct walk *walk, uint64_t address, uint64_t *ret)
{
	size_t size = walk->code->arch->pointer_size;
	*ret = 0;
	return stack_copy_read(walk->copy, address, ret, size) ||
	       (address >= walk_last(walk)->sp && address < walk_stack_end(walk) &&
		!is_out_of_reach(walk, address) && walk->reads_left-- > 0 &&
		read_in_place(walk, address, ret, size));
}

// A stack that is newer than our map ends where reading fails.
uint64_t walk_stack_end(const struct walk *walk)
{
	const struct mapping *stack = target_mapping(walk->code->target, walk_last(walk)->sp);
	return stack ? stack->end : UINT64_MAX;
}

bool is_return_address(struct code *code, uint64_t address)
{
	struct insn call;
	return code_is_executable(code, address) &&
	       (code_call_before(code, address, &call) || is_signal_trampoline(code, address));
}

void walk_note_registers(struct walk *walk)
{
	const struct arch *arch = walk->code->arch;
	uint64_t values[MAX_SAVED_REGISTERS];
	unsigned known = 0;
	for (int i = 0; i < arch->saved_count; i++) {
		values[i] = walk->registers.value[arch->saved[i]];
		known |= (unsigned)register_known(&walk->registers, arch->saved[i]) << i;
	}
	walk_last(walk)->saved = trace_keep_saved(walk->trace, arch, values);
	walk_last(walk)->known = (uint16_t)known;
}

// Makes a frame of the walk's registers.
static void append(struct walk *walk, bool exact)
{
	uint64_t sp = walk->registers.value[walk->code->arch->stack_pointer];
	vec_push(&walk->trace->frames,
		 (struct trace_frame){.pc = walk->registers.pc, .sp = sp, .exact = exact});
	walk->sp_is_rough = false;
}

// A process has two mappings for each thread, and most frames are in the same one as the last.
static bool is_in_code(struct walk *walk, uint64_t address)
{
	if (address >= walk->code_start && address < walk->code_end)
		return true;
	const struct mapping *mapping = target_mapping(walk->code->target, address);
	if (!mapping || !mapping->executable)
		return false;
	walk->code_start = mapping->start;
	walk->code_end = mapping->end;
	return true;
}

// Ends the walk if the last frame can have no such caller.
static bool admits(struct walk *walk, uint64_t pc, uint64_t sp, bool was_interrupted)
{
	const struct trace_frame *last = walk_last(walk);
	// Only the innermost frame can have its return address in a register, as vfork does.
	bool goes_outwards = sp > last->sp || (sp == last->sp && last->exact);
	if (!was_interrupted && !(goes_outwards && is_in_code(walk, pc - 1)))
		walk_end(walk, TRACE_DAMAGED);
	else if (walk->trace->frames.count == MAX_TRACE_FRAMES)
		walk_end(walk, TRACE_TOO_DEEP);
	else
		return true;
	return false;
}

void walk_push(struct walk *walk, const struct registers *caller, bool was_interrupted)
{
	if (was_interrupted)
		walk_last(walk)->signal = walk_last(walk)->exact = true;
	if (!admits(walk, caller->pc, caller->value[walk->code->arch->stack_pointer],
		    was_interrupted))
		return;
	walk->registers = *caller;
	append(walk, was_interrupted);
	walk_note_registers(walk);
}

void walk_return(struct walk *walk, uint64_t pc, uint64_t sp)
{
	if (!admits(walk, pc, sp, false))
		return;
	struct trace_frame callee = *walk_last(walk);
	walk->registers.pc = pc;
	walk->registers.value[walk->code->arch->stack_pointer] = sp;
	append(walk, false);
	walk_last(walk)->saved = callee.saved;
	walk_last(walk)->known = callee.known;
}

// The signature takes every bit above the address space, whose top is where the first stack is.
static uint64_t code_mask(const struct target *target)
{
	uint64_t mask = target->arch->code_address_mask;
	if (target->arch->link_register == NO_REGISTER || !target->mappings.count)
		return mask;
	return mask & UINT64_MAX >> __builtin_clzll((vec_last(&target->mappings)->end - 1) | 1);
}

void walk_begin(struct walk *walk, const struct registers *registers)
{
	walk->code_mask = code_mask(walk->code->target);
	walk->reads_left = MAX_READS;
	walk->effort_left = MAX_EFFORT;
	trace_clear(walk->trace);
	vec_reserve(&walk->trace->frames, USUAL_DEPTH);
	trace_set_top(walk->trace, registers);
	walk->registers = *registers;
	append(walk, true);
	walk_note_registers(walk);
}

bool walk_leave_signal_frame(struct walk *walk)
{
	struct registers caller;
	if (!signal_frame_read(walk->code, walk->copy, walk_last(walk), &caller))
		return false;
	walk_push(walk, &caller, true);
	return true;
}
