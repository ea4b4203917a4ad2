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
	INSN_MOVE_IF,	  // dst = condition ? src : left
	INSN_SET_IF,	  // dst = condition
	INSN_INSERT,	  // dst = left, with the bits that are set in extra taken from src
	INSN_LOAD_PAIR,	  // dst = src, and extra = the memory after src
	INSN_STORE_PAIR,  // dst = src, and the memory after dst = extra
	INSN_COMPARE_IF,  // flags = condition ? those of left - src : otherwise

	// dst = left OP src. In an atomic one, extra receives the old dst.
	INSN_ADD,
	INSN_SUBTRACT,
	INSN_AND,
	INSN_OR,
	INSN_XOR,
	INSN_MULTIPLY, // plus extra
	INSN_SHIFT_LEFT,
	INSN_SHIFT_RIGHT,
	INSN_SHIFT_RIGHT_SIGNED,
	INSN_BIT_SET, // carry = bit src of left; so too for the next two
	INSN_BIT_CLEAR,
	INSN_BIT_TEST,
	INSN_COMPARE, // the flags of left - src
	INSN_TEST,    // the flags of left & src

	// extra receives the old dst. On x86 it is the same register as src, or as left.
	INSN_EXCHANGE,	       // dst = src; any memory operand is dst
	INSN_EXCHANGE_ADD,     // dst += src
	INSN_COMPARE_EXCHANGE, // if (dst == left) dst = src

	INSN_PUSH,  // src
	INSN_POP,   // dst
	INSN_LEAVE, // stack pointer = frame pointer, then pops the frame pointer
	INSN_CALL,  // to src, as are the next two
	INSN_JUMP,
	INSN_BRANCH, // on the flags; or, if there is a left, on whether that equals zero
	INSN_RETURN, // a constant src is the bytes of arguments that it pops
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
	// width bits of reg from bit low; extended, shifted left, perhaps inverted, plus value
	OPERAND_FIELD,
};

enum { NO_REGISTER = -1 };

struct operand {
	int64_t value;	   // a constant, or a displacement; pc-relative ones are made absolute
	uint8_t kind;	   // enum operand_kind
	uint8_t size;	   // in bytes
	int8_t reg, index; // a register; or memory at reg + index * scale + value
	union {
		uint8_t scale, shift;
	};
	uint8_t low, width; // for memory, the bits of index that count, or 0 for all
	bool is_signed : 1; // that field or index; or the values of an INSN_LOAD_PAIR
	bool inverted : 1;
	bool per_thread : 1; // memory that is relative to the thread pointer
};

// An exclusive store works only if nothing has come between it and its load, and puts 0 in extra if
// so. A load that is also atomic stands for the whole update, and leaves its store nothing to do.
enum exclusive { NOT_EXCLUSIVE, EXCLUSIVE_LOAD, EXCLUSIVE_STORE };

enum bit_scan { SCAN_NONE, SCAN_HIGHEST_BIT, SCAN_LEADING_ZEROS };

struct insn {
	uint64_t address;
	struct operand dst, left, src, extra;
	uint32_t clobbers; // a bit for each register that it writes besides dst
	int16_t advance;   // added afterwards to the base register of its memory operand
	struct flags otherwise;
	uint8_t length;
	uint8_t op;	   // enum insn_op
	uint8_t condition; // enum condition
	bool atomic;
	uint8_t exclusive; // enum exclusive
	bool sets_flags;
	bool inverts_carry;   // as a CPU whose carry means "no borrow" does, unless it subtracts
	bool may_call_helper; // a direct call, on a CPU that has helpers to fold: see code.c
	bool begins_address;  // an INSN_ADDRESS of a page or the code, to be added to
	bool folded;	      // really a call, to code that does this and returns
	uint8_t bit_scan;     // enum bit_scan, for an INSN_OTHER from src to dst
	bool reads_clock;     // an INSN_OTHER that reads the CPU's count of cycles
};

static inline uint64_t insn_next(const struct insn *insn)
{
	return insn->address + insn->length;
}

// A bit for each register that it writes, but for the stack pointer of a push, a call and the like.
static inline uint32_t insn_written_registers(const struct insn *insn)
{
	bool exchanges = insn->op >= INSN_EXCHANGE && insn->op <= INSN_COMPARE_EXCHANGE;
	return insn->clobbers | (insn->dst.kind == OPERAND_REGISTER ? 1U << insn->dst.reg : 0) |
	       (exchanges && insn->extra.kind == OPERAND_REGISTER ? 1U << insn->extra.reg : 0);
}

static inline struct operand operand_constant(int64_t value, unsigned size)
{
	return (struct operand){.kind = OPERAND_CONSTANT, .value = value, .size = (uint8_t)size};
}

static inline struct operand operand_register(int number, unsigned size)
{
	return (struct operand){
		.kind = OPERAND_REGISTER, .reg = (int8_t)number, .size = (uint8_t)size};
}

static inline struct operand operand_memory(int base, int64_t offset, unsigned size)
{
	return (struct operand){.kind = OPERAND_MEMORY,
				.value = offset,
				.size = (uint8_t)size,
				.reg = (int8_t)base,
				.index = NO_REGISTER};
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
