// /proc gives a parked thread's sp and pc but not its frame pointer, which -O0 code needs for
// unwinding. A stop would supply it, but sends the thread to the back of its futex queue. So we
// work it out from the function's prologue.
#include "code/functions.h"
#include "unwind/methods.h"

enum { MAX_SCANNED_INSNS = 20000, MAX_PUSHED_ARGUMENTS = 256, MAX_SEARCH = 1 << 20 };

// How a function lays out its frame, packed so that code_remember can keep it.
union frame_shape {
	struct {
		uint32_t depth; // from the frame pointer down to sp, after the prologue
		bool keeps_pointer;
		bool grows; // moves sp by an amount that is not in the code
		bool pushes_arguments;
	};
	uint64_t packed;
};

static union frame_shape measure(struct code *code, struct extent body)
{
	const struct arch *arch = code->arch;
	union frame_shape shape = {.packed = 0};
	bool in_prologue = true;
	uint64_t at = body.start;
	for (int budget = MAX_SCANNED_INSNS; at < body.end && budget; budget--) {
		struct insn insn = code_decode(code, at);
		if (!insn.length)
			break;
		at = insn_next(&insn);
		bool sets_sp = operand_is_register(&insn.dst, arch->stack_pointer);
		int64_t growth = insn.op == INSN_PUSH ? arch->pointer_size : 0;
		if (sets_sp && insn.src.kind == OPERAND_CONSTANT && insn.op == INSN_SUBTRACT)
			growth = insn.src.value;
		else if (sets_sp && insn.src.kind == OPERAND_CONSTANT && insn.op == INSN_ADD)
			growth = -insn.src.value;
		else if (sets_sp &&
			 !(insn.op == INSN_ADDRESS && insn.src.reg == arch->frame_pointer))
			shape.grows = true;

		if (!shape.keeps_pointer)
			shape.keeps_pointer = insn.op == INSN_MOVE &&
					      operand_is_register(&insn.dst, arch->frame_pointer) &&
					      operand_is_register(&insn.src, arch->stack_pointer);
		else if (insn.op >= INSN_CALL)
			in_prologue = false;
		else if (growth > 0 && in_prologue && insn.src.kind != OPERAND_MEMORY)
			shape.depth += (uint32_t)growth;
		else if (growth > MAX_PUSHED_ARGUMENTS)
			shape.grows = true;
		else if (growth > 0)
			shape.pushes_arguments = true;
	}
	shape.grows |= at < body.end; // we did not see all of it
	return shape;
}

enum fit { NO_FIT, LOOSE_FIT, CLOSE_FIT };

// A frame pointer points at its caller's, below the return address of the call that made it.
static enum fit try_pointer(struct walk *walk, uint64_t candidate, uint64_t function)
{
	struct code *code = walk->code;
	uint64_t back;
	struct insn call;
	if (!walk_peek(walk, candidate + code->arch->pointer_size, &back) ||
	    !is_return_address(code, back))
		return NO_FIT;
	uint64_t callee =
		code_call_before(code, back, &call) ? code_callee(code, &call).address : 0;
	return callee && code_jumps_to(code, callee, function) ? CLOSE_FIT : LOOSE_FIT;
}

// The only close fit within span bytes. Several mean recursion, or dead frames in a buffer.
static uint64_t search(struct walk *walk, uint64_t from, uint64_t span, uint64_t function)
{
	uint64_t found = 0, word;
	for (uint64_t at = from; at < from + span && walk_peek(walk, at, &word);
	     at += walk->code->arch->pointer_size) {
		if (try_pointer(walk, at, function) != CLOSE_FIT)
			continue;
		if (found)
			return 0;
		found = at;
	}
	return found;
}

bool recover_frame_pointer(struct walk *walk)
{
	static const char question;
	struct code *code = walk->code;
	const struct arch *arch = code->arch;
	struct trace_frame *frame = walk_last(walk);
	struct extent body;
	if (register_known(&walk->registers, arch->frame_pointer) ||
	    !code_function(code, frame_address(frame), &body))
		return false;
	union frame_shape shape;
	if (!code_recall(code, &question, body.start, &shape.packed))
		shape.packed =
			code_remember(code, &question, body.start, measure(code, body).packed);
	if (!shape.keeps_pointer)
		return false;

	uint64_t pointer = frame->sp + shape.depth;
	if (walk_runs_out_at(walk, pointer + arch->pointer_size))
		return false;
	if (shape.grows)
		pointer = walk->last_resort ? search(walk, pointer, MAX_SEARCH, body.start) : 0;
	else if (try_pointer(walk, pointer, body.start) == NO_FIT)
		pointer = shape.pushes_arguments || walk->last_resort
				  ? search(walk, pointer, MAX_PUSHED_ARGUMENTS, body.start)
				  : 0;
	if (!pointer)
		return false;

	register_set(&walk->registers, arch->frame_pointer, pointer);
	walk_note_registers(walk);
	return true;
}
