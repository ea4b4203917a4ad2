#include "code/functions.h"

#include <dwarf.h>
#include <elf.h>
#include <string.h>

#include "base/hash.h"
#include "base/text.h"
#include "target/modules.h"

enum { MAX_TAIL_CALL_DEPTH = 2, MAX_SCANNED_INSNS = 4000, MAX_STUB_TAIL = 3 };

bool code_unwind_table(struct code *code, const struct module *module, struct unwind_table *ret)
{
	struct {
		uint8_t version, pointer_encoding, count_encoding, table_encoding;
		uint32_t eh_frame, count;
	} header;
	if (!module || !module->eh_frame_hdr ||
	    !code_read_constant(code, module->eh_frame_hdr, &header, sizeof(header)))
		return false;
	*ret = (struct unwind_table){module->eh_frame_hdr, module->eh_frame_hdr + sizeof(header),
				     header.count};
	// Every linker writes these encodings.
	return header.version == 1 && (header.pointer_encoding & 7) == DW_EH_PE_udata4 &&
	       header.count_encoding == DW_EH_PE_udata4 && header.count &&
	       header.table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4);
}

static bool unwind_entry_covering(struct code *code, uint64_t address, struct extent *ret)
{
	struct unwind_table table;
	if (!code_unwind_table(code, target_module(code->target, address), &table))
		return false;
	uint64_t entry = 0;
	for (uint64_t low = 0, high = table.count; low < high;) {
		uint64_t middle = (low + high) / 2;
		int32_t pair[2];
		if (!code_read_constant(code, table.entries + middle * sizeof(pair), pair,
					sizeof(pair)))
			return false;
		if (table.base + (uint64_t)pair[0] > address) {
			high = middle;
			continue;
		}
		ret->start = table.base + (uint64_t)pair[0];
		entry = table.base + (uint64_t)pair[1];
		low = middle + 1;
	}
	struct {
		uint32_t length, cie;
		int32_t start; // relative to itself
		uint32_t size;
	} fde;
	if (!entry || !(code_read_constant(code, entry, &fde, sizeof(fde)) ||
			target_read(code->target, entry, &fde, sizeof(fde))))
		return false;
	ret->end = ret->start + fde.size;
	return entry + 8 + (uint64_t)fde.start == ret->start && address < ret->end;
}

bool code_function(struct code *code, uint64_t address, struct extent *ret)
{
	if (unwind_entry_covering(code, address, ret))
		return true;
	struct elf_symbol symbol;
	if (!symbols_function(code->symbols, address, &symbol))
		return false;
	*ret = (struct extent){symbol.address, symbol.address + symbol.size};
	return true;
}

bool code_call_before(struct code *code, uint64_t address, struct insn *ret)
{
	for (const uint8_t *length = code->arch->call_lengths; *length; length++) {
		*ret = code_decode(code, address - *length);
		if (ret->folded) {
			*ret = code_decode_alone(code, ret->address);
			ret->op = INSN_CALL;
		}
		if (ret->op == INSN_CALL && ret->length == *length &&
		    (ret->src.kind != OPERAND_CONSTANT ||
		     code_is_executable(code, (uint64_t)ret->src.value)))
			return true;
	}
	return false;
}

static struct callee function_at(struct code *code, uint64_t address)
{
	struct elf_symbol symbol;
	bool named = symbols_function(code->symbols, address, &symbol) && symbol.address == address;
	return (struct callee){address, named ? symbol.name : NULL};
}

static struct callee callee_in_slot(struct code *code, uint64_t slot)
{
	struct callee callee = {.name = symbols_import(code->symbols, slot)};
	uint64_t bound;
	if (!target_read_pointer(code->target, slot, &bound) || !code_is_executable(code, bound))
		return callee;
	if (!callee.name) {
		// A writable slot that is no import is a function pointer, which may have changed.
		const struct mapping *mapping = target_mapping(code->target, slot);
		return mapping && !mapping->writable ? function_at(code, bound) : callee;
	}
	// An unbound slot points back into its own module's PLT.
	if (target_module(code->target, bound) != target_module(code->target, slot) ||
	    function_at(code, bound).name == callee.name)
		callee.address = bound;
	return callee;
}

uint64_t code_got(struct code *code, uint64_t address)
{
	static const char question;
	const struct module *module = target_module(code->target, address);
	uint64_t got = 0;
	if (module && !code_recall(code, &question, module->start, &got))
		got = code_remember(code, &question, module->start,
				    module_tag_address(code->target, module, DT_PLTGOT));
	return got;
}

static bool is_among(const int *registers, int count, int number)
{
	for (int i = 0; i < count; i++)
		if (registers[i] == number)
			return true;
	return false;
}

