// The table of Python's handlers has no symbol. It lies in the interpreter's data, and is known by
// the default handler among entries that are all alike.
#include "runtimes/cpython/signals.h"

#include <signal.h>
#include <sys/param.h>

#include "process/words.h"
#include "runtimes/cpython/threads.h"

enum { ENTRY_SIZE = 16, LARGEST_DATA = 16 << 20 };
static const double SEEK_AGAIN_S = 5;

// Nothing can catch SIGKILL, nor is SIGTRAP's handler ever Python's.
static bool is_interrupt_entry(struct python *python, uint64_t address)
{
	enum {
		TO_TRAP = (SIGTRAP - SIGINT) * ENTRY_SIZE,
		TO_KILL = (SIGKILL - SIGINT) * ENTRY_SIZE
	};
	uint64_t usual = pointer_at(python->process, address + TO_KILL);
	return usual == pointer_at(python->process, address + TO_TRAP) &&
	       shape_of(python, usual) == SHAPE_INTEGER;
}

static uint64_t find_entry(struct python *python, uint64_t handler)
{
	struct target *target = python->process->target;
	vec_each (mapping, &target->mappings) {
		uint64_t start = MAX(mapping->start, python->extent.start);
		uint64_t end = MIN(mapping->end, python->extent.end);
		if (!mapping->writable || start >= end || end - start > LARGEST_DATA)
			continue;
		each_word (word, target, start, end, 8)
			if (word.value == handler && is_interrupt_entry(python, word.address))
				return word.address;
	}
	return 0;
}

static bool has_default_interrupt_handler(struct python *python)
{
	if (!python->signal_handler && !(python->handler_sought_at > 0 &&
					 python->now - python->handler_sought_at < SEEK_AGAIN_S)) {
		uint64_t handler =
			attribute(python, module_named(python, "_signal"), "default_int_handler");
		python->signal_handler = handler ? find_entry(python, handler) : 0;
		python->handler_sought_at = python->now;
	}
	return python->signal_handler &&
	       callable_is(python, pointer_at(python->process, python->signal_handler),
			   "default_int_handler");
}

static bool expects_interrupt(struct python *python, const struct python_frame *frame)
{
	const struct python_code *code = frame->library ? NULL : code_at(python, frame->code);
	for (size_t i = 0; code && i < code->names.count; i++)
		if (string_is(python, code->names.at[i], "KeyboardInterrupt"))
			return true;
	return false;
}

bool interrupt_is_fatal(struct python *python)
{
	const struct task *main = process_task(python->process, python->process->target->pid);
	if (!main)
		return false;
	const frame_list *frames = &thread_of(python, main)->frames;
	vec_each (frame, frames)
		if (expects_interrupt(python, frame))
			return false;
	return has_default_interrupt_handler(python);
}
