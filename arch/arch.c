#include "arch/arch.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>

const struct arch *arch_of_host(void)
{
#if defined(__x86_64__)
	return &arch_x86_64;
#elif defined(__aarch64__)
	return &arch_aarch64;
#else
#error "lockwatch runs on x86-64 and aarch64; arch/arch.h says how to add a CPU"
#endif
}

bool arch_runs_here(const struct arch *arch)
{
	return arch && arch->read_stopped == arch_of_host()->read_stopped;
}

const struct arch *arch_for_elf(unsigned machine, bool is_64_bit)
{
	static const struct arch *const all[] = {&arch_x86_64, &arch_i386, &arch_aarch64, NULL};
	for (const struct arch *const *arch = all; *arch; arch++)
		if ((*arch)->elf_machine == machine && ((*arch)->pointer_size == 8) == is_64_bit)
			return *arch;
	return NULL;
}

const struct signal_return *arch_signal_return(const struct arch *arch, const uint8_t *bytes,
					       size_t size)
{
	for (const struct signal_return *form = arch->signal_returns; form->size; form++)
		if (size >= form->size && memcmp(bytes, form->code, form->size) == 0)
			return form;
	return NULL;
}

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
				     .narrow_time = entry.detail == NARROW_TIME};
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
