// One frame at a time, by the entries that libdw finds. We keep and apply them ourselves: libdwfl
// reports success for a missing register, guesses where it has no entry, and keeps the signatures
// on return addresses.
#include <dwarf.h>
#include <string.h>

#include "base/hash.h"
#include "binary/expression.h"
#include "unwind/methods.h"

enum { MAX_ENTRIES = 16384, MAX_OPS = 256 };
// What an entry has an expression for. Those for arch->saved follow.
enum { FOR_CFA, FOR_RETURN, FOR_SP, FOR_SAVED, COLUMNS = FOR_SAVED + MAX_SAVED_REGISTERS };

// How to leave the frame at one address. An empty expression leaves its register as it is.
struct entry {
	bool exists, outermost, is_signal_frame;
	int return_register;
	uint16_t end[COLUMNS]; // of each expression in ops
	Dwarf_Op ops[];
};

static struct expression column(const struct entry *entry, int index)
{
	size_t start = index ? entry->end[index - 1] : 0;
	return (struct expression){entry->ops + start, entry->end[index] - start};
}

static struct entry *keep_entry(struct unwinder *unwinder, uint64_t address, Dwarf_Frame *frame)
{
	const struct arch *arch = unwinder->code->arch;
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
	struct entry *entry = cache_add(&unwinder->entries, MAX_ENTRIES, address, 0,
					sizeof(head) + total * sizeof(*all));
	*entry = head;
	memcpy(entry->ops, all, total * sizeof(*all));
	return entry;
}

static const struct entry *find_entry(struct unwinder *unwinder, uint64_t address)
{
	const struct entry *known = cache_find(&unwinder->entries, address, 0);
	if (known)
		return known;
	struct code *code = unwinder->code;
	// What is in memory, libunwind has searched already.
	AUTO_FREE Dwarf_Frame *frame = frame_tables_find(
		uses_libunwind(code->arch) ? NULL : &unwinder->tables, code, address);
	return frame ? keep_entry(unwinder, address, frame)
		     : cache_add(&unwinder->entries, MAX_ENTRIES, address, 0, sizeof(*known));
}

uint64_t entry_fingerprint(struct unwinder *unwinder, uint64_t address)
{
	const struct entry *entry = find_entry(unwinder, address);
	const struct arch *arch = unwinder->code->arch;
	uint64_t hash = 0;
	for (int i = 0; i < FOR_SAVED + arch->saved_count; i++) {
		if (i >= FOR_SAVED && arch->saved[i - FOR_SAVED] != arch->frame_pointer)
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

bool entry_return_slot(struct unwinder *unwinder, uint64_t address, int *base, uint64_t *offset)
{
	const struct entry *entry = find_entry(unwinder, address);
	struct expression cfa = column(entry, FOR_CFA);
	if (cfa.count != 1 || cfa.ops->atom != DW_OP_bregx ||
	    !saved_at(column(entry, FOR_RETURN), offset))
		return false;
	*base = (int)cfa.ops->number;
	*offset += cfa.ops->number2;
	return true;
}

static bool read_word(void *walk, uint64_t address, uint64_t *ret)
{
	return walk_read(walk, address, ret);
}

static bool find_cfa(const struct walk *walk, const struct entry *entry,
		     struct expression_frame *frame)
{
	const struct arch *arch = walk->code->arch;
	uint64_t offset;
	// The frame pointer points at where its old value was saved.
	for (int i = 0; walk->sp_is_rough && i < arch->saved_count; i++) {
		if (arch->saved[i] == arch->frame_pointer &&
		    register_known(&walk->registers, arch->frame_pointer) &&
		    saved_at(column(entry, FOR_SAVED + i), &offset)) {
			frame->cfa = walk->registers.value[arch->frame_pointer] - offset;
			return true;
		}
	}
	struct place cfa;
	if (!expression_place(frame, column(entry, FOR_CFA), &cfa))
		return false;
	frame->cfa = cfa.number;
	return true;
}

static bool find_return(struct walk *walk, const struct entry *entry,
			struct expression_frame *frame, uint64_t *ret)
{
	struct expression rule = column(entry, FOR_RETURN);
	int link = walk->code->arch->link_register;
	if (rule.count)
		return expression_contents(frame, rule, ret);
	// Any call would have overwritten it.
	if (entry->return_register != link || link == NO_REGISTER || !walk_last(walk)->exact)
		return false;
	frame->lacked_register = !register_known(&walk->registers, link);
	walk->leaf_cfa = frame->cfa;
	*ret = walk->registers.value[link];
	return !frame->lacked_register;
}

bool step_with_entry(struct unwinder *unwinder, struct walk *walk)
{
	const struct arch *arch = walk->code->arch;
	const struct entry *entry = find_entry(unwinder, frame_address(walk_last(walk)));
	if (!entry->exists)
		return false;
	walk->had_entry = true;
	if (entry->outermost) {
		walk_end(walk, TRACE_COMPLETE);
		return true;
	}
	struct registers caller = {0};
	struct expression_frame frame = {arch, &walk->registers, .read = read_word, .source = walk};
	if (!find_cfa(walk, entry, &frame) || !find_return(walk, entry, &frame, &caller.pc)) {
		walk->needs_register = frame.lacked_register;
		return walk->over;
	}
	uint64_t value;
	register_set(&caller, arch->stack_pointer,
		     expression_contents(&frame, column(entry, FOR_SP), &value) ? value
										: frame.cfa);
	for (int i = 0; i < arch->saved_count; i++) {
		struct expression rule = column(entry, FOR_SAVED + i);
		int number = arch->saved[i];
		if (walk->registers.pc == walk->guessed_pc && number != arch->frame_pointer)
			continue;
		if (!rule.count && register_known(&walk->registers, number))
			register_set(&caller, number, walk->registers.value[number]);
		else if (expression_contents(&frame, rule, &value))
			register_set(&caller, number, value);
	}
	if (walk->over)
		return true;
	if (!entry->is_signal_frame)
		caller.pc &= walk->code_mask;
	walk_push(walk, &caller, entry->is_signal_frame);
	return true;
}
