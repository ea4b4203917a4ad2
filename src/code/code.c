#include "code/code.h"

#include <string.h>

#include "code/exclusive.h"
#include "code/helpers.h"

enum { PAGE = 4096, MAX_INSN_LENGTH = 15 };
enum { MAX_PAGES = 2048, MAX_INSNS = 100000, MAX_MEMOS = 200000 };

void code_init(struct code *code, struct target *target, struct symbols *symbols)
{
	*code = (struct code){.target = target, .symbols = symbols, .arch = target->arch};
}

void code_deinit(struct code *code)
{
	cache_clear(&code->pages);
	cache_clear(&code->insns);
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
	return cache_find(&code->insns, address, 0);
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
		fold_helper(&(struct helper_code){code->arch, decode_part, code}, &insn);
	if (insn.exclusive == EXCLUSIVE_LOAD)
		fuse_exclusive(&insn, decode_part, code);
	if (constant)
		*(struct insn *)cache_add(&code->insns, MAX_INSNS, address, 0, sizeof(insn)) = insn;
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
