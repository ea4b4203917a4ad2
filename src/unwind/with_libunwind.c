// libunwind's remote interface, with accessors over the walk.
//
// _UPT_find_proc_info is not used. On each cache miss it parses /proc/PID/maps and opens the module
// by its path, which is slow with many threads, misses the vDSO and deleted files, and blocks on a
// FIFO. The search table is in the target's memory already.
#include <libunwind.h>
#include <string.h>

#include "code/functions.h"
#include "unwind/methods.h"

// Exported for this use, but declared in no installed header.
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
			unw_proc_info_t *ret, int need_unwind_info, void *argument);

enum { MAX_RULES = 16384 };

// What most rules come to: the caller's sp is a register plus an offset, and the rest lies below
// it.
struct shortcut {
	bool exists;
	int base;
	uint64_t offset;
	uint64_t return_depth, saved_depth[MAX_SAVED_REGISTERS]; // 0 for one that is unchanged
	bool restores_any;
};

// How to leave the frame at one address. libunwind's own cache blocks signals around each use,
// which costs two system calls a frame, so we keep its rules ourselves.
struct rule {
	bool is_signal_frame;
	struct shortcut shortcut;
	max_align_t opaque[];
};

struct session {
	struct walk *walk;
	struct registers first;
	bool no_entry;
	bool probing; // the registers and the stack are made up
};

// In a probe, each register points into a region of its own, and each word there is the complement
// of its address. So a result shows where it came from.
static const uint64_t REGION_SIZE = UINT64_C(1) << 48;	// larger than any frame
static const uint64_t FIRST_REGION = UINT64_C(1) << 62; // where no code is

static uint64_t probe_value(int number)
{
	return FIRST_REGION + (uint64_t)number * REGION_SIZE + REGION_SIZE / 2;
}

static int probed_register(uint64_t address)
{
	uint64_t region = (address - FIRST_REGION) / REGION_SIZE;
	return region < MAX_REGISTERS ? (int)region : NO_REGISTER;
}

static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *ret,
			  int need_unwind_info, void *argument)
{
	struct session *session = argument;
	struct code *code = session->walk->code;
	const struct module *module = target_module(code->target, ip);
	struct unwind_table table;
	int result = -UNW_ENOINFO;
	if (module && code_unwind_table(code, module, &table)) {
		unw_dyn_info_t info = {
			.start_ip = module->start,
			.end_ip = module->end,
			.format = UNW_INFO_FORMAT_REMOTE_TABLE,
			.u.rti = {.segbase = table.base,
				  .table_data = table.entries,
				  .table_len = table.count * 8UL / sizeof(unw_word_t)}};
		result = search_unwind_table(space, ip, &info, ret, need_unwind_info, argument);
	}
	session->no_entry = result != 0;
	// On UNW_ENOINFO libunwind would guess, and not tell us.
	return result == 0 ? 0 : -UNW_EINVAL;
}

static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *argument)
{
	(void)space, (void)info, (void)argument;
}

static int no_dynamic_info(unw_addr_space_t space, unw_word_t *ret, void *argument)
{
	(void)space, (void)ret, (void)argument;
	return -UNW_ENOINFO;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
			 void *argument)
{
	(void)space;
	struct session *session = argument;
	if (session->probing) { // an expression cannot be read, so its rule gets no shortcut
		*value = ~address;
		return !write && probed_register(address) != NO_REGISTER ? 0 : -UNW_EINVAL;
	}
	return !write && walk_read(session->walk, address, value) ? 0 : -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
			   int write, void *argument)
{
	(void)space;
	const struct session *session = argument;
	const struct arch *arch = session->walk->code->arch;
	if (write)
		return -UNW_EREADONLYREG;
	if (number == arch->program_counter)
		*value = session->first.pc;
	else if (number >= 0 && number < arch->register_count &&
		 register_known(&session->first, number))
		*value = session->first.value[number];
	else
		return -UNW_EBADREG;
	return 0;
}

static int no_float_registers(unw_addr_space_t space, unw_regnum_t number, unw_fpreg_t *value,
			      int write, void *argument)
{
	(void)space, (void)number, (void)value, (void)write, (void)argument;
	return -UNW_EBADREG;
}

// It holds only the accessors, so all processes share one.
static unw_addr_space_t address_space(void)
{
	static unw_addr_space_t space;
	unw_accessors_t accessors = {.find_proc_info = find_proc_info,
				     .put_unwind_info = put_unwind_info,
				     .get_dyn_info_list_addr = no_dynamic_info,
				     .access_mem = access_memory,
				     .access_reg = access_register,
				     .access_fpreg = no_float_registers};
	if (!space)
		space = unw_create_addr_space(&accessors, 0);
	return space;
}

static void copy_register(unw_cursor_t *cursor, int number, struct registers *registers)
{
	unw_word_t value;
	if (unw_get_reg(cursor, number, &value) == 0)
		register_set(registers, number, value);
}

static struct registers cursor_registers(unw_cursor_t *cursor, const struct arch *arch, bool all)
{
	struct registers registers = {0};
	unw_get_reg(cursor, UNW_REG_IP, &registers.pc);
	copy_register(cursor, arch->stack_pointer, &registers);
	for (int i = 0; i < (all ? arch->register_count : arch->saved_count); i++)
		copy_register(cursor, all ? i : arch->saved[i], &registers);
	return registers;
}

