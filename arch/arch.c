#include "arch/arch.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/socket.h>

enum syscall_id arch_call_in_code(const struct arch *arch, const uint8_t *bytes, size_t size)
{
	long number = arch->number_in_code(bytes, size);
	return number < 0 ? CALL_OTHER : syscall_look_up(arch->syscalls, number).id;
}

// A vector's first futex stands for all of it. As any other may end the wait, that counts as timed.
static void restate_as_futex(struct syscall_state *call)
{
	uint64_t *args = call->args;
	if (call->detail == ONE_FUTEX) {
		args[2] = args[1];
		args[1] = FUTEX_WAIT_BITSET | (args[3] & FUTEX_PRIVATE_FLAG);
		args[3] = args[4];
		return;
	}
	call->args_at = args[0];
	args[0] = 0;
	args[3] = args[3] ?: (uint32_t)args[1] > 1;
	args[1] = FUTEX_WAIT_BITSET;
}

struct syscall_state arch_call(const struct arch *arch, long number,
			       const struct registers *registers)
{
	struct syscall_entry entry = syscall_look_up(arch->syscalls, number);
	struct syscall_state call = {.number = number < 0 ? -1 : number,
				     .id = entry.id,
				     .detail = entry.detail,
				     .narrow_time = entry.detail == NARROW_TIME &&
						    arch->pointer_size == 4};
	for (int i = 0; i < MAX_ARGUMENTS; i++)
		call.args[i] = registers->value[arch->syscall_arguments[i]];
	if (arch->unwrap_call)
		arch->unwrap_call(&call);
	if (call.detail == ONE_FUTEX || call.detail == FUTEX_VECTOR)
		restate_as_futex(&call);
	return call;
}

bool call_moves_data_in_pieces(const struct syscall_state *call)
{
	switch (call->detail) {
	case SIZE_IN_THIRD:
		return call->args[2] > PIPE_BUF;
	case FLAGS_IN_THIRD:
		return call->args[2] & MSG_WAITALL;
	case FLAGS_IN_FOURTH:
		return call->args[3] & MSG_WAITALL;
	default:
		return call->id == CALL_WRITE || call->id == CALL_SEND;
	}
}
