// The decoders for aarch64 and 32-bit x86, against what an assembler makes of each line.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>
#include <gelf.h>

#include "base/text.h"
#include "code/exclusive.h"
#include "infer/machine.h"

enum { BASE = 0x10000, SPACING = 128, STACK = 0x7000 };

struct program {
	const struct arch *arch;
	uint8_t bytes[1 << 14];
	size_t size;
};

static void take_text(char *image, size_t size, struct program *ret)
{
	elf_version(EV_CURRENT);
	Elf *elf = elf_memory(image, size);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR) {
			assert_in_range(header.sh_size, 1, sizeof(ret->bytes));
			ret->size = header.sh_size;
			memcpy(ret->bytes, image + header.sh_offset, ret->size);
		}
	}
	elf_end(elf);
	assert_int_not_equal(ret->size, 0);
}

// Each row starts with its source, which lands SPACING bytes after the last and ends in a trap.
static void assemble(const struct arch *arch, const void *rows, size_t count, size_t stride,
		     struct program *ret)
{
	static char image[1 << 16];
	bool is_x86 = arch == &arch_i386;
	FILE *source = tmpfile();
	for (size_t i = 0; i < count; i++)
		fprintf(source, ".org %zu\n%s\n%s\n", i * SPACING,
			*(const char *const *)((const char *)rows + i * stride),
			is_x86 ? "ud2" : "brk #0");
	fflush(source);
	AUTO_FREE char *command =
		format_string("clang %s -c -x assembler /dev/fd/%d -o -",
			      is_x86 ? "--target=i386-linux-gnu"
				     : "--target=aarch64-linux-gnu -march=armv8.5-a+sve",
			      fileno(source));
	FILE *object = popen(command, "r"); // NOLINT(cert-env33-c): the command is our own
	size_t size = fread(image, 1, sizeof(image), object);
	assert_int_equal(pclose(object), 0);
	fclose(source);
	*ret = (struct program){.arch = arch};
	take_text(image, size, ret);
}

static struct insn decode_alone(void *context, uint64_t address)
{
	const struct program *program = context;
	size_t offset = address - BASE;
	assert_true(offset < program->size);
	return program->arch->decode(program->bytes + offset, program->size - offset, address);
}

static struct insn decode_at(struct program *program, uint64_t address)
{
	struct insn insn = decode_alone(program, address);
	if (insn.exclusive == EXCLUSIVE_LOAD)
		fuse_exclusive(&insn, decode_alone, program);
	return insn;
}

// What a piece of code leaves in the register for results. It starts with a stack, and with
// nothing else known.
struct computation {
	const char *source;
	uint64_t result;
};

static const uint64_t NOT_KNOWN = 0xdeadbeef0badf00d;

static uint64_t run(struct program *program, uint64_t start)
{
	static struct world world;
	struct machine machine = {.world = &world, .pc = start};
	world = (struct world){.arch = program->arch};
	machine.registers[program->arch->stack_pointer] = value_of(STACK);
	for (int steps = 0; steps < 100; steps++) {
		struct insn insn = decode_at(program, machine.pc);
		struct value result = machine.registers[program->arch->return_value];
		if (insn.op == INSN_TRAP)
			return result.known == 8 ? result.bits : NOT_KNOWN;
		assert_int_not_equal(insn.op, INSN_UNKNOWN);
		if (insn.op != INSN_BRANCH) {
			machine_execute(&machine, &insn);
			continue;
		}
		struct value taken = machine_branches(&machine, &insn);
		if (!taken.known)
			return NOT_KNOWN;
		machine.pc = taken.bits ? (uint64_t)insn.src.value : insn_next(&insn);
	}
	fail_msg("it does not end");
	return 0;
}

static void check_computations(const struct arch *arch, const struct computation *rows,
			       size_t count)
{
	static struct program program;
	assemble(arch, rows, count, sizeof(*rows), &program);
	for (size_t i = 0; i < count; i++) {
		uint64_t result = run(&program, BASE + i * SPACING);
		if (result != rows[i].result)
			fail_msg("%s: %#lx, not %#lx", rows[i].source, result, rows[i].result);
	}
}

