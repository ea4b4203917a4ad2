// Shared by the files of this folder.
#pragma once

#include "arch/arch.h"

// Not in the order of x86-64's numbers.
enum { EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI, EIP };

extern const struct syscall_entry i386_calls[SYSCALL_NUMBERS];

// A decoder for x86_decode and x86_decoder_destroy that reads 32-bit code.
struct decoder *i386_decoder_create(void);
