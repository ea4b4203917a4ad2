// Cores at the limits of the format, which are too large to take from a real process.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "target/core_file.h"

enum { TID = 77, PAGE = 4096 };

struct thread_note {
	Elf64_Nhdr head;
	char owner[8];
	int32_t status[84];
};

struct beginning {
	Elf64_Ehdr header;
	struct thread_note note;
	Elf64_Phdr notes;
};

static struct core_file core;

// Has its counts in the first section, as a core with over 65,534 mappings does. The rest is a
// hole.
static struct error *open_core(uint32_t segments, uint32_t loads, uint64_t sections)
{
	const off_t table = offsetof(struct beginning, notes);
	const off_t first_section = table + (off_t)(segments * sizeof(Elf64_Phdr));
	const struct beginning beginning = {
		{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT},
		 .e_type = ET_CORE,
		 .e_machine = EM_X86_64,
		 .e_phoff = (uint64_t)table,
		 .e_shoff = (uint64_t)first_section,
		 .e_phentsize = sizeof(Elf64_Phdr),
		 .e_phnum = PN_XNUM,
		 .e_shnum = sections == 1,
		 .e_shstrndx = sections == 1 ? SHN_UNDEF : SHN_XINDEX},
		{{sizeof("CORE"), sizeof(beginning.note.status), NT_PRSTATUS}, "CORE", {[8] = TID}},
		{PT_NOTE, .p_offset = offsetof(struct beginning, note),
		 .p_filesz = sizeof(beginning.note)}};
	AUTO_CLOSE int fd = memfd_create("core", 0);
	assert_int_equal(write(fd, &beginning, sizeof(beginning)), sizeof(beginning));
	for (uint64_t i = 1; i <= loads; i++) {
		Elf64_Phdr load = {PT_LOAD, PF_R, .p_vaddr = i * PAGE, .p_memsz = PAGE};
		assert_int_equal(write(fd, &load, sizeof(load)), sizeof(load));
	}
	Elf64_Shdr counts = {.sh_size = sections, .sh_info = segments};
	assert_int_equal(pwrite(fd, &counts, sizeof(counts), first_section), sizeof(counts));
	assert_int_equal(ftruncate(fd, first_section + (off_t)(sections * sizeof(counts))), 0);
	static char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return core_file_open(path, &core);
}

static int close_core(void **state)
{
	(void)state;
	core_file_deinit(&core);
	return 0;
}

static void more_mappings_than_the_header_can_count(void **state)
{
	(void)state;
	assert_null(open_core(70001, 70000, 1));
	assert_int_equal(core.segments.count, 70000);
	assert_int_equal(core.threads.at->tid, TID);
	assert_true(core.lists_every_mapping && core.lists_every_thread);
}

static void a_billion_sections_cost_nothing(void **state)
{
	(void)state;
	assert_null(open_core(3, 2, 1000000000));
	assert_int_equal(core.segments.count, 2);
	assert_false(core.lists_every_mapping);
}

static void too_many_mappings_are_refused(void **state)
{
	(void)state;
	struct error *error = open_core(2000000, 0, 1);
	assert_non_null(error);
	assert_non_null(strstr(error->message, "lists 2000000 mappings"));
	error_destroy(error);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(more_mappings_than_the_header_can_count, close_core),
		cmocka_unit_test_teardown(a_billion_sections_cost_nothing, close_core),
		cmocka_unit_test_teardown(too_many_mappings_are_refused, close_core),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