// x1 = 0x80f0, x2 = -3, x3 = 5
#define GIVEN "mov x1, #0x80f0; mov x2, #-3; mov x3, #5; "
// The word at sp is 0x0c.
#define HELD GIVEN "mov x4, #12; str x4, [sp]; "

static void aarch64_computes(void **state)
{
	(void)state;
	const struct computation rows[] = {
		{".inst 0xb0000000", BASE + 0x1000}, // adrp x0, the next page
		{"adr x0, .+8", BASE + SPACING + 8},
		{"mov x0, #1; movk x0, #0xabcd, lsl #32", 0xabcd00000001},
		{"mov w0, #-2", 0xfffffffe},
		{"mov x0, #0x5555555555555555", 0x5555555555555555},
		{"mov w0, #0xc003c003", 0xc003c003},
		{"sub x0, sp, #1, lsl #12", STACK - 0x1000},
		{GIVEN "add x0, x1, x3, lsl #4", 0x8140},
		{GIVEN "add x0, x3, w1, sxtb #2", (uint64_t)(5 - 64)},
		{GIVEN "add x0, x3, w2, uxtw", 0x100000002},
		{GIVEN "sub w0, w3, w2, asr #1", 7},
		{GIVEN "eor x0, x1, x2, lsr #60", 0x80ff},
		{GIVEN "bic x0, x1, x3, lsl #4", 0x80a0},
		{GIVEN "mvn w0, w3", 0xfffffffa},
		{GIVEN "neg x0, x3", (uint64_t)-5},
		{GIVEN "lsl w0, w2, #4", 0xffffffd0},
		{GIVEN "asr x0, x2, #1", (uint64_t)-2},
		{GIVEN "lsr x0, x1, x3", 0x407},
		{GIVEN "sxth x0, w1", 0xffffffffffff80f0},
		{GIVEN "sxtb w0, w1", 0xfffffff0},
		{GIVEN "ubfx x0, x1, #4, #3", 7},
		{GIVEN "sbfiz x0, x2, #3, #32", (uint64_t)-24},
		{GIVEN "mov x0, x1; bfi x0, x3, #4, #4", 0x8050},
		{GIVEN "mov x0, x3; bfxil x0, x1, #15, #2", 5},
		{GIVEN "madd x0, x3, x3, x1", 0x8109},
		{GIVEN "msub w0, w3, w3, w1", 0x80d7},
		{GIVEN "smaddl x0, w2, w3, x1", 0x80e1},
		{GIVEN "umull x0, w2, w3", 0x4fffffff1},
		{GIVEN "cmp x2, x3; csel x0, x1, x3, lt", 0x80f0},
		{GIVEN "cmp x2, x3; csinc x0, x1, x3, lo", 6},
		{GIVEN "cmp x3, #5; cneg x0, x3, eq", (uint64_t)-5},
		{GIVEN "cmp x3, #5; csetm w0, hs", 0xffffffff},
		{GIVEN "cmn w2, #3; cset w0, eq", 1},
		{GIVEN "adds x4, x2, x3; cset w0, cs", 1},
		{GIVEN "tst x1, #1; cset w0, cs", 0},
		{GIVEN "cmp x3, #5; ccmp x1, x3, #4, eq; cset w0, hi", 1},
		{GIVEN "cmp x3, #6; ccmp x1, x3, #6, eq; cset w0, ls", 1},
		{GIVEN "cmp x9, #6; ccmp x1, x3, #4, eq; cset w0, eq", NOT_KNOWN},
		{GIVEN "mov x0, #1; tbnz x2, #63, 1f; mov x0, #2; 1:", 1},
		{GIVEN "mov x0, #1; tbz w3, #2, 1f; mov x0, #2; 1:", 2},
		{GIVEN "cmp x3, #5; cbz x3, 1f; cset w0, eq; 1:", 1},
		{GIVEN "mov x0, #1; fmov x0, d0", NOT_KNOWN},
		{GIVEN "mov x0, #1; fmov d0, x0; fadd d0, d0, d0", 1},
		{GIVEN "cmp x3, #5; fcmp d0, d1; cset w0, eq", NOT_KNOWN},
		{GIVEN "paciasp; stp x1, x3, [sp, #-32]!; ldp x4, x0, [sp], #32; add x0, x0, x4",
		 0x80f5},
		{GIVEN "str x1, [sp, #-16]!; ldr x4, [sp], #8; mov x0, sp", STACK - 8},
		{GIVEN "stp w3, w2, [sp]; ldpsw x4, x0, [sp]", (uint64_t)-3},
		{GIVEN "stur x1, [sp, #-24]; ldr x0, [sp, w2, sxtw #3]", 0x80f0},
		{GIVEN "stlrh w1, [sp]; ldrsb x0, [sp, #1]", (uint64_t)-128},
		{HELD "str q0, [sp]; ldr x0, [sp, #8]", NOT_KNOWN},
		{HELD "swpal x3, x0, [sp]; ldar x4, [sp]; add x0, x0, x4, lsl #8", 0x50c},
		{HELD "ldaddl w2, w0, [sp]; ldr w4, [sp]; add x0, x0, x4, lsl #8", 0x90c},
		{HELD "ldclrb w3, w0, [sp]; ldrb w4, [sp]; add x0, x0, x4, lsl #8", 0x80c},
		{HELD "stset x3, [sp]; ldr x0, [sp]", 0x0d},
		{HELD "casa x4, x3, [sp]; ldr x0, [sp]", 5},
		{HELD "mov x0, #1; casa x0, x3, [sp]; ldr x4, [sp]; add x0, x0, x4", 24},
		{HELD
		 "1: ldxr x0, [sp]; add x0, x0, #1; stxr w5, x0, [sp]; cbnz w5, 1b; ldr x0, [sp]",
		 13},
		{HELD
		 "1: ldxr x0, [sp]; lsl x0, x0, #1; stxr w5, x0, [sp]; cbnz w5, 1b; ldr x0, [sp]",
		 24},
		// A thread that was stopped after the load has lost its reservation.
		{HELD "stxr w0, x3, [sp]; ldr x4, [sp]; add x0, x0, x4", 13},
	};
	check_computations(&arch_aarch64, rows, ARRAY_SIZE(rows));
}

