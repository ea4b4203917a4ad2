#include "code/code.h"

#include <string.h>

#include "code/exclusive.h"

enum { PAGE = 4096, MAX_INSN_LENGTH = 15 };
enum { MAX_PAGES = 2048, MAX_INSNS = 100000, MAX_MEMOS = 200000, RECENT_INSNS = 1 << 15 };

void code_init(struct code *code, struct target *target, struct symbols *symbols)
{
	*code = (struct code){.target = target, .symbols = symbols, .arch = target->arch};
}

static void forget_insns(struct code *code)
{
	cache_clear(&code->insns);
	free(code->recent);
	code->recent = NULL;
	code->insn_count = 0;
}

void code_deinit(struct code *code)
{
	cache_clear(&code->pages);
	forget_insns(code);
	cache_clear(&code->memos);
}

static void notice_changes(struct code *code)
{
	if (code->generation != code->target->generation)
		code_deinit(code);
	code->generation = code->target->generation;
}

bool code_is_executable(struct code *code, uint64_t address)
{
	const struct mapping *mapping = target_mapping(code->target, address);
	return mapping && mapping->executable;
}

static const uint8_t *constant_page(struct code *code, uint64_t address)
{
	const uint8_t *known = cache_find(&code->pages, address, 0);
	if (known)
		return known;
	uint8_t page[PAGE];
	const struct mapping *mapping = target_mapping(code->target, address);
	if (!mapping || mapping->writable || !target_module(code->target, address) ||
	    !target_read(code->target, address, page, PAGE))
		return NULL;
	return memcpy(cache_add(&code->pages, MAX_PAGES, address, 0, PAGE), page, PAGE);
}

bool code_read_constant(struct code *code, uint64_t address, void *buffer, size_t size)
{
	notice_changes(code);
	for (size_t done = 0; done < size;) {
		size_t offset = (address + done) % PAGE;
		size_t part = size - done < PAGE - offset ? size - done : PAGE - offset;
		const uint8_t *page = constant_page(code, address + done - offset);
		if (!page)
			return false;
		memcpy((char *)buffer + done, page + offset, part);
		done += part;
	}
	return true;
}

// True if the result can be kept. Generated code can change.
static bool decode(struct code *code, uint64_t address, struct insn *ret)
{
	*ret = (struct insn){.address = address, .op = INSN_UNKNOWN};
	if (!code_is_executable(code, address))
		return false;
	uint8_t bytes[MAX_INSN_LENGTH];
	size_t size = sizeof(bytes);
	bool constant = code_read_constant(code, address, bytes, size);
	if (!constant)
		size = target_read_some(code->target, address, bytes, size);
	*ret = code->arch->decode(bytes, size, address);
	return constant;
}

static const struct insn *find_insn(struct code *code, uint64_t address)
{
	notice_changes(code);
	// The index pays only where much code is followed.
	if (code->steps < RECENT_INSNS)
		return cache_find(&code->insns, address, 0);
	code->recent = code->recent ?: allocate(RECENT_INSNS, sizeof(*code->recent));
	const struct insn **recent = &code->recent[address % RECENT_INSNS];
	if (!*recent || (*recent)->address != address)
		*recent = cache_find(&code->insns, address, 0);
	return *recent;
}

static void keep_insn(struct code *code, const struct insn *insn)
{
	// The cache would otherwise start again by itself, beneath the pointers into it.
	if (code->insn_count == MAX_INSNS)
		forget_insns(code);
	*(struct insn *)cache_add(&code->insns, MAX_INSNS, insn->address, 0, sizeof(*insn)) = *insn;
	code->insn_count++;
}

struct insn code_decode_alone(struct code *code, uint64_t address)
{
	const struct insn *known = find_insn(code, address);
	if (known && !known->folded)
		return *known;
	struct insn insn;
	decode(code, address, &insn);
	return insn;
}

// __x86.get_pc_thunk.bx and the like copy their return address to a register.
static bool gives_pc(struct code *code, const struct insn *first)
{
	const struct operand *from = &first->src;
	return code->arch->link_register == NO_REGISTER && first->op == INSN_MOVE &&
	       first->dst.kind == OPERAND_REGISTER && from->kind == OPERAND_MEMORY &&
	       from->reg == code->arch->stack_pointer && from->index == NO_REGISTER &&
	       !from->value && code_decode_alone(code, insn_next(first)).op == INSN_RETURN;
}

// __aarch64_cas4_acq and the like, from libgcc or compiler-rt, test a flag that says whether the
// CPU has the instruction. It comes next, and the loop that does the same without it comes last.
static bool is_outline_atomic(struct code *code, struct insn insn, struct insn *ret)
{
	static const uint8_t test[] = {INSN_ADDRESS, INSN_MOVE, INSN_BRANCH};
	if (insn.op == INSN_NOP)
		insn = code_decode_alone(code, insn_next(&insn));
	uint32_t scratch = 0;
	for (size_t i = 0; i < sizeof(test);
	     i++, insn = code_decode_alone(code, insn_next(&insn))) {
		bool is_flag = insn.src.kind == OPERAND_MEMORY && insn.src.size == 1;
		if (insn.op != test[i] || (insn.op == INSN_MOVE && !is_flag))
			return false;
		scratch |= insn.dst.kind == OPERAND_REGISTER ? 1U << insn.dst.reg : 0;
	}
	*ret = insn;
	ret->clobbers |= scratch;
	// The test must leave the arguments alone, as a function of the program's own would not.
	return insn.atomic && !insn.exclusive && !(scratch & 0xff) &&
	       code_decode_alone(code, insn_next(&insn)).op == INSN_RETURN;
}

// Compilers call tiny functions for what other CPUs do in one instruction. This makes such a call
// that instruction. They are known by their code, so a stripped program's are too.
static void fold_helper(struct code *code, struct insn *call)
{
	uint64_t helper = (uint64_t)call->src.value;
	struct insn first = code_decode_alone(code, helper), folded;
	if (gives_pc(code, &first)) {
		folded = first;
		folded.op = INSN_ADDRESS;
		folded.begins_address = true;
		folded.src = operand_memory(NO_REGISTER, (int64_t)insn_next(call), first.src.size);
	} else if (!is_outline_atomic(code, first, &folded)) {
		return;
	}
	folded.address = call->address;
	folded.length = call->length;
	folded.clobbers |= call->clobbers;
	folded.folded = true;
	*call = folded;
}

static struct insn decode_part(void *code, uint64_t address)
{
	return code_decode_alone(code, address);
}

struct insn code_decode(struct code *code, uint64_t address)
{
	const struct insn *known = find_insn(code, address);
	if (known)
		return *known;
	struct insn insn;
	bool constant = decode(code, address, &insn);
	if (insn.may_call_helper)
		fold_helper(code, &insn);
	if (insn.exclusive == EXCLUSIVE_LOAD)
		fuse_exclusive(&insn, decode_part, code);
	if (constant)
		keep_insn(code, &insn);
	return insn;
}

bool code_recall(struct code *code, const void *question, uint64_t address, uint64_t *ret)
{
	notice_changes(code);
	const uint64_t *known = cache_find(&code->memos, (uintptr_t)question, address);
	if (known)
		*ret = *known;
	return known;
}

uint64_t code_remember(struct code *code, const void *question, uint64_t address, uint64_t answer)
{
	notice_changes(code);
	uint64_t *kept = cache_find(&code->memos, (uintptr_t)question, address);
	if (!kept)
		kept = cache_add(&code->memos, MAX_MEMOS, (uintptr_t)question, address,
				 sizeof(answer));
	return *kept = answer;
}
