#include "code/code.h"

#include "base/hash.h"
#include "code/exclusive.h"
#include "code/helpers.h"

enum { PAGE = 4096, MAX_INSN_LENGTH = 15 };
// A cache that reaches its limit starts again, which keeps memory flat.
enum { MAX_PAGES = 2048, MAX_INSNS = 100000, MAX_MEMOS = 200000 };

struct cached_page {
	UT_hash_handle hh;
	uint64_t address;
	uint8_t bytes[PAGE];
};

struct cached_insn {
	UT_hash_handle hh;
	struct insn insn;
};

struct memo {
	UT_hash_handle hh;
	uint64_t key[2];
	uint64_t answer;
};

void code_init(struct code *code, struct target *target, struct symbols *symbols)
{
	*code = (struct code){.target = target, .symbols = symbols, .arch = target->arch};
}

static void forget(struct code *code)
{
	hash_destroy(code->pages, free);
	hash_destroy(code->insns, free);
	hash_destroy(code->memos, free);
}

void code_deinit(struct code *code)
{
	forget(code);
	if (code->decoder)
		code->arch->decoder_destroy(code->decoder);
}

static void notice_changes(struct code *code)
{
	if (code->generation != code->target->generation)
		forget(code);
	code->generation = code->target->generation;
}

bool code_is_executable(struct code *code, uint64_t address)
{
	const struct mapping *mapping = target_mapping(code->target, address);
	return mapping && mapping->executable;
}

static const struct cached_page *constant_page(struct code *code, uint64_t address)
{
	struct cached_page *page;
	HASH_FIND(hh, code->pages, &address, sizeof(address), page);
	if (page)
		return page;
	const struct mapping *mapping = target_mapping(code->target, address);
	if (!mapping || mapping->writable || !target_module(code->target, address))
		return NULL;
	if (HASH_COUNT(code->pages) >= MAX_PAGES)
		hash_destroy(code->pages, free);
	page = allocate(1, sizeof(*page));
	if (!target_read(code->target, address, page->bytes, PAGE)) {
		free(page);
		return NULL;
	}
	page->address = address;
	HASH_ADD(hh, code->pages, address, sizeof(address), page);
	return page;
}

bool code_read_constant(struct code *code, uint64_t address, void *buffer, size_t size)
{
	notice_changes(code);
	for (size_t done = 0; done < size;) {
		size_t offset = (address + done) % PAGE;
		size_t part = size - done < PAGE - offset ? size - done : PAGE - offset;
		const struct cached_page *page = constant_page(code, address + done - offset);
		if (!page)
			return false;
		memcpy((char *)buffer + done, page->bytes + offset, part);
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
	if (!code->decoder)
		code->decoder = code->arch->decoder_create();
	code->arch->decode(code->decoder, bytes, size, address, ret);
	return constant;
}

static const struct cached_insn *find_insn(struct code *code, uint64_t address)
{
	notice_changes(code);
	struct cached_insn *cached;
	HASH_FIND(hh, code->insns, &address, sizeof(address), cached);
	return cached;
}

struct insn code_decode_alone(struct code *code, uint64_t address)
{
	const struct cached_insn *cached = find_insn(code, address);
	if (cached && !cached->insn.folded)
		return cached->insn;
	struct insn insn;
	decode(code, address, &insn);
	return insn;
}

static struct insn decode_for_fusing(void *code, uint64_t address)
{
	return code_decode_alone(code, address);
}

struct insn code_decode(struct code *code, uint64_t address)
{
	const struct cached_insn *known = find_insn(code, address);
	if (known)
		return known->insn;
	struct insn insn;
	bool constant = decode(code, address, &insn);
	if (insn.may_call_helper)
		fold_helper(code, &insn);
	if (insn.exclusive == EXCLUSIVE_LOAD)
		fuse_exclusive(&insn, decode_for_fusing, code);
	if (!constant)
		return insn;

	if (HASH_COUNT(code->insns) >= MAX_INSNS)
		hash_destroy(code->insns, free);
	struct cached_insn *cached = allocate(1, sizeof(*cached));
	cached->insn = insn;
	HASH_ADD(hh, code->insns, insn.address, sizeof(address), cached);
	return insn;
}

static struct memo *find_memo(struct code *code, const void *question, uint64_t address)
{
	notice_changes(code);
	const uint64_t key[2] = {(uintptr_t)question, address};
	struct memo *memo;
	HASH_FIND(hh, code->memos, key, sizeof(key), memo);
	return memo;
}

bool code_recall(struct code *code, const void *question, uint64_t address, uint64_t *ret)
{
	const struct memo *memo = find_memo(code, question, address);
	if (memo)
		*ret = memo->answer;
	return memo;
}

uint64_t code_remember(struct code *code, const void *question, uint64_t address, uint64_t answer)
{
	struct memo *memo = find_memo(code, question, address);
	if (!memo) {
		if (HASH_COUNT(code->memos) >= MAX_MEMOS)
			hash_destroy(code->memos, free);
		memo = allocate(1, sizeof(*memo));
		memo->key[0] = (uintptr_t)question;
		memo->key[1] = address;
		HASH_ADD(hh, code->memos, key, sizeof(memo->key), memo);
	}
	return memo->answer = answer;
}