static void i386_computes(void **state)
{
	(void)state;
	const struct computation rows[] = {
		{"call 1f; 1: pop %eax", BASE + 5},
		{"push $7; push $8; mov 4(%esp), %eax", 7},
		{"push $7; push $8; pop %ecx; mov %esp, %eax", STACK - 4},
		{"mov $0xf0000000, %ebx; lea 0x20000000(%ebx), %eax", 0x10000000},
		{"movl $9, 0xf0000000; mov $0x10000000, %esi; mov -0x20000000(%esi), %eax", 9},
		{"movl $0, (%esp); xor %eax, %eax; mov $3, %edx; lock cmpxchg %edx, (%esp); pop "
		 "%eax",
		 3},
	};
	check_computations(&arch_i386, rows, ARRAY_SIZE(rows));
}

// What the first instruction is.
struct meaning {
	const char *source;
	enum insn_op op;
	unsigned atomic_size;
};

static void check_meanings(const struct arch *arch, const struct meaning *rows, size_t count)
{
	static struct program program;
	assemble(arch, rows, count, sizeof(*rows), &program);
	for (size_t i = 0; i < count; i++) {
		struct insn insn = decode_at(&program, BASE + i * SPACING);
		unsigned size = insn.atomic ? insn.dst.size : 0;
		if (insn.op != rows[i].op || size != rows[i].atomic_size)
			fail_msg("%s: op %d, atomic size %u", rows[i].source, insn.op, size);
		assert_int_equal(insn.length == 0, insn.op == INSN_UNKNOWN);
	}
}

