// Unwinds stacks that are built up word by word, for every CPU, with no process.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dwarf.h>
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "target/modules.h"
#include "unwind/unwind.h"

// The memory is one piece: a program, a page of generated code, and a stack.
enum { PROGRAM = 0x400000, GENERATED = 0x402000, STACK = 0x403000, END = 0x440000 };
enum { SEARCH_TABLE = PROGRAM + 0x200, ENTRIES = PROGRAM + 0x300, FUNCTION_SIZE = 0x100 };
// Each function's frame is FRAME_WORDS long, and ends in its return address.
enum { FRAME_WORDS = 4 };
enum {
	BY_SP = PROGRAM + 0x1000,
	BY_FRAME_POINTER = BY_SP + FUNCTION_SIZE,
	OUTERMOST = BY_FRAME_POINTER + FUNCTION_SIZE,
	WITHOUT_ENTRY = OUTERMOST + FUNCTION_SIZE,
	TRAMPOLINE = WITHOUT_ENTRY + FUNCTION_SIZE,
	HUGE_FRAME = TRAMPOLINE + FUNCTION_SIZE, // of 16 MiB
	INSIDE = 0x40,
};

static uint8_t memory[END - PROGRAM];
static const struct arch *arch;
static struct target target;
static struct code code;
static struct unwinder *unwinder;
static struct trace trace;
static struct registers registers;
static uint64_t top; // of the frames pushed so far, innermost first

static uint64_t put(uint64_t address, const void *bytes, size_t size)
{
	memcpy(memory + (address - PROGRAM), bytes, size);
	return address + size;
}

static void put_word(uint64_t address, uint64_t value)
{
	put(address, &value, arch->pointer_size);
}

static size_t read_memory(struct target *from, uint64_t address, void *buffer, size_t size)
{
	if (!target_mapping(from, address))
		return 0;
	size = MIN(size, END - address);
	memcpy(buffer, memory + (address - PROGRAM), size);
	return size;
}

static struct error *read_mappings(struct target *of)
{
	const struct mapping mappings[] = {
		{PROGRAM, GENERATED, .inode = 1, .path = "/program", .readable = true,
		 .executable = true},
		{GENERATED, STACK, .path = "", .readable = true, .executable = true},
		{STACK, END, .path = "[stack]", .readable = true, .writable = true}};
	for (size_t i = 0; i < ARRAY_SIZE(mappings); i++)
		vec_push(&of->mappings, mappings[i]);
	return NULL;
}

static int open_path(struct target *in, const char *path)
{
	(void)in, (void)path;
	errno = ENOENT;
	return -1;
}

static int open_module(struct target *in, const struct module *module)
{
	return open_path(in, module->path);
}

static void destroy(struct target *unused)
{
	(void)unused;
}

static void put_headers(void)
{
	const Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					       ELFDATA2LSB, EV_CURRENT},
				   .e_phoff = sizeof(header),
				   .e_phentsize = sizeof(Elf64_Phdr),
				   .e_phnum = 2};
	const Elf64_Phdr segments[] = {
		{PT_LOAD, PF_R | PF_X, .p_vaddr = PROGRAM, .p_memsz = GENERATED - PROGRAM},
		{PT_GNU_EH_FRAME, .p_vaddr = SEARCH_TABLE}};
	put(put(PROGRAM, &header, sizeof(header)), segments, sizeof(segments));
}

