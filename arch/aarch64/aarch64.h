// Shared by the files of this folder.
#pragma once

#include "arch/arch.h"

// X0 + n is xn. The zero register has no number.
enum { X0, X1, X2, X3, X4, X5, X6, X7, X8, X16 = 16, X17, X18, X19, X28 = 28, X29, X30, SP, PC };

extern const struct syscall_entry aarch64_calls[SYSCALL_NUMBERS];

struct decoder *aarch64_decoder_create(void);
void aarch64_decoder_destroy(struct decoder *decoder);
void aarch64_decode(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
		    struct insn *ret);
