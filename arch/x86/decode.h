// The registers and instructions of x86, in both modes.
#pragma once

#include "arch/arch.h"

enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15, RIP };
enum { EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI, EIP }; // in another order

struct insn x86_64_decode(const uint8_t *bytes, size_t size, uint64_t address);
struct insn i386_decode(const uint8_t *bytes, size_t size, uint64_t address);
