// What an instruction means, in terms that hold for every CPU.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum insn_op {
	INSN_UNKNOWN, // not decoded: nothing can be said of the code beyond it
	INSN_OTHER,   // leaves unknown values in clobbers and dst
	INSN_NOP,
	INSN_PAUSE, // the hint that a loop is spinning
	INSN_TRAP,

	INSN_MOVE,	  // dst = src, zero-extended
	INSN_MOVE_SIGNED, // dst = src, sign-extended
	INSN_ADDRESS,	  // dst = the address of src
	INSN_MOVE_IF,	  // if (condition) dst = src
	INSN_SET_IF,	  // dst = condition

	// dst = left OP src
	INSN_ADD,
	INSN_SUBTRACT,
	INSN_AND,
	INSN_OR,
	INSN_XOR,
	INSN_MULTIPLY,
	INSN_SHIFT_LEFT,
	INSN_SHIFT_RIGHT,
	INSN_SHIFT_RIGHT_SIGNED,
	INSN_BIT_SET, // carry = bit src of left; so too for the next two
	INSN_BIT_CLEAR,
	INSN_BIT_TEST,
	INSN_COMPARE, // the flags of left - src
	INSN_TEST,    // the flags of left & src

	INSN_EXCHANGE,	       // swaps dst and src; any memory operand is dst
	INSN_EXCHANGE_ADD,     // dst += src, and src = the old dst
	INSN_COMPARE_EXCHANGE, // if (dst == left) dst = src; else left = dst

	INSN_PUSH,  // src
	INSN_POP,   // dst
	INSN_LEAVE, // stack pointer = frame pointer, then pops the frame pointer
	INSN_CALL,  // to src, as are the next two
	INSN_JUMP,
	INSN_BRANCH,
	INSN_RETURN,
	INSN_SYSCALL,
};

// Each is followed by its opposite.
enum condition {
	IF_EQUAL,
	IF_NOT_EQUAL,
	IF_BELOW,
	IF_ABOVE_OR_EQUAL,
	IF_BELOW_OR_EQUAL,
	IF_ABOVE,
	IF_LESS,
	IF_GREATER_OR_EQUAL,
	IF_LESS_OR_EQUAL,
	IF_GREATER,
	IF_NEGATIVE,
	IF_NOT_NEGATIVE,
	IF_UNKNOWN,
};

struct flags {
	bool zero, sign, carry, overflow;
};

enum operand_kind {
	OPERAND_NONE,
	OPERAND_REGISTER,
	OPERAND_CONSTANT,
	OPERAND_MEMORY,
	OPERAND_OPAQUE, // a register that we do not follow, such as a vector register
};

enum { NO_REGISTER = -1 };

struct operand {
	int64_t value;	   // a constant, or a displacement; pc-relative ones are made absolute
	uint8_t kind;	   // enum operand_kind
	uint8_t size;	   // in bytes
	int8_t reg, index; // a register; or memory at reg + index * scale + value
	uint8_t scale;
	bool per_thread; // memory that is relative to the thread pointer
};

enum bit_scan { SCAN_NONE, SCAN_HIGHEST_BIT, SCAN_LEADING_ZEROS };

struct insn {
	uint64_t address;
	struct operand dst, left, src;
	uint32_t clobbers; // a bit for each register that INSN_OTHER writes
	uint8_t length;
	uint8_t op;	   // enum insn_op
	uint8_t condition; // enum condition
	bool atomic;
	bool sets_flags;
	uint8_t bit_scan; // enum bit_scan, for an INSN_OTHER from src to dst
	bool reads_clock; // an INSN_OTHER that reads the CPU's count of cycles
};

static inline uint64_t insn_next(const struct insn *insn)
{
	return insn->address + insn->length;
}

static inline bool operand_is_register(const struct operand *operand, int number)
{
	return operand->kind == OPERAND_REGISTER && operand->reg == number;
}

// Memory at a fixed address, which is then the operand's value.
static inline bool operand_is_global(const struct operand *operand)
{
	return operand->kind == OPERAND_MEMORY && operand->reg == NO_REGISTER &&
	       operand->index == NO_REGISTER && !operand->per_thread;
}
