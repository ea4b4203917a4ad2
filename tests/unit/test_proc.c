// The parsers of /proc, on text that a process can choose and text that is cut short.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "arch/cpus.h"
#include "os/proc.h"

static const char STAT[] = "77 (a) R 1 (b\n) S 42 77 77 0 -1 4194560 1 2 3 4 5 6 7 8 -51 0 9 0 100 "
			   "200 300 400 1 1 1 0 0 0 0 0 0 0 0 0 17 3 50 1 0 0 0\n";
static const char MAPPING[] =
	"7f0000001000-7f0000003000 r-xp 00002000 103:0a 991    /opt/my app/a.so (deleted)";
static const char CALL[] = "202 0x5000 0x80 0x2 0x0 0x0 0x7 0x7ffc0010 0x401234\n";

static void stat_name_may_imitate_fields(void **state)
{
	(void)state;
	struct proc_stat stat;
	assert_true(proc_parse_stat(STAT, &stat));
	assert_string_equal(stat.name, "a) R 1 (b\n");
	assert_int_equal(stat.state, 'S');
	assert_int_equal(stat.parent, 42);
	assert_int_equal(stat.threads, 9);
	assert_int_equal(stat.cpu, 3);
	assert_int_equal(stat.rt_priority, 50);
	assert_false(stat.kernel_thread);
	assert_true(proc_parse_stat("2 () I 0 0 0 0 -1 2129984 0", &stat));
	assert_string_equal(stat.name, "");
	assert_true(stat.kernel_thread);
	assert_false(proc_parse_stat("2 )( S", &stat));
}

static void fields_match_whole_names_at_line_starts(void **state)
{
	(void)state;
	const char *text = "Name:\tPid: 9\nPPid:\t1\nPidfd:\t2\nPid:\t3\nse.exec_start   :   4.5\n";
	assert_int_equal(proc_number(text, "Pid", -1), 3);
	assert_int_equal(proc_number(text, "Tgid", -1), -1);
	assert_string_equal(proc_field(text, "se.exec_start"), "4.5\n");
	assert_null(proc_field("", "Pid"));
}

static void inner_id_is_the_last_of_several(void **state)
{
	(void)state;
	assert_int_equal(proc_inner_id("NSpid:\t4120\t57\t3\n7"), 3);
	assert_int_equal(proc_inner_id("NSpid:\t4120\n7"), 0);
	assert_int_equal(proc_inner_id("Pid:\t4120\n"), 0);
}

static void syscall_has_three_forms(void **state)
{
	(void)state;
	const struct arch *arch = arch_for_elf(EM_X86_64, true);
	struct syscall_state call;
	struct registers registers;
	assert_true(proc_parse_syscall(CALL, arch, &call, &registers));
	assert_int_equal(call.id, CALL_FUTEX);
	assert_int_equal(call.args[0], 0x5000);
	assert_int_equal(call.args[5], 7);
	assert_int_equal(registers.value[arch->stack_pointer], 0x7ffc0010);
	assert_int_equal(registers.pc, 0x401234);
	assert_false(register_known(&registers, arch->frame_pointer));

	assert_true(proc_parse_syscall("-1 0x7ffc0020 0x401000\n", arch, &call, &registers));
	assert_int_equal(call.id, CALL_NONE);
	assert_int_equal(registers.pc, 0x401000);
	assert_false(proc_parse_syscall("running\n", arch, &call, &registers));
}

static void mapping_keeps_spaces_and_drops_the_deleted_mark(void **state)
{
	(void)state;
	struct mapping mapping;
	AUTO_FREE char *line = copy_string(MAPPING);
	assert_true(proc_parse_mapping(line, &mapping));
	assert_int_equal(mapping.end - mapping.start, 0x2000);
	assert_int_equal(mapping.offset, 0x2000);
	assert_int_equal(mapping.device, makedev(0x103, 10));
	assert_int_equal(mapping.inode, 991);
	assert_string_equal(mapping.path, "/opt/my app/a.so");
	assert_true(mapping.readable && mapping.executable && mapping.deleted);
	assert_false(mapping.writable || mapping.shared);

	assert_true(proc_parse_mapping((char[]){"1000-2000 rw-s 00000000 00:00 0 "}, &mapping));
	assert_string_equal(mapping.path, "");
	assert_true(mapping.writable && mapping.shared);
	assert_false(proc_parse_mapping((char[]){"2000-1000 rw-p 00000000 00:00 0"}, &mapping));
}

// Each prefix has an allocation of its own, so that the sanitizer sees a read beyond it.
static void text_that_ends_early_is_not_overrun(void **state)
{
	(void)state;
	for (int length = 0; length < (int)sizeof(STAT); length++) {
		struct proc_stat stat;
		AUTO_FREE char *text = format_string("%.*s", length, STAT);
		assert_int_equal(proc_parse_stat(text, &stat) && stat.state == 'S',
				 length > strchr(STAT, 'S') - STAT);
		struct mapping mapping;
		AUTO_FREE char *line = format_string("%.*s", length, MAPPING);
		assert_int_equal(proc_parse_mapping(line, &mapping),
				 length > strchr(MAPPING, ':') - MAPPING);
	}
}

static void reading_stops_at_the_limit(void **state)
{
	(void)state;
	assert_null(proc_read_all(AT_FDCWD, 16, "/proc/self/status"));
	assert_int_equal(errno, EFBIG);
	AUTO_FREE char *status = proc_read_all(AT_FDCWD, 1 << 20, "/proc/self/status");
	assert_int_equal(proc_number(status, "Tgid", 0), getpid());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stat_name_may_imitate_fields),
		cmocka_unit_test(fields_match_whole_names_at_line_starts),
		cmocka_unit_test(inner_id_is_the_last_of_several),
		cmocka_unit_test(syscall_has_three_forms),
		cmocka_unit_test(mapping_keeps_spaces_and_drops_the_deleted_mark),
		cmocka_unit_test(text_that_ends_early_is_not_overrun),
		cmocka_unit_test(reading_stops_at_the_limit),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