static void put_unwind_tables(void)
{
	uint8_t word = (uint8_t)arch->pointer_size, size = FRAME_WORDS * word;
	uint8_t back = (uint8_t)(arch->link_register == NO_REGISTER ? arch->program_counter
								    : arch->link_register);
	const uint8_t near = DW_EH_PE_pcrel | DW_EH_PE_sdata4;
	const uint8_t common[24] = {20,
				    0,
				    0,
				    0,
				    0,
				    0,
				    0,
				    0,
				    1,
				    'z',
				    'R',
				    0,
				    1,
				    (uint8_t)(0x80 - word),
				    back,
				    1,
				    near,
				    DW_CFA_def_cfa,
				    (uint8_t)arch->stack_pointer,
				    size,
				    DW_CFA_offset | back,
				    1};
	const struct {
		uint32_t function;
		uint8_t change[7];
	} rules[] = {{BY_SP, {DW_CFA_nop}},
		     {BY_FRAME_POINTER, {DW_CFA_def_cfa_register, (uint8_t)arch->frame_pointer}},
		     {OUTERMOST, {DW_CFA_undefined, back}},
		     {HUGE_FRAME, {DW_CFA_def_cfa_offset, 0x80, 0x80, 0x80, 8}}};
	uint64_t row =
		put(SEARCH_TABLE,
		    (uint8_t[]){1, near, DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4}, 4);
	row = put(row, (uint32_t[]){ENTRIES - (uint32_t)row, ARRAY_SIZE(rules)}, 8);
	uint32_t at = (uint32_t)put(ENTRIES, common, sizeof(common));
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		uint32_t function = rules[i].function;
		row = put(row, (uint32_t[]){function - SEARCH_TABLE, at - SEARCH_TABLE}, 8);
		const uint32_t head[] = {20, at + 4 - ENTRIES, function - (at + 8), FUNCTION_SIZE};
		uint64_t program = put(at, head, sizeof(head)) + 1; // after an empty augmentation
		at = (uint32_t)put(program, rules[i].change, sizeof(rules[i].change));
	}
}

static int build_target(void **cpu)
{
	static const struct target_ops ops = {.read = read_memory,
					      .read_mappings = read_mappings,
					      .open_module = open_module,
					      .open_path = open_path,
					      .destroy = destroy};
	arch = *cpu;
	memset(memory, 0, sizeof(memory));
	put_headers();
	put_unwind_tables();
	put(TRAMPOLINE, arch->signal_returns[0].code, arch->signal_returns[0].size);
	target = (struct target){.ops = &ops, .arch = arch};
	assert_null(target_refresh(&target));
	code_init(&code, &target, symbols_create(&target, NULL));
	unwinder = unwinder_create(&code);
	top = STACK + 0x1000;
	registers = (struct registers){.pc = BY_SP + INSIDE};
	register_set(&registers, arch->stack_pointer, top);
	return 0;
}

static int destroy_target(void **cpu)
{
	(void)cpu;
	trace_deinit(&trace);
	unwinder_destroy(unwinder);
	code_deinit(&code);
	symbols_destroy(code.symbols);
	target_destroy(&target);
	return 0;
}

static void return_to(uint64_t address)
{
	top += (uint64_t)FRAME_WORDS * arch->pointer_size;
	put_word(top - arch->pointer_size, address);
}

static void recurse(int depth)
{
	for (int i = 0; i < depth; i++)
		return_to(BY_SP + INSIDE);
	return_to(OUTERMOST + INSIDE);
}

static void expect_within(size_t limit, enum trace_end end, size_t frames)
{
	struct stack_copy copy = {0};
	stack_copy_take(&copy, &target, registers.value[arch->stack_pointer], limit);
	unwind(unwinder, &registers, &copy, false, &trace);
	stack_copy_deinit(&copy);
	assert_int_equal(trace.end, end);
	assert_int_equal(trace.frames.count, frames);
}

static void expect(enum trace_end end, size_t frames)
{
	expect_within(END - STACK, end, frames);
}

static void tables_lead_to_the_outermost_frame(void **cpu)
{
	(void)cpu;
	recurse(3);
	expect(TRACE_COMPLETE, 5);
	assert_int_equal(vec_last(&trace.frames)->pc, OUTERMOST + INSIDE);
	assert_int_equal(vec_last(&trace.frames)->sp, top);
	assert_true(trace.frames.at[0].exact && !trace.frames.at[1].exact);
}

static void a_short_copy_says_so(void **cpu)
{
	(void)cpu;
	recurse(9);
	expect_within(arch->red_zone + 2 * FRAME_WORDS * arch->pointer_size, TRACE_BEYOND_COPY, 3);
}

static void what_lies_past_the_end_of_a_copy_is_read_in_place(void **cpu)
{
	(void)cpu;
	recurse(9);
	struct stack_copy copy = {0};
	stack_copy_take(&copy, &target, registers.value[arch->stack_pointer], arch->red_zone + 64);
	copy.stack_end = copy.start + copy.size;
	unwind(unwinder, &registers, &copy, false, &trace);
	stack_copy_deinit(&copy);
	assert_int_equal(trace.end, TRACE_COMPLETE);
	assert_int_equal(trace.frames.count, 11);
}

