#include "unwind/signal_frame.h"

#include <string.h>

#include "target/elf_memory.h"

static const struct signal_return *form_at(struct code *code, uint64_t address)
{
	uint8_t bytes[sizeof(code->arch->signal_returns->code)];
	if (!code_read_constant(code, address, bytes, sizeof(bytes)))
		return NULL;
	for (const struct signal_return *form = code->arch->signal_returns; form->size; form++)
		if (memcmp(bytes, form->code, form->size) == 0)
			return form;
	return NULL;
}

bool is_signal_trampoline(struct code *code, uint64_t address)
{
	return form_at(code, address) != NULL;
}

// Where the registers of the interrupted code are; 0 unless the frame is a trampoline's.
static uint64_t trace_signal_context(struct code *code, const struct trace_frame *frame)
{
	const struct arch *arch = code->arch;
	const struct signal_return *form = form_at(code, frame->pc);
	// Where instructions have one length, we can also tell a thread that is part way through.
	unsigned step = arch->call_lengths[1] ? 0 : arch->call_lengths[0];
	for (unsigned back = step; !form && step && frame->exact && back <= 2 * step; back += step)
		form = form_at(code, frame->pc - back);
	return form ? frame->sp + form->context : 0;
}

bool signal_frame_read(struct code *code, const struct stack_copy *copy,
		       const struct trace_frame *frame, struct registers *ret)
{
	const struct arch *arch = code->arch;
	uint64_t context = trace_signal_context(code, frame), saved[MAX_REGISTERS + 1];
	size_t word = arch->pointer_size,
	       size = (arch->signal_frame_pc + 1U) * word; // pc comes last
	if (!context || !(stack_copy_read(copy, context, saved, size) ||
			  target_read(code->target, context, saved, size)))
		return false;
	*ret = (struct registers){.pc = elf_word(saved, word, arch->signal_frame_pc)};
	for (int i = 0; i < arch->register_count; i++)
		register_set(ret, i, elf_word(saved, word, arch->signal_frame_slot[i]));
	return true;
}
