#include "arch/plt.h"

#include <elf.h>
#include <string.h>

// Stubs have one size: [endbr64] [bnd] jmp *slot(%rip), and padding or the lazy path.
static bool decode_x86_64(const struct plt *plt, uint64_t offset, struct plt_stub *ret)
{
	ret->size = plt->entry_size == 8 ? 8 : 16;
	ret->start = offset - offset % ret->size;
	if (ret->start + ret->size > plt->size)
		return false;
	const char *jump = memmem(plt->code + ret->start, ret->size - 4, "\xff\x25", 2);
	if (!jump)
		return false;
	int32_t distance;
	memcpy(&distance, jump + 2, sizeof(distance));
	ret->slot = plt->address + (uint64_t)(jump + 6 - plt->code + distance);
	return true;
}

static uint32_t instruction_at(const struct plt *plt, uint64_t offset)
{
	uint32_t word = 0;
	if (offset < plt->size && plt->size - offset >= sizeof(word))
		memcpy(&word, plt->code + offset, sizeof(word));
	return word;
}

// [bti c]; adrp x16, page; ldr x17, [x16, #low]; add; [autia1716]; br x17.
static bool decode_aarch64(const struct plt *plt, uint64_t offset, struct plt_stub *ret)
{
	const uint32_t bti_c = 0xd503245f, br_x17 = 0xd61f0220;
	uint64_t at = offset - offset % 4;
	if (instruction_at(plt, at) == bti_c)
		at += 4;
	for (int back = 0; (instruction_at(plt, at) & 0x9f00001f) != 0x90000010; back++, at -= 4)
		if (back == 4)
			return false;
	uint32_t adrp = instruction_at(plt, at), ldr = instruction_at(plt, at + 4);
	if ((ldr & 0xffc003ff) != 0xf9400211)
		return false;
	int64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
	pages -= (pages & 1 << 20) * 2;
	ret->slot = ((plt->address + at) & ~UINT64_C(0xfff)) + (uint64_t)(pages * 4096) +
		    (ldr >> 10 & 0xfff) * 8;
	ret->start = instruction_at(plt, at - 4) == bti_c ? at - 4 : at;
	ret->size = at + (instruction_at(plt, at + 12) == br_x17 ? 16 : 20) - ret->start;
	return offset < ret->start + ret->size;
}

bool plt_stub_at(const struct plt *plt, uint64_t offset, struct plt_stub *ret)
{
	if (plt->elf_machine == EM_X86_64)
		return decode_x86_64(plt, offset, ret);
	return plt->elf_machine == EM_AARCH64 && decode_aarch64(plt, offset, ret);
}
