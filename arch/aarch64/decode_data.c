// A64 instructions that compute in registers.
#include "arch/aarch64/encoding.h"

enum { LSL, LSR, ASR, ROR };

static unsigned size_of(uint32_t word)
{
	return bit(word, 31) ? 8 : 4;
}

static uint64_t ones(unsigned count)
{
	return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

// from is a whole register, or the zero register's constant.
static struct operand field(struct operand from, unsigned low, unsigned width, bool is_signed,
			    unsigned shift)
{
	if (from.kind != OPERAND_REGISTER || (width == 8U * from.size && !shift))
		return from;
	from.kind = OPERAND_FIELD;
	from.low = (uint8_t)low;
	from.width = (uint8_t)width;
	from.is_signed = is_signed;
	from.shift = (uint8_t)shift;
	return from;
}

// ~from, if it is to be inverted, plus added.
static struct operand adjusted(struct operand from, bool inverts, bool added)
{
	if (from.kind == OPERAND_CONSTANT) {
		from.value = (inverts ? ~from.value : from.value) + added;
	} else if (from.kind != OPERAND_OPAQUE && (inverts || added)) {
		from.width = from.kind == OPERAND_FIELD ? from.width : (uint8_t)(8 * from.size);
		from.kind = OPERAND_FIELD;
		from.inverted = inverts;
		from.value = added;
	}
	return from;
}

static struct operand shifted(uint32_t word)
{
	struct operand from = source(word, 16, size_of(word));
	unsigned kind = bits(word, 22, 2), width = 8 * size_of(word);
	unsigned amount = bits(word, 10, 6) % width;
	if (kind == ROR && amount)
		return (struct operand){.kind = OPERAND_OPAQUE, .size = from.size};
	return kind == LSL ? field(from, 0, width, false, amount)
			   : field(from, amount, width - amount, kind == ASR, 0);
}

static void move(struct insn *insn, struct operand from)
{
	insn->op = INSN_MOVE;
	insn->left = insn->dst;
	insn->src = from;
}

static void other(uint32_t word, struct insn *insn)
{
	insn->op = INSN_OTHER;
	insn->dst = destination(word, 0, size_of(word));
}

// The operands are in place.
static void add_or_subtract(uint32_t word, struct insn *insn)
{
	bool subtracts = bit(word, 30);
	insn->op = subtracts ? INSN_SUBTRACT : INSN_ADD;
	insn->sets_flags = bit(word, 29);
	if (insn->sets_flags && bits(word, 0, 5) == ZERO_OR_SP) {
		insn->dst = (struct operand){0};
		if (!subtracts && insn->src.kind == OPERAND_CONSTANT && insn->src.value) {
			insn->src.value = -insn->src.value; // cmn
			subtracts = true;
		}
		insn->op = subtracts ? INSN_COMPARE : INSN_ADD;
	}
	insn->inverts_carry = insn->sets_flags && !subtracts;
}

static void add_immediate(uint32_t word, struct insn *insn)
{
	unsigned size = size_of(word);
	int64_t amount = (int64_t)bits(word, 10, 12) << (bit(word, 22) ? 12 : 0);
	insn->dst = register_or_sp(word, 0, size);
	insn->left = register_or_sp(word, 5, size);
	insn->src = operand_constant(amount, size);
	add_or_subtract(word, insn);
	if (insn->sets_flags || size < 8 || insn->dst.reg == insn->left.reg)
		return;
	if (amount) {
		insn->op = INSN_ADDRESS;
		insn->src = operand_memory(insn->left.reg, bit(word, 30) ? -amount : amount, size);
		insn->left = insn->dst;
	} else {
		move(insn, insn->left);
	}
}

static void logical(uint32_t word, struct operand right, struct insn *insn)
{
	static const uint8_t ops[] = {INSN_AND, INSN_OR, INSN_XOR, INSN_AND};
	insn->op = ops[bits(word, 29, 2)];
	insn->left = source(word, 5, size_of(word));
	insn->src = right;
	insn->sets_flags = insn->inverts_carry = bits(word, 29, 2) == 3;
	if (insn->sets_flags && bits(word, 0, 5) == ZERO_OR_SP) {
		insn->op = INSN_TEST;
		insn->dst = (struct operand){0};
	} else if (insn->op == INSN_OR && insn->left.kind == OPERAND_CONSTANT) {
		move(insn, right);
	}
}

// A run of ones, rotated within an element that repeats. 0 if the encoding is reserved.
static uint64_t bit_pattern(uint32_t word)
{
	unsigned sizes = bits(word, 22, 1) << 6 | (~bits(word, 10, 6) & 63);
	if (sizes < 2 || (bit(word, 22) && !bit(word, 31)))
		return 0;
	unsigned element = 1U << (31 - __builtin_clz(sizes));
	unsigned length = bits(word, 10, 6) % element + 1, rotation = bits(word, 16, 6) % element;
	uint64_t pattern = ones(length);
	if (rotation)
		pattern = (pattern >> rotation | pattern << (element - rotation)) & ones(element);
	for (unsigned filled = element; filled < 64; filled *= 2)
		pattern |= pattern << filled;
	return length == element ? 0 : pattern & ones(8 * size_of(word));
}

static void insert(struct insn *insn, struct operand from, uint64_t mask)
{
	move(insn, from);
	insn->op = insn->dst.kind == OPERAND_NONE ? INSN_NOP : INSN_INSERT;
	insn->extra = operand_constant((int64_t)mask, insn->dst.size);
}

static void move_wide(uint32_t word, struct insn *insn)
{
	enum { INVERTED, RESERVED, ZEROED, KEPT };
	unsigned size = size_of(word), shift = 16 * bits(word, 21, 2), kind = bits(word, 29, 2);
	uint64_t value = (uint64_t)bits(word, 5, 16) << shift;
	insn->dst = destination(word, 0, size);
	if (kind == RESERVED || shift >= 8 * size)
		return;
	if (kind == KEPT)
		insert(insn, operand_constant((int64_t)value, size), UINT64_C(0xffff) << shift);
	else
		move(insn,
		     operand_constant((int64_t)(kind == INVERTED ? ~value & ones(8 * size) : value),
				      size));
}

static void bit_field(uint32_t word, struct insn *insn)
{
	enum { SIGNED, INSERTED, UNSIGNED, RESERVED };
	unsigned size = size_of(word), all = 8 * size, kind = bits(word, 29, 2);
	unsigned rotation = bits(word, 16, 6), top = bits(word, 10, 6);
	if (kind == RESERVED || rotation >= all || top >= all)
		return;
	bool extracts = top >= rotation;
	unsigned low = extracts ? rotation : 0, width = top + 1 - low;
	unsigned shift = extracts ? 0 : all - rotation;
	struct operand from = source(word, 5, size);
	insn->dst = destination(word, 0, size);
	if (kind == INSERTED) {
		insert(insn, field(from, low, width, false, shift), ones(width) << shift);
	} else if (low + width == all || shift + width == all) {
		insn->op = shift	    ? INSN_SHIFT_LEFT
			   : kind == SIGNED ? INSN_SHIFT_RIGHT_SIGNED
					    : INSN_SHIFT_RIGHT;
		insn->left = from;
		insn->src = operand_constant(shift + low, size);
	} else if (!rotation && (width == 8 || width == 16 || width == 32)) {
		move(insn, source(word, 5, width / 8));
		insn->op = kind == SIGNED ? INSN_MOVE_SIGNED : INSN_MOVE;
	} else {
		move(insn, field(from, low, width, kind == SIGNED, shift));
	}
}

static void pc_relative(uint32_t word, struct insn *insn)
{
	uint64_t offset = (uint64_t)(signed_bits(word, 5, 19) * 4 + bits(word, 29, 2));
	uint64_t address = bit(word, 31) ? (insn->address & ~ones(12)) + (offset << 12)
					 : insn->address + offset;
	insn->op = INSN_ADDRESS;
	insn->begins_address = bit(word, 31);
	insn->dst = destination(word, 0, 8);
	insn->src = operand_memory(NO_REGISTER, (int64_t)address, 8);
}

void aarch64_decode_immediate(uint32_t word, struct insn *insn)
{
	switch (bits(word, 23, 3)) {
	case 0:
	case 1:
		pc_relative(word, insn);
		break;
	case 2:
		add_immediate(word, insn);
		break;
	case 4:
		insn->dst = register_or_sp(word, 0, size_of(word));
		if (bit_pattern(word))
			logical(word, operand_constant((int64_t)bit_pattern(word), size_of(word)),
				insn);
		break;
	case 5:
		move_wide(word, insn);
		break;
	case 6:
		bit_field(word, insn);
		break;
	case 7: // extr
		other(word, insn);
		break;
	default:
		break;
	}
}

static void add_extended(uint32_t word, struct insn *insn)
{
	unsigned size = size_of(word), width = 8U << bits(word, 13, 2);
	insn->dst = register_or_sp(word, 0, size);
	insn->left = register_or_sp(word, 5, size);
	insn->src = field(source(word, 16, size), 0, width < 8 * size ? width : 8 * size,
			  bit(word, 15), bits(word, 10, 3));
	add_or_subtract(word, insn);
}

static void compare_if(uint32_t word, struct insn *insn)
{
	unsigned size = size_of(word);
	bool immediate = bit(word, 11), subtracts = bit(word, 30);
	insn->op = bits(word, 12, 4) >= ALWAYS ? INSN_COMPARE : INSN_COMPARE_IF;
	insn->condition = (uint8_t)aarch64_condition(bits(word, 12, 4));
	insn->sets_flags = true;
	insn->dst = (struct operand){0};
	insn->left = source(word, 5, size);
	insn->src = immediate ? operand_constant(bits(word, 16, 5), size) : source(word, 16, size);
	insn->otherwise = (struct flags){.sign = bit(word, 3),
					 .zero = bit(word, 2),
					 .carry = !bit(word, 1),
					 .overflow = bit(word, 0)};
	if (!subtracts && immediate && insn->src.value)
		insn->src.value = -insn->src.value;
	else if (!subtracts)
		insn->op = INSN_OTHER;
}

static void select_if(uint32_t word, struct insn *insn)
{
	unsigned size = size_of(word), code = bits(word, 12, 4);
	insn->op = code >= ALWAYS ? INSN_MOVE : INSN_MOVE_IF;
	insn->condition = (uint8_t)aarch64_condition(code);
	insn->src = source(word, 5, size);
	insn->left = adjusted(source(word, 16, size), bit(word, 30), bit(word, 10));
	if (code < ALWAYS && insn->src.kind == OPERAND_CONSTANT &&
	    insn->left.kind == OPERAND_CONSTANT && insn->left.value == 1) {
		insn->op = INSN_SET_IF;
		insn->condition = (uint8_t)aarch64_condition(code ^ 1);
	}
}

static void multiply(uint32_t word, struct insn *insn)
{
	enum { PLAIN = 0, SIGNED_LONG = 1, UNSIGNED_LONG = 5 };
	unsigned size = size_of(word), kind = bits(word, 21, 3);
	if (kind != PLAIN && kind != SIGNED_LONG && kind != UNSIGNED_LONG) {
		other(word, insn);
		return;
	}
	unsigned width = kind == PLAIN ? 8 * size : 32;
	insn->op = INSN_MULTIPLY;
	insn->left = field(source(word, 5, size), 0, width, kind == SIGNED_LONG, 0);
	insn->src = adjusted(field(source(word, 16, size), 0, width, kind == SIGNED_LONG, 0),
			     bit(word, 15), bit(word, 15));
	if (bits(word, 10, 5) != ZERO_OR_SP)
		insn->extra = source(word, 10, size);
}

static void one_or_two_sources(uint32_t word, struct insn *insn)
{
	static const uint8_t shifts[] = {INSN_SHIFT_LEFT, INSN_SHIFT_RIGHT,
					 INSN_SHIFT_RIGHT_SIGNED};
	enum { FIRST_SHIFT = 8, CLZ = 4 };
	unsigned size = size_of(word), opcode = bits(word, 10, 6);
	other(word, insn);
	insn->sets_flags = bit(word, 29);
	if (!bit(word, 30) && opcode - FIRST_SHIFT < sizeof(shifts)) {
		insn->op = shifts[opcode - FIRST_SHIFT];
		insn->left = source(word, 5, size);
		insn->src = source(word, 16, size);
	} else if (bit(word, 30) && bits(word, 16, 5) == 1) { // signs or checks a pointer
		insn->op = INSN_NOP;
		insn->dst = (struct operand){0};
	} else if (bit(word, 30) && opcode == CLZ) {
		insn->bit_scan = SCAN_LEADING_ZEROS;
		insn->src = source(word, 5, size);
	}
}

void aarch64_decode_registers(uint32_t word, struct insn *insn)
{
	insn->dst = destination(word, 0, size_of(word));
	if (bits(word, 24, 5) == 0x0a) {
		logical(word, adjusted(shifted(word), bit(word, 21), false), insn);
	} else if (bits(word, 24, 5) == 0x0b && bit(word, 21)) {
		add_extended(word, insn);
	} else if (bits(word, 24, 5) == 0x0b) {
		insn->left = source(word, 5, size_of(word));
		insn->src = shifted(word);
		add_or_subtract(word, insn);
	} else if (bits(word, 24, 5) == 0x1b) {
		multiply(word, insn);
	} else if (bits(word, 21, 4) == 0) { // with carry
		other(word, insn);
		insn->sets_flags = bit(word, 29);
	} else if (bits(word, 21, 4) == 2) {
		compare_if(word, insn);
	} else if (bits(word, 21, 4) == 4) {
		select_if(word, insn);
	} else if (bits(word, 21, 4) == 6) {
		one_or_two_sources(word, insn);
	}
}

// Only what reaches a general register or the flags matters.
void aarch64_decode_vector(uint32_t word, struct insn *insn)
{
	unsigned opcode = bits(word, 16, 3);
	bool is_scalar = (word & 0x5f000000) == 0x1e000000;
	bool converts = is_scalar && (!bit(word, 21) || !bits(word, 10, 6));
	bool from_integer = opcode == 2 || opcode == 3 || opcode == 7;
	bool copies_lane = (word & 0xbfe0ec00) == 0x0e002c00; // smov and umov
	insn->op = INSN_OTHER;
	if ((converts && !from_integer) || copies_lane)
		insn->dst = destination(word, 0, 8);
	// fcmp, fccmp and fjcvtzs
	insn->sets_flags = is_scalar && bit(word, 21) &&
			   (bits(word, 10, 4) == 8 || bits(word, 10, 2) == 1 ||
			    (word & 0xfffffc00) == 0x1e7e0000);
}