static void aarch64_means(void **state)
{
	(void)state;
	const struct meaning rows[] = {
		{"yield", INSN_PAUSE, 0},
		{"isb", INSN_PAUSE, 0},
		{"wfe", INSN_PAUSE, 0},
		{"bti c", INSN_NOP, 0},
		{"dmb ish", INSN_NOP, 0},
		{"prfm pstl1strm, [x0]", INSN_NOP, 0},
		{"udf #0", INSN_TRAP, 0},
		{"svc #0", INSN_SYSCALL, 0},
		{"bl .", INSN_CALL, 0},
		{"blraaz x3", INSN_CALL, 0},
		{"br x17", INSN_JUMP, 0},
		{"retaa", INSN_RETURN, 0},
		{"mrs x0, tpidr_el0", INSN_ADDRESS, 0},
		{"cntb x0", INSN_UNKNOWN, 0},
		{"dc zva, x0", INSN_UNKNOWN, 0},
		{"stlr wzr, [x0]", INSN_MOVE, 0},
		{"casalh w0, w1, [x2]", INSN_COMPARE_EXCHANGE, 2},
		{"staddl w0, [x1]", INSN_ADD, 4},
		{"ldumax x0, x0, [x1]", INSN_OTHER, 8},
		{"caspal x0, x1, x2, x3, [x4]", INSN_OTHER, 16},
		{"ldaxrb w0, [x1]; stxrb w2, w3, [x1]", INSN_EXCHANGE, 1},
		{"ldxr w0, [x1]; sub w0, w0, #1; stlxr w2, w0, [x1]", INSN_SUBTRACT, 4},
		{"ldxr x0, [x1]; bic x4, x0, x5; stlxr w2, x4, [x1]", INSN_AND, 8},
		{"ldxr x0, [x1]; orr x4, x0, #1; and x0, x0, #1; stxr w2, x4, [x1]", INSN_OR, 8},
		{"ldaxr w0, [x1]; cbnz w0, .; mov w3, #1; stxr w0, w3, [x1]", INSN_COMPARE_EXCHANGE,
		 4},
		{"ldaxrb w0, [x1]; cmp w0, w5, uxtb; b.ne .; stxrb w2, w3, [x1]",
		 INSN_COMPARE_EXCHANGE, 1},
		{"ldaxr x0, [x1]; cmp x0, x5; b.eq 1f; clrex; ret; 1: stlxr w2, x3, [x1]",
		 INSN_COMPARE_EXCHANGE, 8},
		// These are left as a load, and a store that does the writing.
		{"ldaxr w0, [x1]; cmp w0, w5; b.hi .; stxr w2, w3, [x1]", INSN_MOVE, 0},
		{"ldaxr w0, [x1]; stxr w2, w3, [x4]", INSN_MOVE, 0},
		{"ldaxr w0, [x1]; ret", INSN_MOVE, 0},
	};
	check_meanings(&arch_aarch64, rows, ARRAY_SIZE(rows));
}

static void i386_means(void **state)
{
	(void)state;
	const struct meaning rows[] = {
		{"call *%gs:0x10", INSN_SYSCALL, 0},
		{"call *%gs:0x14", INSN_CALL, 0},
		{"int $0x80", INSN_SYSCALL, 0},
		{"endbr32", INSN_NOP, 0},
		{"lea 0(%esi,%eiz,1), %esi", INSN_NOP, 0},
		{"ret $4", INSN_RETURN, 0},
		{"lock decl (%eax)", INSN_SUBTRACT, 4},
		{"lock cmpxchg8b (%esi)", INSN_OTHER, 8},
	};
	check_meanings(&arch_i386, rows, ARRAY_SIZE(rows));
}

// Whatever the bytes, an operand names only registers and bits that exist.
static void aarch64_survives_any_word(void **state)
{
	(void)state;
	for (uint64_t count = 0; count < 1 << 20; count++) {
		uint32_t word = (uint32_t)(count * 2654435761U);
		struct insn insn = arch_aarch64.decode((const uint8_t *)&word, sizeof(word), BASE);
		const struct operand operands[] = {insn.dst, insn.left, insn.src, insn.extra};
		for (const struct operand *at = operands; at < operands + ARRAY_SIZE(operands);
		     at++) {
			assert_true(at->reg < MAX_REGISTERS && at->index < MAX_REGISTERS);
			if (at->kind == OPERAND_FIELD)
				assert_true(at->width && at->low + at->width <= 64 &&
					    at->shift < 64);
		}
		if (insn.advance)
			assert_true(insn.src.kind == OPERAND_MEMORY ||
				    insn.dst.kind == OPERAND_MEMORY);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(aarch64_computes),
		cmocka_unit_test(aarch64_means),
		cmocka_unit_test(aarch64_survives_any_word),
		cmocka_unit_test(i386_computes),
		cmocka_unit_test(i386_means),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
