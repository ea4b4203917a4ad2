// What the files of this folder share. The decoder reads the bits itself: the encoding is regular,
// and capstone 4 knows neither the LSE atomics nor pointer authentication.
#pragma once

#include "arch/arch.h"

// X0 + n is xn. The zero register has no number.
enum { X0, X1, X2, X3, X4, X5, X6, X7, X8, X16 = 16, X17, X18, X19, X28 = 28, X29, X30, SP, PC };

enum { INSN_BYTES = 4, ZERO_OR_SP = 31 };

static inline unsigned bits(uint32_t word, unsigned low, unsigned count)
{
	return word >> low & ((1U << count) - 1);
}

static inline bool bit(uint32_t word, unsigned position)
{
	return word >> position & 1;
}

static inline int64_t signed_bits(uint32_t word, unsigned low, unsigned count)
{
	int64_t sign = INT64_C(1) << (count - 1);
	return ((int64_t)bits(word, low, count) ^ sign) - sign;
}

// Each of the next three names a register by the five bits from low.
static inline struct operand register_or_sp(uint32_t word, unsigned low, unsigned size)
{
	return operand_register((int)bits(word, low, 5), size);
}

static inline struct operand source(uint32_t word, unsigned low, unsigned size)
{
	return bits(word, low, 5) == ZERO_OR_SP ? operand_constant(0, size)
						: register_or_sp(word, low, size);
}

static inline struct operand destination(uint32_t word, unsigned low, unsigned size)
{
	return bits(word, low, 5) == ZERO_OR_SP ? (struct operand){0}
						: register_or_sp(word, low, size);
}

enum { ALWAYS = 14 }; // this condition code and the next

static inline enum condition aarch64_condition(unsigned code)
{
	static const uint8_t conditions[ALWAYS] = {
		IF_EQUAL,    IF_NOT_EQUAL,	IF_ABOVE_OR_EQUAL,   IF_BELOW,
		IF_NEGATIVE, IF_NOT_NEGATIVE,	IF_UNKNOWN,	     IF_UNKNOWN,
		IF_ABOVE,    IF_BELOW_OR_EQUAL, IF_GREATER_OR_EQUAL, IF_LESS,
		IF_GREATER,  IF_LESS_OR_EQUAL,
	};
	return code < ALWAYS ? (enum condition)conditions[code] : IF_UNKNOWN;
}

struct insn aarch64_decode(const uint8_t *bytes, size_t size, uint64_t address);
// Each leaves INSN_UNKNOWN in insn for what it does not know.
void aarch64_decode_immediate(uint32_t word, struct insn *insn);
void aarch64_decode_registers(uint32_t word, struct insn *insn);
void aarch64_decode_vector(uint32_t word, struct insn *insn);
void aarch64_decode_memory(uint32_t word, struct insn *insn);
