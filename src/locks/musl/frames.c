// What musl keeps in a frame, where a lock has no other way back to its object.
#include "locks/musl/musl.h"

struct frame_values musl_frame_values(const struct task *task, unsigned frame)
{
	struct frame_values values = {.count = 0};
	if (frame >= task->trace.frames.count)
		return values;
	const struct trace_frame *from = &task->trace.frames.at[frame];
	for (int i = 0; i < MAX_SAVED_REGISTERS; i++)
		if (from->known >> i & 1)
			values.at[values.count++] = from->saved[i];
	values.in_registers = values.count;
	size_t words = 0;
	while (values.count + words < MAX_FRAME_VALUES &&
	       frame_contains(task, frame, from->sp + words * sizeof(uint64_t)))
		words++;
	if (task_read(task, from->sp, values.at + values.count, words * sizeof(uint64_t)))
		values.count += words;
	return values;
}
