// One frame at a time, by the entries that libdw finds. We keep and apply them ourselves: libdwfl
// reports success for a missing register, guesses where it has no entry, and keeps the signatures
// on return addresses.
#include <dwarf.h>

#include "base/hash.h"
#include "unwind/expression.h"
#include "unwind/frame_tables.h"
#include "unwind/methods.h"

enum { MAX_ENTRIES = 16384, MAX_OPS = 256 };
// What an entry has an expression for. Those for arch->saved follow.
enum { FOR_CFA, FOR_RETURN, FOR_SP, FOR_SAVED, COLUMNS = FOR_SAVED + MAX_SAVED_REGISTERS };

// How to leave the frame at one address. An empty expression leaves its register as it is.
struct entry {
	UT_hash_handle hh;
	uint64_t address;
	bool exists, outermost, is_signal_frame;
	int return_register;
	uint16_t end[COLUMNS]; // of each expression in ops
	Dwarf_Op ops[];
};

struct entry_unwinder {
	struct frame_tables tables;
	struct entry *entries;
	unsigned generation;
};

struct entry_unwinder *entry_unwinder_create(void)
{
	return allocate(1, sizeof(struct entry_unwinder));
}

static void reset(struct entry_unwinder *unwinder)
{
	frame_tables_clear(&unwinder->tables);
	hash_destroy(unwinder->entries, free);
}

void entry_unwinder_destroy(struct entry_unwinder *unwinder)
{
	reset(unwinder);
	free(unwinder);
}

static struct expression column(const struct entry *entry, int index)
{
	size_t start = index ? entry->end[index - 1] : 0;
	return (struct expression){entry->ops + start, entry->end[index] - start};
}

static struct entry *copy_entry(const struct arch *arch, Dwarf_Frame *frame)
{
	struct entry head = {.exists = true};
	head.return_register = dwarf_frame_info(frame, NULL, NULL, &head.is_signal_frame);
	Dwarf_Op all[MAX_OPS];
	size_t total = 0;
	for (int i = 0; i < FOR_SAVED + arch->saved_count; i++) {
		int number = i == FOR_RETURN ? head.return_register
			     : i < FOR_SAVED ? arch->stack_pointer
					     : arch->saved[i - FOR_SAVED];
		Dwarf_Op scratch[3], *ops = NULL;
		size_t count = 0;
		int failed = i == FOR_CFA
				     ? dwarf_frame_cfa(frame, &ops, &count)
				     : dwarf_frame_register(frame, number, scratch, &ops, &count);
		if (failed || count > MAX_OPS - total) {
			memset(head.end, 0, sizeof(head.end)); // so that it cannot be applied
			break;
		}
		head.outermost |= i == FOR_RETURN && !count && ops;
		if (count)
			memcpy(all + total, ops, count * sizeof(*ops));
		total += count;
		head.end[i] = (uint16_t)total;
	}
	struct entry *entry = allocate(1, sizeof(head) + total * sizeof(*all));
	*entry = head;
	memcpy(entry->ops, all, total * sizeof(*all));
	return entry;
}

static const struct entry *find_entry(struct entry_unwinder *unwinder, struct code *code,
				      uint64_t address)
{
	if (unwinder->generation != code->target->generation)
		reset(unwinder);
	unwinder->generation = code->target->generation;
	struct entry *entry;
	unsigned hash = (unsigned)hash_mix(0, address);
	HASH_FIND_BYHASHVALUE(hh, unwinder->entries, &address, sizeof(address), hash, entry);
	if (entry)
		return entry;
	AUTO_FREE Dwarf_Frame *frame =
		frame_tables_find(&unwinder->tables, code, address, !uses_libunwind(code->arch));
	entry = frame ? copy_entry(code->arch, frame) : allocate(1, sizeof(*entry));
	entry->address = address;
	if (HASH_COUNT(unwinder->entries) >= MAX_ENTRIES)
		hash_destroy(unwinder->entries, free);
	HASH_ADD_BYHASHVALUE(hh, unwinder->entries, address, sizeof(address), hash, entry);
	return entry;
}