// A stub that loads its slot from a page's address, in registers that are no arguments.
static uint64_t slot_by_page(struct code *code, const struct insn *page)
{
	struct insn load = code_decode(code, insn_next(page)), insn = load;
	if (load.op != INSN_MOVE || load.src.kind != OPERAND_MEMORY ||
	    !operand_is_register(&page->dst, load.src.reg) || load.src.index != NO_REGISTER ||
	    is_among(code->arch->arguments, MAX_ARGUMENTS, load.src.reg))
		return 0;
	for (int i = 0; i < MAX_STUB_TAIL; i++) {
		insn = code_decode(code, insn_next(&insn));
		if (insn.op != INSN_NOP && !operand_is_register(&insn.dst, load.src.reg))
			break;
	}
	return insn.op == INSN_JUMP && operand_is_register(&insn.src, load.dst.reg)
		       ? (uint64_t)page->src.value + (uint64_t)load.src.value
		       : 0;
}

// The slot through which the PLT stub at address jumps, or 0.
static uint64_t stub_slot(struct code *code, uint64_t address)
{
	struct insn first = code_decode(code, address);
	const struct operand *to = &first.src;
	if (first.op == INSN_NOP)
		first = code_decode(code, insn_next(&first));
	if (first.op == INSN_ADDRESS && operand_is_global(to))
		return slot_by_page(code, &first);
	if (first.op != INSN_JUMP || to->kind != OPERAND_MEMORY || to->index != NO_REGISTER)
		return 0;
	if (operand_is_global(to))
		return (uint64_t)to->value;
	// What a caller hands over in a saved register can only be the address of the GOT.
	uint64_t got = is_among(code->arch->saved, code->arch->saved_count, to->reg) &&
				       code->arch->arguments_on_stack
			       ? code_got(code, address)
			       : 0;
	return got ? got + (uint64_t)to->value : 0;
}

bool code_is_in_stub(struct code *code, uint64_t address)
{
	for (unsigned back = 0; back < 2 + MAX_STUB_TAIL; back++)
		if (stub_slot(code, address - (uint64_t)back * code->arch->call_lengths[0]))
			return true;
	return false;
}

struct callee code_callee_at(struct code *code, uint64_t target)
{
	uint64_t slot = stub_slot(code, target);
	if (slot) {
		struct callee callee = callee_in_slot(code, slot);
		if (callee.name || callee.address)
			return callee;
	}
	return function_at(code, target);
}

struct callee code_callee(struct code *code, const struct insn *insn)
{
	if (insn->src.kind == OPERAND_CONSTANT)
		return code_callee_at(code, (uint64_t)insn->src.value);
	if (operand_is_global(&insn->src))
		return callee_in_slot(code, (uint64_t)insn->src.value);
	return (struct callee){0};
}

static bool jumps_to(struct code *code, uint64_t function, uint64_t start, int depth, int *budget)
{
	struct extent body;
	if (function == start)
		return true;
	if (depth == MAX_TAIL_CALL_DEPTH || !code_function(code, function, &body))
		return false;
	for (uint64_t at = body.start; at < body.end && (*budget)-- > 0;) {
		struct insn insn = code_decode(code, at);
		if (!insn.length)
			break;
		at = insn_next(&insn);
		uint64_t to = (uint64_t)insn.src.value;
		if ((insn.op != INSN_JUMP && insn.op != INSN_BRANCH) ||
		    (insn.src.kind == OPERAND_CONSTANT && to >= body.start && to < body.end))
			continue;
		struct extent there;
		to = code_callee(code, &insn).address;
		if (to && code_function(code, to, &there) &&
		    jumps_to(code, there.start, start, depth + 1, budget))
			return true;
	}
	return false;
}

bool code_jumps_to(struct code *code, uint64_t function, uint64_t start)
{
	static const char question;
	uint64_t answer, pair = hash_mix(hash_mix(0, function), start);
	if (code_recall(code, &question, pair, &answer))
		return answer;
	int budget = MAX_SCANNED_INSNS;
	return code_remember(code, &question, pair, jumps_to(code, function, start, 0, &budget));
}

bool symbol_matches(const char *name, const char *patterns)
{
	return name &&
	       (name_matches(name, patterns) || name_matches(name + strspn(name, "_"), patterns));
}

static bool is_in(struct code *code, uint64_t address, const char *patterns)
{
	struct elf_symbol symbol;
	if (symbols_function(code->symbols, address, &symbol) &&
	    symbol_matches(symbol.name, patterns))
		return true;
	const struct module *module = target_module(code->target, address);
	struct extent body;
	if (!module || !code_function(code, address, &body))
		return false;
	AUTO_FREE char *names = copy_string(patterns);
	char *rest = names;
	for (char *name; (name = strsep(&rest, " "));)
		if (!strchr(name, '*') && symbols_find(code->symbols, module, name, &symbol) &&
		    code_jumps_to(code, symbol.address, body.start))
			return true;
	return false;
}

bool code_is_in(struct code *code, uint64_t address, const char *patterns)
{
	uint64_t answer;
	if (code_recall(code, patterns, address, &answer))
		return answer;
	return code_remember(code, patterns, address, is_in(code, address, patterns));
}
