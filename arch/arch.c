#include "arch/arch.h"

#include <string.h>

#ifndef __x86_64__
#error "lockwatch runs on x86-64; arch/arch.h says how to add a CPU"
#endif

const struct arch *arch_for_elf(unsigned machine, bool is_64_bit)
{
	static const struct arch *const all[] = {&arch_x86_64, NULL};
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