uint64_t entry_fingerprint(struct entry_unwinder *unwinder, struct code *code, uint64_t address)
{
	const struct entry *entry = find_entry(unwinder, code, address);
	uint64_t hash = 0;
	for (int i = 0; i < FOR_SAVED + code->arch->saved_count; i++) {
		if (i >= FOR_SAVED && code->arch->saved[i - FOR_SAVED] != code->arch->frame_pointer)
			continue;
		struct expression rule = column(entry, i);
		hash = hash_mix(hash, rule.count + 1);
		for (const Dwarf_Op *op = rule.ops; op < rule.ops + rule.count; op++)
			hash = hash_mix(hash_mix(hash_mix(hash, op->atom), op->number),
					op->number2);
	}
	return hash;
}

// How far from the CFA a register is saved, if that is the rule for it.
static bool saved_at(struct expression rule, uint64_t *ret)
{
	*ret = rule.count == 2 ? rule.ops[1].number : 0;
	return rule.count && rule.ops[0].atom == DW_OP_call_frame_cfa &&
	       (rule.count == 1 || (rule.count == 2 && rule.ops[1].atom == DW_OP_plus_uconst));
}

bool entry_return_slot(struct entry_unwinder *unwinder, struct code *code, uint64_t address,
		       int *base, uint64_t *offset)
{
	const struct entry *entry = find_entry(unwinder, code, address);
	struct expression cfa = column(entry, FOR_CFA);
	if (cfa.count != 1 || cfa.ops->atom != DW_OP_bregx ||
	    !saved_at(column(entry, FOR_RETURN), offset))
		return false;
	*base = (int)cfa.ops->number;
	*offset += cfa.ops->number2;
	return true;
}

static bool find_cfa(struct walk *walk, const struct entry *entry, uint64_t *ret)
{
	const struct arch *arch = walk->code->arch;
	uint64_t offset;
	if (!walk->sp_is_rough)
		return expression_value(walk, column(entry, FOR_CFA), 0, ret);
	// The frame pointer points at where its old value was saved.
	for (int i = 0; i < arch->saved_count; i++) {
		if (arch->saved[i] == arch->frame_pointer &&
		    register_known(&walk->registers, arch->frame_pointer) &&
		    saved_at(column(entry, FOR_SAVED + i), &offset)) {
			*ret = walk->registers.value[arch->frame_pointer] - offset;
			return true;
		}
	}
	return expression_value(walk, column(entry, FOR_CFA), 0, ret);
}

static bool find_return(struct walk *walk, const struct entry *entry, uint64_t cfa, uint64_t *ret)
{
	struct expression rule = column(entry, FOR_RETURN);
	int link = walk->code->arch->link_register;
	if (rule.count)
		return expression_contents(walk, rule, cfa, ret);
	// Any call would have overwritten it.
	if (entry->return_register != link || link == NO_REGISTER || !walk_last(walk)->exact)
		return false;
	walk->needs_register = !register_known(&walk->registers, link);
	walk->leaf_cfa = cfa;
	*ret = walk->registers.value[link];
	return !walk->needs_register;
}

bool step_with_entry(struct entry_unwinder *unwinder, struct walk *walk)
{
	const struct arch *arch = walk->code->arch;
	const struct entry *entry =
		find_entry(unwinder, walk->code, frame_address(walk_last(walk)));
	if (!entry->exists)
		return false;
	walk->had_entry = true;
	if (entry->outermost) {
		walk_end(walk, TRACE_COMPLETE);
		return true;
	}
	struct registers caller = {0};
	uint64_t cfa, value;
	if (!find_cfa(walk, entry, &cfa) || !find_return(walk, entry, cfa, &caller.pc))
		return walk->over;
	register_set(&caller, arch->stack_pointer,
		     expression_contents(walk, column(entry, FOR_SP), cfa, &value) ? value : cfa);
	for (int i = 0; i < arch->saved_count; i++) {
		struct expression rule = column(entry, FOR_SAVED + i);
		int number = arch->saved[i];
		if (walk->registers.pc == walk->guessed_pc && number != arch->frame_pointer)
			continue;
		if (!rule.count && register_known(&walk->registers, number))
			register_set(&caller, number, walk->registers.value[number]);
		else if (expression_contents(walk, rule, cfa, &value))
			register_set(&caller, number, value);
	}
	if (walk->over)
		return true;
	if (!entry->is_signal_frame)
		caller.pc &= walk->code_mask;
	walk_push(walk, &caller, entry->is_signal_frame);
	return true;
}
