// A64 loads, stores and atomics.
#include "arch/aarch64/encoding.h"

static struct operand at_base(uint32_t word, int64_t offset, unsigned size)
{
	return operand_memory((int)bits(word, 5, 5), offset, size);
}

static bool is_vector(uint32_t word)
{
	return bit(word, 26);
}

// A register that is loaded with size bytes.
static struct operand loaded(uint32_t word, unsigned low, unsigned size)
{
	return is_vector(word) ? (struct operand){.kind = OPERAND_OPAQUE, .size = (uint8_t)size}
			       : destination(word, low, size < 4 ? 4 : size);
}

static struct operand stored(uint32_t word, unsigned low, unsigned size)
{
	return is_vector(word) ? loaded(word, low, size) : source(word, low, size);
}

static void load_or_store(uint32_t word, bool loads, struct operand memory, struct insn *insn)
{
	insn->op = INSN_MOVE;
	insn->dst = insn->left = loads ? loaded(word, 0, memory.size) : memory;
	insn->src = loads ? memory : stored(word, 0, memory.size);
}

static void set_extra_result(struct insn *insn, struct operand result)
{
	insn->extra = result;
	insn->clobbers |= result.kind == OPERAND_REGISTER ? 1U << result.reg : 0;
}

static void write_back(uint32_t word, int64_t amount, struct insn *insn)
{
	insn->advance = (int16_t)amount;
	insn->clobbers |= 1U << bits(word, 5, 5);
}

static void one_register(uint32_t word, struct operand memory, struct insn *insn)
{
	unsigned opcode = bits(word, 22, 2);
	bool extends = !is_vector(word) && opcode >= 2;
	load_or_store(word, extends || bit(word, 22), memory, insn);
	if (extends && memory.size == 8) { // prfm
		*insn = (struct insn){
			.address = insn->address, .length = INSN_BYTES, .op = INSN_NOP};
	} else if (extends) {
		insn->op = INSN_MOVE_SIGNED;
		insn->dst = insn->left = destination(word, 0, opcode == 2 ? 8 : 4);
	}
}

static void update(uint32_t word, unsigned size, struct insn *insn)
{
	enum { ADD, CLEAR, XOR, SET, SWAP = 8, LDAPR = 12 };
	static const uint8_t ops[] = {INSN_EXCHANGE_ADD, INSN_AND, INSN_XOR, INSN_OR};
	unsigned opcode = bits(word, 12, 4);
	if (opcode == LDAPR)
		load_or_store(word, true, at_base(word, 0, size), insn);
	if (opcode > SWAP || is_vector(word))
		return;
	insn->op = opcode == SWAP ? INSN_EXCHANGE : opcode <= SET ? ops[opcode] : INSN_OTHER;
	insn->atomic = true;
	insn->dst = insn->left = at_base(word, 0, size);
	insn->src = source(word, 16, size);
	set_extra_result(insn, loaded(word, 0, size));
	if (opcode == ADD && insn->extra.kind == OPERAND_NONE) {
		insn->op = INSN_ADD;
	} else if (opcode == CLEAR && insn->src.kind == OPERAND_CONSTANT) {
		insn->src.value = -1;
	} else if (opcode == CLEAR) {
		insn->src.kind = OPERAND_FIELD;
		insn->src.width = (uint8_t)(8 * size);
		insn->src.inverted = true;
	}
}

static void single(uint32_t word, struct insn *insn)
{
	enum { AFTER = 1, INDEXED = 2, BEFORE = 3 };
	unsigned size = is_vector(word) && bit(word, 23) ? 16 : 1U << bits(word, 30, 2);
	unsigned mode = bits(word, 10, 2);
	if (bit(word, 24)) {
		one_register(word, at_base(word, (int64_t)bits(word, 10, 12) * size, size), insn);
	} else if (!bit(word, 21)) {
		int64_t offset = signed_bits(word, 12, 9);
		one_register(word, at_base(word, mode == AFTER ? 0 : offset, size), insn);
		if ((mode == AFTER || mode == BEFORE) && insn->op != INSN_NOP)
			write_back(word, offset, insn);
	} else if (mode == INDEXED) {
		struct operand memory = at_base(word, 0, size);
		if (bits(word, 16, 5) != ZERO_OR_SP)
			memory.index = (int8_t)bits(word, 16, 5);
		memory.scale = (uint8_t)(bit(word, 12) ? size : 1);
		memory.width = bit(word, 13) ? 0 : 32;
		memory.is_signed = bit(word, 15);
		one_register(word, memory, insn);
	} else if (mode == 0) {
		update(word, size, insn);
	}
}