// Applies the rule once to made-up registers, since libunwind does not show what is in it.
static struct shortcut find_shortcut(struct walk *walk, struct rule *rule, uint64_t address)
{
	const struct arch *arch = walk->code->arch;
	struct session session = {.walk = walk, .first.pc = address, .probing = true};
	for (int number = 0; number < arch->register_count; number++)
		register_set(&session.first, number, probe_value(number));
	unw_cursor_t cursor;
	if (rule->is_signal_frame || unw_init_remote(&cursor, address_space(), &session) != 0 ||
	    unw_apply_reg_state(&cursor, rule->opaque) < 0)
		return (struct shortcut){0};
	struct registers caller = cursor_registers(&cursor, arch, false);
	uint64_t sp = caller.value[arch->stack_pointer];
	struct shortcut found = {.base = probed_register(sp), .return_depth = sp - ~caller.pc};
	if (found.base == NO_REGISTER || probed_register(~caller.pc) != found.base)
		return (struct shortcut){0};
	found.offset = sp - probe_value(found.base);
	for (int i = 0; i < arch->saved_count; i++) {
		uint64_t value = caller.value[arch->saved[i]];
		if (value == probe_value(arch->saved[i]))
			continue;
		if (probed_register(~value) != found.base || ~value == sp)
			return (struct shortcut){0};
		found.saved_depth[i] = sp - ~value;
		found.restores_any = true;
	}
	found.exists = true;
	return found;
}

// False, with nothing changed, unless all that it needs is in the copy. After another shortcut,
// the callee has no register that its caller must forget.
static bool take_shortcut(struct walk *walk, const struct shortcut *shortcut, bool after_another)
{
	const struct arch *arch = walk->code->arch;
	const struct registers *callee = &walk->registers;
	if (!shortcut->exists || !register_known(callee, shortcut->base))
		return false;
	uint64_t sp = callee->value[shortcut->base] + shortcut->offset;
	uint64_t pc;
	if (!stack_copy_read(walk->copy, sp - shortcut->return_depth, &pc, sizeof(pc)) || !pc)
		return false;
	if (after_another && !shortcut->restores_any) {
		walk_return(walk, pc, sp);
		return true;
	}
	struct registers caller = {.pc = pc};
	register_set(&caller, arch->stack_pointer, sp);
	for (int i = 0; i < arch->saved_count; i++) {
		uint64_t depth = shortcut->saved_depth[i], value = callee->value[arch->saved[i]];
		if (depth && !stack_copy_read(walk->copy, sp - depth, &value, sizeof(value)))
			return false;
		if (depth || register_known(callee, arch->saved[i]))
			register_set(&caller, arch->saved[i], value);
	}
	walk_push(walk, &caller, false);
	return true;
}

struct rule_search {
	struct cache *rules;
	uint64_t address;
	struct rule *found;
};

static int keep_rule(void *argument, void *opaque, size_t size, unw_word_t start, unw_word_t end)
{
	struct rule_search *search = argument;
	if (search->found || search->address < start || search->address >= end)
		return 0;
	search->found = cache_add(search->rules, MAX_RULES, search->address, 0,
				  sizeof(*search->found) + size);
	memcpy(search->found->opaque, opaque, size);
	return 0;
}

// NULL, with walk->had_entry set accordingly, if there is none.
static struct rule *find_rule(struct unwinder *unwinder, struct walk *walk, uint64_t address)
{
	struct rule_search search = {&unwinder->rules, address,
				     cache_find(&unwinder->rules, address, 0)};
	if (search.found)
		return search.found;
	struct session session = {.walk = walk, .first = walk->registers, .no_entry = true};
	session.first.pc = address;
	unw_cursor_t cursor;
	if (unw_init_remote(&cursor, address_space(), &session) == 0)
		unw_reg_states_iterate(&cursor, keep_rule, &search);
	walk->had_entry = !session.no_entry;
	if (search.found) {
		search.found->is_signal_frame =
			is_signal_trampoline(walk->code, walk_last(walk)->pc);
		search.found->shortcut = find_shortcut(walk, search.found, address);
	}
	return search.found;
}

// libunwind also stops, with success, at a return address that was overwritten with zero.
static bool is_outermost(unw_cursor_t *cursor, const struct arch *arch)
{
	unw_save_loc_t location;
	unw_word_t value = 0;
	if (unw_get_save_loc(cursor, arch->program_counter, &location) != 0 ||
	    location.type != UNW_SLT_MEMORY)
		return true;
	return unw_get_reg(cursor, arch->frame_pointer, &value) == -UNW_EBADREG &&
	       unw_get_save_loc(cursor, arch->frame_pointer, &location) == 0 &&
	       location.type == UNW_SLT_NONE;
}

// False if the rule cannot be applied.
static bool apply_rule(struct walk *walk, struct rule *rule)
{
	const struct arch *arch = walk->code->arch;
	struct session session = {.walk = walk, .first = walk->registers};
	unw_cursor_t cursor;
	int result = unw_init_remote(&cursor, address_space(), &session);
	if (result == 0)
		result = unw_apply_reg_state(&cursor, rule->opaque);
	if (result < 0) {
		walk->needs_register = result == -UNW_EBADREG;
		return false;
	}
	struct registers caller = cursor_registers(&cursor, arch, rule->is_signal_frame);
	if (!caller.pc)
		walk_end(walk, is_outermost(&cursor, arch) ? TRACE_COMPLETE : TRACE_DAMAGED);
	else
		walk_push(walk, &caller, rule->is_signal_frame);
	return true;
}

void walk_with_tables(struct unwinder *unwinder, struct walk *walk)
{
	for (bool was_short = false; address_space() && !walk->over;) {
		walk->had_entry = false;
		struct rule *rule = find_rule(unwinder, walk, frame_address(walk_last(walk)));
		if (!rule)
			return;
		walk->had_entry = true;
		was_short = take_shortcut(walk, &rule->shortcut, was_short);
		if (!was_short && !apply_rule(walk, rule))
			return;
	}
}