static void a_runaway_recursion_is_cut(void **cpu)
{
	(void)cpu;
	recurse(2 * MAX_TRACE_FRAMES);
	expect(TRACE_TOO_DEEP, MAX_TRACE_FRAMES);
}

static void a_return_address_outside_code_is_damage(void **cpu)
{
	(void)cpu;
	return_to(BY_SP + INSIDE);
	return_to(STACK + INSIDE);
	expect(TRACE_DAMAGED, 2);
}

static void a_huge_frame_is_not_left_by_another_register(void **cpu)
{
	(void)cpu;
	registers.pc = HUGE_FRAME + INSIDE;
	recurse(0);
	register_set(&registers, arch->stack_pointer + 1, top);
	expect(TRACE_DAMAGED, 1);
}

static void a_missing_register_is_asked_for(void **cpu)
{
	(void)cpu;
	registers.pc = BY_FRAME_POINTER + INSIDE;
	uint64_t pointer = top += 0x100;
	recurse(1);
	expect(TRACE_NEEDS_REGISTER, 1);
	register_set(&registers, arch->frame_pointer, pointer);
	expect(TRACE_COMPLETE, 3);
}

static void a_frame_below_its_callee_is_damage(void **cpu)
{
	(void)cpu;
	top -= 0x100;
	registers.pc = BY_FRAME_POINTER + INSIDE;
	register_set(&registers, arch->frame_pointer, top);
	recurse(1);
	expect(TRACE_DAMAGED, 1);
}

static void code_without_an_entry_is_not_guessed_at(void **cpu)
{
	(void)cpu;
	register_set(&registers, arch->frame_pointer, STACK);
	return_to(WITHOUT_ENTRY + INSIDE);
	recurse(1);
	expect(TRACE_NO_UNWIND_INFO, 2);
}

static void generated_code_is_left_by_its_frame_pointer(void **cpu)
{
	(void)cpu;
	return_to(GENERATED + INSIDE);
	register_set(&registers, arch->frame_pointer, top);
	put_word(top, top); // a chain that loops ends there
	put_word(top + arch->pointer_size, GENERATED + 2 * INSIDE);
	expect(TRACE_GENERATED_CODE, 3);
	assert_int_equal(vec_last(&trace.frames)->pc, GENERATED + 2 * INSIDE);
}

static void a_signal_frame_leads_to_another_stack(void **cpu)
{
	(void)cpu;
	return_to(TRAMPOLINE);
	uint64_t context = top + arch->signal_returns[0].context;
	top = STACK + 0x100;
	put_word(context + arch->pointer_size * arch->signal_frame_pc, BY_SP);
	put_word(context + arch->pointer_size * arch->signal_frame_slot[arch->stack_pointer], top);
	recurse(1);
	expect(TRACE_COMPLETE, 5);
	assert_true(trace.frames.at[1].signal && trace.frames.at[2].exact);
	assert_int_equal(trace.frames.at[2].pc, BY_SP);
}

#define ON(test, cpu)                                                               \
	{                                                                           \
#test ", " #cpu, test, build_target, destroy_target, (void *)&(cpu) \
	}
#define ON_EVERY_CPU(test) ON(test, arch_x86_64), ON(test, arch_i386), ON(test, arch_aarch64)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_EVERY_CPU(tables_lead_to_the_outermost_frame),
		ON_EVERY_CPU(a_short_copy_says_so),
		ON_EVERY_CPU(what_lies_past_the_end_of_a_copy_is_read_in_place),
		ON_EVERY_CPU(a_runaway_recursion_is_cut),
		ON_EVERY_CPU(a_return_address_outside_code_is_damage),
		ON(a_huge_frame_is_not_left_by_another_register, arch_x86_64),
		ON_EVERY_CPU(a_missing_register_is_asked_for),
		ON_EVERY_CPU(a_frame_below_its_callee_is_damage),
		ON_EVERY_CPU(code_without_an_entry_is_not_guessed_at),
		ON_EVERY_CPU(generated_code_is_left_by_its_frame_pointer),
		ON_EVERY_CPU(a_signal_frame_leads_to_another_stack),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
