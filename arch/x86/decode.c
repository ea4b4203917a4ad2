// Translates capstone's x86 instructions, 64-bit or 32-bit, to struct insn.
#include "arch/x86/decode.h"

#include <capstone/capstone.h>

struct decoder {
	csh handle;
	cs_insn *scratch; // NULL if capstone was built without x86
	bool is_32_bit;
};

static void open_decoder(struct decoder *decoder)
{
	if (cs_open(CS_ARCH_X86, decoder->is_32_bit ? CS_MODE_32 : CS_MODE_64, &decoder->handle) !=
	    CS_ERR_OK)
		return;
	cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON);
	decoder->scratch = cs_malloc(decoder->handle);
}

#define WIDTHS(number, q, d, w, b)                                                                \
	[X86_REG_##q] = (number) + 1, [X86_REG_##d] = (number) + 1, [X86_REG_##w] = (number) + 1, \
	[X86_REG_##b] = (number) + 1
#define NUMBERED(r) WIDTHS(r, r, r##D, r##W, r##B)

static int8_t register_number(const struct decoder *decoder, unsigned reg)
{
	static const int8_t numbers_plus_one[X86_REG_ENDING] = {
		WIDTHS(RAX, RAX, EAX, AX, AL),
		WIDTHS(RDX, RDX, EDX, DX, DL),
		WIDTHS(RCX, RCX, ECX, CX, CL),
		WIDTHS(RBX, RBX, EBX, BX, BL),
		WIDTHS(RSI, RSI, ESI, SI, SIL),
		WIDTHS(RDI, RDI, EDI, DI, DIL),
		WIDTHS(RBP, RBP, EBP, BP, BPL),
		WIDTHS(RSP, RSP, ESP, SP, SPL),
		NUMBERED(R8),
		NUMBERED(R9),
		NUMBERED(R10),
		NUMBERED(R11),
		NUMBERED(R12),
		NUMBERED(R13),
		NUMBERED(R14),
		NUMBERED(R15),
		[X86_REG_AH] = RAX + 1,
		[X86_REG_DH] = RDX + 1,
		[X86_REG_CH] = RCX + 1,
		[X86_REG_BH] = RBX + 1,
	};
	static const int8_t in_32_bits[] = {[RAX] = EAX, [RDX] = EDX, [RCX] = ECX, [RBX] = EBX,
					    [RSI] = ESI, [RDI] = EDI, [RBP] = EBP, [RSP] = ESP};
	int number = reg < X86_REG_ENDING ? numbers_plus_one[reg] - 1 : NO_REGISTER;
	return (int8_t)(decoder->is_32_bit && number >= RAX && number <= RSP ? in_32_bits[number]
									     : number);
}

static bool is_high_byte(const cs_x86_op *op)
{
	return op->type == X86_OP_REG && (op->reg == X86_REG_AH || op->reg == X86_REG_BH ||
					  op->reg == X86_REG_CH || op->reg == X86_REG_DH);
}

static struct operand translate_operand(const struct decoder *decoder, const cs_insn *from,
					int position)
{
	if (position >= from->detail->x86.op_count)
		return (struct operand){0};
	const cs_x86_op *op = &from->detail->x86.operands[position];
	struct operand opaque = {.kind = OPERAND_OPAQUE, .size = op->size};
	if (op->type == X86_OP_IMM)
		return operand_constant(op->imm, op->size);
	if (op->type == X86_OP_REG) {
		int8_t number = register_number(decoder, op->reg);
		return number == NO_REGISTER || is_high_byte(op)
			       ? opaque
			       : operand_register(number, op->size);
	}
	x86_reg own_segment = decoder->is_32_bit ? X86_REG_GS : X86_REG_FS;
	x86_reg other_segment = decoder->is_32_bit ? X86_REG_FS : X86_REG_GS;
	struct operand memory = {.kind = OPERAND_MEMORY,
				 .size = op->size,
				 .value = op->mem.disp,
				 .reg = register_number(decoder, op->mem.base),
				 .index = register_number(decoder, op->mem.index),
				 .scale = (uint8_t)op->mem.scale,
				 .per_thread = op->mem.segment == own_segment};
	if (op->mem.base == X86_REG_RIP)
		memory.value = (int64_t)((uint64_t)memory.value + from->address + from->size);
	if (decoder->is_32_bit)
		memory.value = operand_is_global(&memory) ? (int64_t)(uint32_t)memory.value
							  : (int32_t)memory.value;
	bool vector_index = op->mem.index != X86_REG_INVALID && op->mem.index != X86_REG_EIZ &&
			    memory.index == NO_REGISTER;
	return op->mem.segment == other_segment || vector_index ? opaque : memory;
}

struct meaning {
	uint8_t op, condition;
};

#define CONDITIONAL(suffix, condition)                    \
	[X86_INS_J##suffix] = {INSN_BRANCH, condition},   \
	[X86_INS_SET##suffix] = {INSN_SET_IF, condition}, \
	[X86_INS_CMOV##suffix] = {INSN_MOVE_IF, condition}

static const struct meaning meanings[X86_INS_ENDING] = {
	[X86_INS_NOP] = {.op = INSN_NOP},
	[X86_INS_ENDBR64] = {.op = INSN_NOP},
	[X86_INS_ENDBR32] = {.op = INSN_NOP},
	[X86_INS_MFENCE] = {.op = INSN_NOP},
	[X86_INS_LFENCE] = {.op = INSN_NOP},
	[X86_INS_SFENCE] = {.op = INSN_NOP},
	[X86_INS_PAUSE] = {.op = INSN_PAUSE},
	[X86_INS_HLT] = {.op = INSN_TRAP},
	[X86_INS_UD2] = {.op = INSN_TRAP},
	[X86_INS_INT3] = {.op = INSN_TRAP},
	[X86_INS_MOV] = {.op = INSN_MOVE},
	[X86_INS_MOVABS] = {.op = INSN_MOVE},
	[X86_INS_MOVZX] = {.op = INSN_MOVE},
	[X86_INS_MOVSX] = {.op = INSN_MOVE_SIGNED},
	[X86_INS_MOVSXD] = {.op = INSN_MOVE_SIGNED},
	[X86_INS_CDQE] = {.op = INSN_MOVE_SIGNED},
	[X86_INS_LEA] = {.op = INSN_ADDRESS},
	[X86_INS_ADD] = {.op = INSN_ADD},
	[X86_INS_INC] = {.op = INSN_ADD},
	[X86_INS_SUB] = {.op = INSN_SUBTRACT},
	[X86_INS_DEC] = {.op = INSN_SUBTRACT},
	[X86_INS_NEG] = {.op = INSN_SUBTRACT},
	[X86_INS_AND] = {.op = INSN_AND},
	[X86_INS_OR] = {.op = INSN_OR},
	[X86_INS_XOR] = {.op = INSN_XOR},
	[X86_INS_NOT] = {.op = INSN_XOR},
	[X86_INS_IMUL] = {.op = INSN_MULTIPLY},
	[X86_INS_SHL] = {.op = INSN_SHIFT_LEFT},
	[X86_INS_SAL] = {.op = INSN_SHIFT_LEFT},
	[X86_INS_SHR] = {.op = INSN_SHIFT_RIGHT},
	[X86_INS_SAR] = {.op = INSN_SHIFT_RIGHT_SIGNED},
	[X86_INS_BTS] = {.op = INSN_BIT_SET},
	[X86_INS_BTR] = {.op = INSN_BIT_CLEAR},
	[X86_INS_BT] = {.op = INSN_BIT_TEST},
	[X86_INS_CMP] = {.op = INSN_COMPARE},
	[X86_INS_TEST] = {.op = INSN_TEST},
	[X86_INS_XCHG] = {.op = INSN_EXCHANGE},
	[X86_INS_XADD] = {.op = INSN_EXCHANGE_ADD},
	[X86_INS_CMPXCHG] = {.op = INSN_COMPARE_EXCHANGE},
	[X86_INS_PUSH] = {.op = INSN_PUSH},
	[X86_INS_POP] = {.op = INSN_POP},
	[X86_INS_LEAVE] = {.op = INSN_LEAVE},
	[X86_INS_CALL] = {.op = INSN_CALL},
	[X86_INS_JMP] = {.op = INSN_JUMP},
	[X86_INS_RET] = {.op = INSN_RETURN},
	[X86_INS_SYSCALL] = {.op = INSN_SYSCALL},
	[X86_INS_SYSENTER] = {.op = INSN_SYSCALL},
	[X86_INS_JRCXZ] = {INSN_BRANCH, IF_UNKNOWN},
	[X86_INS_JECXZ] = {INSN_BRANCH, IF_UNKNOWN},
	[X86_INS_XBEGIN] = {INSN_BRANCH, IF_UNKNOWN},
	CONDITIONAL(E, IF_EQUAL),
	CONDITIONAL(NE, IF_NOT_EQUAL),
	CONDITIONAL(B, IF_BELOW),
	CONDITIONAL(AE, IF_ABOVE_OR_EQUAL),
	CONDITIONAL(BE, IF_BELOW_OR_EQUAL),
	CONDITIONAL(A, IF_ABOVE),
	CONDITIONAL(L, IF_LESS),
	CONDITIONAL(GE, IF_GREATER_OR_EQUAL),
	CONDITIONAL(LE, IF_LESS_OR_EQUAL),
	CONDITIONAL(G, IF_GREATER),
	CONDITIONAL(S, IF_NEGATIVE),
	CONDITIONAL(NS, IF_NOT_NEGATIVE),
	CONDITIONAL(O, IF_UNKNOWN),
	CONDITIONAL(NO, IF_UNKNOWN),
	CONDITIONAL(P, IF_UNKNOWN),
	CONDITIONAL(NP, IF_UNKNOWN),
};

static void translate_other(const struct decoder *decoder, const cs_insn *from, struct insn *insn)
{
	insn->op = INSN_OTHER;
	cs_regs read, written;
	uint8_t read_count, written_count = 0;
	if (cs_regs_access(decoder->handle, from, read, &read_count, written, &written_count) !=
	    CS_ERR_OK)
		insn->op = INSN_UNKNOWN;
	for (int i = 0; i < written_count; i++) {
		if (register_number(decoder, written[i]) != NO_REGISTER)
			insn->clobbers |= 1U << register_number(decoder, written[i]);
		insn->sets_flags |= written[i] == X86_REG_EFLAGS;
	}
	// Capstone's record of what is written has gaps, so assume that the first operand is.
	const cs_x86 *x86 = &from->detail->x86;
	bool one_source = x86->op_count == 1 && x86->operands[0].access == CS_AC_READ &&
			  x86->operands[0].type == X86_OP_REG;
	if (x86->op_count && !one_source) {
		insn->dst = translate_operand(decoder, from, 0);
		if (x86->operands[0].type == X86_OP_REG &&
		    register_number(decoder, x86->operands[0].reg) != NO_REGISTER)
			insn->clobbers |= 1U << register_number(decoder, x86->operands[0].reg);
	}
	insn->sets_flags |= x86->eflags != 0;
}

// Fills in the operands that x86 leaves implicit.
static void translate_operands(const struct decoder *decoder, const cs_insn *from,
			       struct insn *insn)
{
	struct operand first = translate_operand(decoder, from, 0),
		       second = translate_operand(decoder, from, 1);
	insn->dst = insn->left = first;
	insn->src = second.kind == OPERAND_NONE ? operand_constant(1, first.size) : second;
	insn->sets_flags = insn->op >= INSN_ADD && insn->op <= INSN_COMPARE_EXCHANGE &&
			   insn->op != INSN_EXCHANGE && from->id != X86_INS_NOT;
	if (insn->op == INSN_PUSH || (insn->op >= INSN_CALL && insn->op <= INSN_RETURN)) {
		insn->src = first;
		insn->dst = insn->left = (struct operand){0};
	} else if (insn->op <= INSN_TRAP || (insn->op >= INSN_BIT_TEST && insn->op <= INSN_TEST)) {
		insn->dst = (struct operand){0};
	} else if (insn->op == INSN_EXCHANGE && second.kind == OPERAND_MEMORY) {
		insn->dst = insn->left = second;
		insn->src = first;
	} else if (insn->op == INSN_COMPARE_EXCHANGE) {
		insn->left = operand_register(RAX, first.size);
	} else if (from->id == X86_INS_CDQE) {
		insn->dst = operand_register(RAX, 8);
		insn->src = operand_register(RAX, 4);
	} else if (from->id == X86_INS_NEG) {
		insn->left = operand_constant(0, first.size);
		insn->src = first;
	} else if (from->id == X86_INS_NOT) {
		insn->src = operand_constant(-1, first.size);
	} else if (from->detail->x86.op_count == 3) {
		insn->left = second;
		insn->src = translate_operand(decoder, from, 2);
	}
	if (insn->op >= INSN_EXCHANGE && insn->op <= INSN_COMPARE_EXCHANGE)
		insn->extra = insn->op == INSN_COMPARE_EXCHANGE ? insn->left : insn->src;
}

static void become(struct insn *insn, enum insn_op op)
{
	*insn = (struct insn){.address = insn->address, .length = insn->length, .op = (uint8_t)op};
}

// Assemblers pad 32-bit code with instructions such as lea 0(%esi), %esi.
static bool is_padding(const struct insn *insn)
{
	const struct operand *from = &insn->src;
	bool copies = (insn->op == INSN_MOVE && from->kind == OPERAND_REGISTER) ||
		      (insn->op == INSN_ADDRESS && from->kind == OPERAND_MEMORY &&
		       from->index == NO_REGISTER && !from->value);
	return copies && operand_is_register(&insn->dst, from->reg);
}

// clang calls the next instruction, and pops the return address there.
static void learn_pc(uint8_t next_byte, struct insn *call)
{
	enum { POP_EAX = 0x58 };
	call->op = INSN_PUSH;
	if (next_byte < POP_EAX || next_byte > POP_EAX + EDI)
		return;
	call->op = INSN_ADDRESS;
	call->dst = call->left = operand_register(next_byte - POP_EAX, 4);
	call->src = operand_memory(NO_REGISTER, call->src.value, 4);
	call->begins_address = true;
	call->length++;
}

static void translate_32_bit_idioms(const cs_insn *from, uint8_t next_byte, struct insn *insn)
{
	enum { SYSCALL_VECTOR = 0x80, VSYSCALL_SLOT = 0x10 };
	const struct operand *to = &insn->src;
	bool is_direct =
		insn->op >= INSN_CALL && insn->op <= INSN_BRANCH && to->kind == OPERAND_CONSTANT;
	if (is_direct)
		insn->src.value = (uint32_t)to->value;
	if (from->id == X86_INS_INT && from->detail->x86.operands[0].imm == SYSCALL_VECTOR) {
		become(insn, INSN_SYSCALL);
	} else if (is_padding(insn)) {
		become(insn, INSN_NOP);
	} else if (insn->op == INSN_CALL && to->per_thread && to->reg == NO_REGISTER &&
		   to->value == VSYSCALL_SLOT) {
		// glibc keeps the address of the kernel's way in there.
		insn->op = INSN_SYSCALL;
		insn->folded = true;
	} else if (insn->op == INSN_CALL && is_direct && (uint64_t)to->value == insn_next(insn)) {
		learn_pc(next_byte, insn);
	} else {
		insn->may_call_helper = insn->op == INSN_CALL && is_direct;
	}
}

static struct insn decode(struct decoder *decoder, const uint8_t *bytes, size_t size,
			  uint64_t address)
{
	struct insn insn = {.address = address, .op = INSN_UNKNOWN};
	if (!decoder->handle)
		open_decoder(decoder);
	const cs_insn *from = decoder->scratch;
	if (!from || !cs_disasm_iter(decoder->handle, &bytes, &size, &address, decoder->scratch))
		return insn;
	const cs_x86 *x86 = &from->detail->x86;
	struct meaning meaning = from->id < X86_INS_ENDING ? meanings[from->id] : meanings[0];
	insn.length = (uint8_t)from->size;
	insn.op = meaning.op;
	insn.condition = meaning.condition;
	bool writes_high_byte = x86->op_count && is_high_byte(&x86->operands[0]) &&
				insn.op != INSN_TEST && insn.op != INSN_COMPARE;
	bool widening = from->id == X86_INS_IMUL && x86->op_count == 1;
	if (insn.op == INSN_UNKNOWN || writes_high_byte || widening)
		translate_other(decoder, from, &insn);
	else
		translate_operands(decoder, from, &insn);
	if (from->id == X86_INS_BSR || from->id == X86_INS_LZCNT) {
		insn.bit_scan = from->id == X86_INS_BSR ? SCAN_HIGHEST_BIT : SCAN_LEADING_ZEROS;
		insn.dst = translate_operand(decoder, from, 0);
		insn.src = translate_operand(decoder, from, 1);
	}
	insn.reads_clock = from->id == X86_INS_RDTSC;
	insn.atomic = insn.dst.kind == OPERAND_MEMORY &&
		      (x86->prefix[0] == X86_PREFIX_LOCK || insn.op == INSN_EXCHANGE);
	if (decoder->is_32_bit)
		translate_32_bit_idioms(from, size ? *bytes : 0, &insn);
	return insn;
}

struct insn x86_64_decode(const uint8_t *bytes, size_t size, uint64_t address)
{
	static struct decoder decoder;
	return decode(&decoder, bytes, size, address);
}

struct insn i386_decode(const uint8_t *bytes, size_t size, uint64_t address)
{
	static struct decoder decoder = {.is_32_bit = true};
	return decode(&decoder, bytes, size, address);
}
