// Translates A64 instructions to struct insn: the top level, branches and system instructions.
#include <string.h>

#include "arch/aarch64/encoding.h"

static void go_to(struct insn *insn, enum insn_op op, int64_t instructions)
{
	insn->op = (uint8_t)op;
	insn->src = operand_constant(
		(int64_t)(insn->address + (uint64_t)(instructions * INSN_BYTES)), 8);
}

static void decode_hint(unsigned number, struct insn *insn)
{
	enum { YIELD = 1, WFE = 2 };
	// Signing a return address and checking it cancel out.
	insn->op = number == YIELD || number == WFE ? INSN_PAUSE : INSN_NOP;
}

static void decode_system(uint32_t word, struct insn *insn)
{
	enum { TPIDR_EL0 = 0xde82, CNTPCT = 0xdf01, CNTVCT = 0xdf02, CNTVCTSS = 0xdf06 };
	enum { NZCV = 0xda10, DC_ZVA = 0x5ba1, ISB = 6 };
	unsigned name = bits(word, 5, 16);
	bool reads = bit(word, 21);
	if ((word & 0xfffff01f) == 0xd503201f) {
		decode_hint(bits(word, 5, 7), insn);
	} else if ((word & 0xfffff01f) == 0xd503301f) {
		// yield does nothing on most cores, so spin loops use isb for the delay.
		insn->op = bits(word, 5, 3) == ISB ? INSN_PAUSE : INSN_NOP;
	} else if (reads && name == TPIDR_EL0) {
		insn->op = INSN_ADDRESS;
		insn->dst = destination(word, 0, 8);
		insn->src = operand_memory(NO_REGISTER, 0, 8);
		insn->src.per_thread = true;
	} else if (reads) {
		insn->op = INSN_OTHER;
		insn->dst = destination(word, 0, 8);
		insn->reads_clock = name == CNTPCT || name == CNTVCT || name == CNTVCTSS;
	} else if (name != DC_ZVA) { // which clears a block whose size we do not know
		insn->op = INSN_OTHER;
		insn->sets_flags = name == NZCV || !bits(word, 19, 2);
	}
}

// With or without pointer authentication.
static void decode_indirect(uint32_t word, struct insn *insn)
{
	static const uint8_t ops[8] = {INSN_JUMP, INSN_CALL, INSN_RETURN};
	insn->op = ops[bits(word, 21, 3)];
	if (insn->op != INSN_RETURN)
		insn->src = source(word, 5, 8);
}

static void decode_control(uint32_t word, struct insn *insn)
{
	if ((word & 0x7c000000) == 0x14000000) {
		go_to(insn, bit(word, 31) ? INSN_CALL : INSN_JUMP, signed_bits(word, 0, 26));
		insn->may_call_helper = bit(word, 31);
	} else if ((word & 0x7e000000) == 0x34000000) { // cbz
		go_to(insn, INSN_BRANCH, signed_bits(word, 5, 19));
		insn->left = source(word, 0, bit(word, 31) ? 8 : 4);
		insn->condition = bit(word, 24) ? IF_NOT_EQUAL : IF_EQUAL;
	} else if ((word & 0x7e000000) == 0x36000000) { // tbz
		go_to(insn, INSN_BRANCH, signed_bits(word, 5, 14));
		insn->left = source(word, 0, 8);
		if (insn->left.kind == OPERAND_REGISTER) {
			insn->left.kind = OPERAND_FIELD;
			insn->left.low = (uint8_t)(bits(word, 31, 1) << 5 | bits(word, 19, 5));
			insn->left.width = 1;
		}
		insn->condition = bit(word, 24) ? IF_NOT_EQUAL : IF_EQUAL;
	} else if ((word & 0xff000000) == 0x54000000) {
		go_to(insn, bits(word, 0, 4) >= ALWAYS ? INSN_JUMP : INSN_BRANCH,
		      signed_bits(word, 5, 19));
		insn->condition = (uint8_t)aarch64_condition(bits(word, 0, 4));
	} else if ((word & 0xff000000) == 0xd4000000) {
		insn->op = (word & 0xffe0001f) == 0xd4000001 ? INSN_SYSCALL : INSN_TRAP;
	} else if ((word & 0xffc00000) == 0xd5000000) {
		decode_system(word, insn);
	} else if ((word & 0xfe1ff000) == 0xd61f0000) {
		decode_indirect(word, insn);
	}
	if (insn->op == INSN_CALL)
		insn->clobbers = 1U << X30;
}

struct insn aarch64_decode(const uint8_t *bytes, size_t size, uint64_t address)
{
	if (size < INSN_BYTES || address % INSN_BYTES)
		return (struct insn){.address = address};
	struct insn insn = {.address = address, .length = INSN_BYTES};
	uint32_t word;
	memcpy(&word, bytes, sizeof(word));
	if (word >> 16 == 0) // udf
		insn.op = INSN_TRAP;
	else if (bits(word, 26, 3) == 4)
		aarch64_decode_immediate(word, &insn);
	else if (bits(word, 26, 3) == 5)
		decode_control(word, &insn);
	else if (bit(word, 27) && !bit(word, 25))
		aarch64_decode_memory(word, &insn);
	else if (bits(word, 25, 3) == 5)
		aarch64_decode_registers(word, &insn);
	else if (bits(word, 25, 3) == 7)
		aarch64_decode_vector(word, &insn);
	return insn.op == INSN_UNKNOWN ? (struct insn){.address = address} : insn;
}
