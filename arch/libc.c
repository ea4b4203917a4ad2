#include "arch/libc.h"

#include <elf.h>

#define LP64_OBJECTS                                                                     \
	.rwlock = {.size = 56, .writer = 24, .shared = 28, .flags = 48, .flag_size = 4}, \
	.semaphore = {.size = 32, .waiters = 4, .shared = 8}, .barrier_size = 32,        \
	.file = {.descriptor = 112, .lock = 136}, .heap = {64 << 20, {32, 48}, 0x410}

static const struct libc_layout layouts[] = {
	{
		EM_X86_64,
		LP64_OBJECTS,
		.mutex = {40, .users = 12, .kind = 16, .spins = 20, .list = 24, .list_links = 2},
		.thread = {64, .usual_id = 720, .lowest = 1ULL << 32, .highest = 1ULL << 47},
		// mov %rdi,%rsi; mov $ARCH_SET_FS,%edi; mov $SYS_arch_prctl,%eax; syscall; ret
		.musl_code = {0x48, 0x89, 0xfe, 0xbf, 0x02, 0x10, 0, 0, 0xb8, 0x9e, 0, 0, 0, 0x0f,
			      0x05, 0xc3},
		.musl_code_size = 16,
		.musl_thread_state = {56, 64},
	},
	{
		EM_AARCH64,
		LP64_OBJECTS,
		.mutex = {48, .users = 12, .kind = 16, .spins = 20, .list = 24, .list_links = 2},
		.thread = {16, .usual_id = 208, .robust_offset = 232, .lowest = 1ULL << 32,
			   .highest = 1ULL << 48},
		// msr tpidr_el0, x0; mov w0, #0; ret
		.musl_code = {0x40, 0xd0, 0x1b, 0xd5, 0, 0, 0x80, 0x52, 0xc0, 0x03, 0x5f, 0xd6},
		.musl_code_size = 12,
		.musl_thread_state = {40, 64},
	},
	{
		EM_386,
		.mutex = {24, .kind = 12, .users = 16, .spins = 20, .list = 20, .list_links = 1},
		.rwlock = {.size = 32, .flags = 24, .shared = 25, .writer = 28, .flag_size = 1},
		.semaphore = {.size = 16, .shared = 4, .waiters = 12, .asleep = 1},
		.barrier_size = 20,
		.file = {.descriptor = 56, .lock = 72},
		.thread = {64, .usual_id = 104, .lowest = 1ULL << 30, .highest = 0xff000000},
		.heap = {1 << 20, {16, 24}, 0x400},
		// push %ebx; push $0x51; push $0xfffff; push 16(%esp)
		.musl_code = {0x53, 0x6a, 0x51, 0x68, 0xff, 0xff, 0x0f, 0, 0xff, 0x74, 0x24, 0x10},
		.musl_code_size = 12,
	},
};

const struct libc_layout *libc_layout_of(unsigned elf_machine)
{
	const struct libc_layout *layout = layouts;
	const struct libc_layout *last = layouts + sizeof(layouts) / sizeof(*layouts) - 1;
	while (layout < last && layout->elf_machine != elf_machine)
		layout++;
	return layout;
}
