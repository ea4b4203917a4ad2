// Shared by the files of this folder.
#pragma once

#include "arch/arch.h"

enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15, RIP };

extern const struct syscall_entry x86_64_calls[SYSCALL_NUMBERS];

struct decoder *x86_decoder_create(void);
void x86_decoder_destroy(struct decoder *decoder);
void x86_decode(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
		struct insn *ret);
