#include "arch/arch.h"

#include <limits.h>
#include <sys/socket.h>

enum syscall_id arch_call_in_code(const struct arch *arch, const uint8_t *bytes, size_t size)
{
	long number = arch->number_in_code(bytes, size);
	return number < 0 ? CALL_OTHER : syscall_look_up(arch->syscalls, number).id;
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
