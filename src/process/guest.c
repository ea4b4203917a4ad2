#include "process/guest.h"

static bool serves(const struct guest *guest, const char *module)
{
	for (size_t i = 0; i < ARRAY_SIZE(guest->companions); i++)
		if (module == guest->companions[i])
			return true;
	return module == guest->interpreter;
}

struct stack *guest_join(const struct guest *guest, struct stack *native)
{
	if (!guest->frames.count && !guest->cut)
		return native;
	VEC(struct frame) frames = {0};
	size_t next = 0;
	bool replaced = false;
	for (size_t i = 0, real = 0; i < native->count; i++) {
		struct frame host = native->frames[i];
		for (; next < guest->frames.count && guest->frames.at[next].native <= real;
		     next++) {
			struct frame frame = guest->frames.at[next].frame;
			replaced = !frame.interpreted;
			frame.pc = host.pc;
			if (replaced) {
				frame.module = host.module;
				frame.offset = host.offset;
			}
			vec_push(&frames, frame);
		}
		host.interpreter = guest->frames.count && host.module && serves(guest, host.module);
		host.runtime |= host.interpreter;
		if (!replaced)
			vec_push(&frames, host);
		real += !host.inlined;
		replaced &= host.inlined;
	}
	struct stack *stack = stack_create(frames.at, frames.count, native->cut ?: guest->cut);
	vec_free(&frames);
	stack_release(native);
	return stack;
}
