#include "target/calls.h"

void target_settle_call(struct target *target, struct syscall_state *call)
{
	// The shortest such call takes three. What follows them is not its own, and may change.
	uint32_t words[4];
	size_t count = call->detail == FLAGS_IN_FOURTH ? 4 : 3;
	if (!call->args_at || !target_read(target, call->args_at, words, count * sizeof(*words)))
		return;
	for (size_t i = 0; i < count; i++)
		call->args[i] = words[i];
	call->args_at = 0;
}

void target_settle_stop(struct target *target, struct stopped_state *state)
{
	uint8_t around[2 * CALL_REACH];
	if (target->arch->recall_call &&
	    target_read(target, state->registers.pc - CALL_REACH, around, sizeof(around)))
		target->arch->recall_call(around, state);
	target_settle_call(target, &state->call);
}
