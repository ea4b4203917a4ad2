#include "arch/cpus.h"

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