static void pair(uint32_t word, struct insn *insn)
{
	enum { AFTER = 1, BEFORE = 3 };
	unsigned opcode = bits(word, 30, 2), mode = bits(word, 23, 2);
	bool loads = bit(word, 22), extends = !is_vector(word) && opcode == 1;
	if (opcode == 3 || (extends && !loads))
		return;
	unsigned size = 4U << (is_vector(word) ? opcode : opcode / 2);
	int64_t offset = signed_bits(word, 15, 7) * size;
	load_or_store(word, loads, at_base(word, mode == AFTER ? 0 : offset, size), insn);
	insn->op = loads ? INSN_LOAD_PAIR : INSN_STORE_PAIR;
	if (extends) {
		insn->src.is_signed = true;
		insn->dst = insn->left = loaded(word, 0, 8);
	}
	if (loads)
		set_extra_result(insn, loaded(word, 10, extends ? 8 : size));
	else
		insn->extra = stored(word, 10, size);
	if (mode == AFTER || mode == BEFORE)
		write_back(word, offset, insn);
}

// ldxp, stxp and casp work on two words at once, as no lock that we read does.
static void atomic_pair(uint32_t word, struct insn *insn)
{
	unsigned first = bits(word, 0, 5), second = bits(word, 10, 5), status = bits(word, 16, 5);
	bool compares = !bit(word, 31), loads = !compares && bit(word, 22);
	insn->op = INSN_OTHER;
	insn->atomic = !loads;
	insn->clobbers = loads ? 1U << first | 1U << second : (compares ? 3U : 1U) << status;
	insn->clobbers &= ~(1U << ZERO_OR_SP);
	if (!loads)
		insn->dst = at_base(word, 0, bit(word, 30) ? 16 : 8);
}

static void ordered(uint32_t word, struct insn *insn)
{
	unsigned size = 1U << bits(word, 30, 2);
	bool loads = bit(word, 22), is_exclusive = !bit(word, 23);
	if (bit(word, 21) && is_exclusive) {
		atomic_pair(word, insn);
	} else if (bit(word, 21)) {
		load_or_store(word, false, at_base(word, 0, size), insn);
		insn->op = INSN_COMPARE_EXCHANGE;
		insn->atomic = true;
		insn->left = source(word, 16, size);
		set_extra_result(insn, loaded(word, 16, size));
	} else {
		load_or_store(word, loads, at_base(word, 0, size), insn);
		if (is_exclusive)
			insn->exclusive = loads ? EXCLUSIVE_LOAD : EXCLUSIVE_STORE;
		if (is_exclusive && !loads) {
			insn->atomic = true;
			set_extra_result(insn, destination(word, 16, 4));
		}
	}
}

static void literal(uint32_t word, struct insn *insn)
{
	enum { SIGNED = 2, PREFETCH = 3 };
	unsigned opcode = bits(word, 30, 2);
	uint64_t address = insn->address + (uint64_t)(signed_bits(word, 5, 19) * INSN_BYTES);
	bool extends = !is_vector(word) && opcode == SIGNED;
	if (opcode == PREFETCH) {
		insn->op = INSN_NOP;
		return;
	}
	load_or_store(word, true,
		      operand_memory(NO_REGISTER, (int64_t)address, extends ? 4 : 4U << opcode),
		      insn);
	if (extends) {
		insn->op = INSN_MOVE_SIGNED;
		insn->dst = insn->left = destination(word, 0, 8);
	}
}

// ld1 to ld4 and st1 to st4.
static void structures(uint32_t word, struct insn *insn)
{
	static const uint8_t registers[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
	unsigned size = registers[bits(word, 12, 4)] * (bit(word, 30) ? 16U : 8U);
	if (bit(word, 24)) { // one lane of each
		unsigned scale = bits(word, 14, 2);
		scale = scale == 3 ? bits(word, 10, 2) : scale + (scale == 2 && bit(word, 10));
		size = (bits(word, 13, 1) * 2 + bits(word, 21, 1) + 1) << scale;
	}
	if (!size)
		return;
	load_or_store(word, bit(word, 22), at_base(word, 0, size), insn);
	if (bit(word, 23) && bits(word, 16, 5) == ZERO_OR_SP) {
		write_back(word, size, insn);
	} else if (bit(word, 23)) {
		write_back(word, 0, insn);
		insn->op = INSN_OTHER;
	}
}

void aarch64_decode_memory(uint32_t word, struct insn *insn)
{
	if ((word & 0x38000000) == 0x38000000)
		single(word, insn);
	else if ((word & 0x38000000) == 0x28000000)
		pair(word, insn);
	else if ((word & 0x3f000000) == 0x08000000)
		ordered(word, insn);
	else if ((word & 0x3b000000) == 0x18000000)
		literal(word, insn);
	else if ((word & 0x3f200c00) == 0x19000000) // ldapur and stlur
		one_register(word, at_base(word, signed_bits(word, 12, 9), 1U << bits(word, 30, 2)),
			     insn);
	else if ((word & 0xbe000000) == 0x0c000000)
		structures(word, insn);
}
