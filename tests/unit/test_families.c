// The lock families, asked about built-up memory and a saved host. No process is involved.
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "locks/families.h"
#include "locks/glibc/held.h"
#include "locks/musl/musl.h"
#include "runtimes/runtimes.h"
#include "saved_host.h"

enum { PID = 100, CHILD = 101, STRANGER = 200, PIPE = 7000, FILE_INODE = 8000 };
enum { CODE = 0x400000, DATA = CODE + 0x1000, END = DATA + 0x1000, LOCK = DATA + 0x100 };

// An x86-64 process whose program is a page of code and a page of data, with no file.
static struct {
	struct target target;
	struct process_state process;
	struct saved_host saved;
	struct task *task;
	pid_t inner_tid;
	struct reading reading;
	uint8_t memory[END - CODE];
} world;

static size_t read_memory(struct target *target, uint64_t address, void *buffer, size_t size)
{
	(void)target;
	if (address < CODE || address >= END)
		return 0;
	size = MIN(size, END - address);
	memcpy(buffer, world.memory + (address - CODE), size);
	return size;
}

static int open_module(struct target *target, const struct module *module)
{
	(void)target, (void)module;
	errno = ENOENT;
	return -1;
}

static int open_path(struct target *target, const char *path)
{
	(void)path;
	return open_module(target, NULL);
}

static void destroy(struct target *target)
{
	(void)target;
}

static void sleep_in(struct syscall_state call)
{
	struct task *last = process_task(&world.process, PID);
	world.task = process_new_task(&world.process, &(struct sample){.tid = PID,
								       .inner_tid = world.inner_tid,
								       .state = THREAD_PARKED,
								       .thread_count = 1,
								       .blocked = true,
								       .call = call});
	task_destroy(last);
	world.task->stack = stack_create(&(struct frame){.pc = CODE}, 1, NULL);
	vec_push(&world.task->trace.frames,
		 (struct trace_frame){.pc = CODE, .sp = END - 512, .exact = true});
}

static int set_up(void **state)
{
	(void)state;
	static const struct target_ops ops = {.read = read_memory,
					      .open_module = open_module,
					      .open_path = open_path,
					      .destroy = destroy};
	const struct mapping code = {CODE, DATA, .path = "/program", .readable = true,
				     .executable = true};
	const struct mapping data = {DATA, END, .path = "/program", .readable = true,
				     .writable = true};
	memset(&world, 0, sizeof(world));
	world.target = (struct target){
		.ops = &ops, .pid = PID, .arch = &arch_x86_64, .entry = CODE, .generation = 1};
	vec_push(&world.target.mappings, code);
	vec_push(&world.target.mappings, data);
	vec_push(&world.target.modules, (struct module){.name = "program",
							.path = "/program",
							.start = CODE,
							.end = END,
							.first = code,
							.main = true});
	process_init(&world.process, &world.target, NULL);
	saved_host_init(&world.saved);
	saved_host_add_process(&world.saved, PID, 1, "");
	world.process.host = &world.saved.host;
	world.inner_tid = PID;
	sleep_in((struct syscall_state){0});
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	vec_free(&world.reading.claims);
	process_deinit(&world.process);
	saved_host_deinit(&world.saved);
	return 0;
}

static uint8_t *put(uint64_t address, const void *bytes, size_t size)
{
	return memcpy(world.memory + (address - CODE), bytes, size);
}

#define PUT_LOCK(...) put(LOCK, (uint32_t[16]){__VA_ARGS__}, sizeof(uint32_t[16]))

static struct wait wait_in(enum syscall_id call, uint64_t first, uint64_t second, uint64_t third)
{
	sleep_in((struct syscall_state){.id = call, .args = {first, second, third}});
	return recognise_wait(world.task);
}

static const struct reading *inspect(struct wait wait)
{
	uint8_t image[MAX_LOCK_IMAGE];
	assert_non_null(wait.family);
	bool readable = target_read(&world.target, wait.address, image, wait_image_size(&wait));
	vec_free(&world.reading.claims);
	world.reading =
		inspect_wait(&world.process, &wait, wait.address && readable ? image : NULL);
	return &world.reading;
}

static const struct claim *only_claim(const struct reading *reading)
{
	assert_int_equal(reading->claims.count, 1);
	return reading->claims.at;
}

static void glibc_mutexes_name_their_owner_and_type(void **state)
{
	(void)state;
	static const struct {
		uint32_t word, count, kind;
		const char *detail;
		bool must_release;
	} cases[] = {
		{2, 0, 0, "", false},
		{2, 0, MUTEX_ADAPTIVE, "adaptive", false},
		{2, 0, MUTEX_SHARED, "process-shared", false},
		{2, 3, MUTEX_RECURSIVE, "recursive", true},
		{2, 0, MUTEX_ERRORCHECK, "errorcheck", true},
		{2 | 5 << 19, 1, MUTEX_PROTECT, "priority-protected", true},
		{77 | FUTEX_WAITERS, 1, MUTEX_ROBUST | MUTEX_SHARED, "robust", true},
		{77 | FUTEX_WAITERS, 1, MUTEX_INHERIT, "priority-inheritance", true},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		PUT_LOCK(cases[i].word, cases[i].count, 77, 1, cases[i].kind);
		int op = cases[i].kind == MUTEX_INHERIT ? FUTEX_LOCK_PI : FUTEX_WAIT_PRIVATE;
		struct wait wait = wait_in(CALL_FUTEX, LOCK, (uint64_t)op, cases[i].word);
		assert_ptr_equal(wait.kind, &kind_mutex);
		const struct reading *reading = inspect(wait);
		assert_int_equal(reading->state, LOCK_HELD);
		assert_int_equal(only_claim(reading)->inner_tid, 77);
		assert_string_equal(reading->detail, cases[i].detail);
		assert_int_equal(reading->owner_must_release, cases[i].must_release);
	}
}

static void a_glibc_mutex_without_an_owner_accuses_nobody(void **state)
{
	(void)state;
	struct wait wait = {0};
	wait_for_mutex(&world.process, &wait, LOCK);
	assert_int_equal(inspect(wait)->state, LOCK_FREE);
	PUT_LOCK(2);
	assert_true(inspect(wait)->doubtful);
	assert_int_equal(world.reading.claims.count, 0);
	PUT_LOCK(2, 0, 77, 1, UINT32_MAX);
	assert_int_equal(inspect(wait)->state, LOCK_INVALID);
	assert_int_equal(world.reading.claims.count, 0);
	wait.address = END;
	assert_int_equal(inspect(wait)->state, LOCK_INVALID);
}

static void a_glibc_rwlock_names_its_writer_and_counts_readers(void **state)
{
	(void)state;
	const uint8_t *image = PUT_LOCK(3, 0, 3, 1, 0, 0, 77);
	struct wait wait = wait_for_image(&world.process, &kind_rwlock, LOCK, image);
	assert_int_equal(only_claim(inspect(wait))->inner_tid, 77);
	PUT_LOCK(3 << 3);
	assert_int_equal(inspect(wait)->unnamed_holders, 3);
	assert_int_equal(world.reading.unnamed_mode, MODE_SHARED);
	assert_int_equal(world.reading.claims.count, 0);
}

static void musl_mutexes_name_an_owner_unless_plain(void **state)
{
	(void)state;
	enum { ERRORCHECK = 2, ROBUST = 4 };
	struct wait wait = {0};
	musl_wait_for_mutex(&wait, LOCK);
	PUT_LOCK(0, EBUSY | MUSL_WAITERS, 1);
	assert_int_equal(inspect(wait)->unnamed_holders, 1);
	assert_false(world.reading.owner_must_release);
	PUT_LOCK(ERRORCHECK, 77 | MUSL_WAITERS, 1);
	assert_int_equal(only_claim(inspect(wait))->inner_tid, 77);
	assert_true(world.reading.owner_must_release);
	PUT_LOCK(ERRORCHECK, FUTEX_OWNER_DIED);
	assert_true(only_claim(inspect(wait))->gone);
	PUT_LOCK(ROBUST, FUTEX_OWNER_DIED);
	assert_int_equal(inspect(wait)->state, LOCK_FREE);
	PUT_LOCK(0x5555, 1);
	assert_int_equal(inspect(wait)->state, LOCK_INVALID);
}

static void musl_takes_a_wait_that_looks_like_glibcs(void **state)
{
	(void)state;
	static const uint8_t compare_with_enosys[] = {0x48, 0x83, 0xf8, 0xda};
	const struct libc_layout *libc = libc_layout(&world.process);
	put(CODE, compare_with_enosys, sizeof(compare_with_enosys));
	put(CODE + 64, libc->musl_code, libc->musl_code_size);
	PUT_LOCK(2, 0, 77, 1);
	assert_ptr_equal(wait_in(CALL_FUTEX, LOCK, FUTEX_WAIT_PRIVATE, 2).kind, &kind_futex);
	assert_ptr_equal(wait_in(CALL_FUTEX, LOCK, FUTEX_WAIT_PRIVATE, 3).kind, &kind_once);
}

static void a_pipe_is_held_by_whoever_has_the_other_end(void **state)
{
	(void)state;
	saved_host_add_process(&world.saved, CHILD, PID, "");
	saved_host_add_process(&world.saved, STRANGER, 2, "");
	saved_host_add_pipe(&world.saved, PID, 3, PIPE, O_WRONLY);
	saved_host_add_pipe(&world.saved, CHILD, 1, PIPE, O_WRONLY);
	saved_host_add_pipe(&world.saved, STRANGER, 0, PIPE, O_RDONLY);
	struct wait wait = wait_in(CALL_WRITE, 3, 0, 64);
	assert_ptr_equal(wait.kind, &kind_full_pipe);
	assert_int_equal(only_claim(inspect(wait))->pid, STRANGER);
	assert_string_equal(world.reading.name, "pipe:[7000]");
	assert_false(world.reading.unswept || world.reading.more_holders || wait.timed);
}

static void a_hidden_child_may_have_the_pipe(void **state)
{
	(void)state;
	saved_host_add_process(&world.saved, CHILD, PID, "");
	saved_host_put(&world.saved, "", "/proc/%d/fd", CHILD)->error = EACCES;
	saved_host_add_pipe(&world.saved, PID, 3, PIPE, O_WRONLY);
	saved_host_add_pipe(&world.saved, PID, 4, PIPE, O_RDONLY);
	assert_true(inspect(wait_in(CALL_WRITE, 3, 0, 64))->unswept);
}

static void a_frozen_thread_and_a_core_wait_for_no_pipe(void **state)
{
	(void)state;
	saved_host_add_pipe(&world.saved, PID, 3, PIPE, O_RDONLY);
	assert_ptr_equal(wait_in(CALL_READ, 3, 0, 64).kind, &kind_empty_pipe);
	saved_host_put(&world.saved, "do_freezer_trap", "/proc/%d/wchan", PID);
	assert_null(wait_in(CALL_READ, 3, 0, 64).family);
	world.process.host = NULL;
	assert_null(wait_in(CALL_READ, 3, 0, 64).family);
}

static void a_child_wait_names_the_children_that_it_accepts(void **state)
{
	(void)state;
	saved_host_add_process(&world.saved, CHILD, PID, "");
	saved_host_add_process(&world.saved, CHILD + 1, PID, "NSpgid:\t55\n");
	saved_host_add_process(&world.saved, STRANGER, 1, "NSpgid:\t55\n");
	assert_int_equal(only_claim(inspect(wait_in(CALL_WAIT4, CHILD, 0, 0)))->pid, CHILD);
	assert_int_equal(only_claim(inspect(wait_in(CALL_WAITID, P_PGID, 55, 0)))->pid, CHILD + 1);
	assert_int_equal(inspect(wait_in(CALL_WAITID, P_ALL, 0, 0))->claims.count, 2);
	assert_true(world.reading.any_holder && !world.reading.more_holders);
	saved_host_add_process(&world.saved, CHILD, PID, "State:\tZ (zombie)\n");
	assert_true(inspect(wait_in(CALL_WAITID, P_ALL, 0, 0))->more_holders);
}

static void a_child_is_known_by_its_id_in_the_parents_namespace(void **state)
{
	(void)state;
	world.inner_tid = 1;
	saved_host_add_process(&world.saved, PID, 1, "NSpid:\t100\t1\n");
	saved_host_add_process(&world.saved, CHILD, PID, "NSpid:\t101\t7\t2\n");
	saved_host_add_process(&world.saved, CHILD + 1, PID, "NSpid:\t102\t2\n");
	assert_int_equal(only_claim(inspect(wait_in(CALL_WAIT4, 2, 0, 0)))->pid, CHILD + 1);
}

static void a_flock_is_held_by_whoever_inherited_it(void **state)
{
	(void)state;
	saved_host_add_process(&world.saved, STRANGER, 1, "");
	saved_host_add_file(&world.saved, PID, 3, FILE_INODE, "");
	saved_host_add_file(&world.saved, STRANGER, 9, FILE_INODE,
			    "lock:\t1: FLOCK  ADVISORY  WRITE 150 00:02:8000 0 EOF\n");
	assert_int_equal(only_claim(inspect(wait_in(CALL_FLOCK, 3, LOCK_EX, 0)))->pid, STRANGER);
	assert_string_equal(world.reading.note, "taken by pid 150, which has exited");
}

static void a_range_is_held_only_by_locks_that_conflict(void **state)
{
	(void)state;
	static const char *const locks[] = {
		"lock:\t1: OFDLCK ADVISORY  READ -1 00:02:8000 0 19\n", // the waiter's own,
									// inherited
		"lock:\t1: POSIX  ADVISORY  WRITE 201 00:02:8000 20 EOF\n",
		"lock:\t1: FLOCK  ADVISORY  WRITE 202 00:02:8000 0 EOF\n",
		"lock:\t1: POSIX  ADVISORY  READ 203 00:02:8000 19 19\n"};
	saved_host_add_file(&world.saved, PID, 3, FILE_INODE, locks[0])->description = 1;
	for (int i = 0; i < (int)ARRAY_SIZE(locks); i++) {
		saved_host_add_process(&world.saved, STRANGER + i, 1, "");
		saved_host_add_file(&world.saved, STRANGER + i, 3, FILE_INODE, locks[i])
			->description = i + 1;
	}
	put(LOCK, &(struct flock){.l_type = F_WRLCK, .l_start = 10, .l_len = 10},
	    sizeof(struct flock));
	assert_int_equal(only_claim(inspect(wait_in(CALL_FCNTL, 3, F_OFD_SETLKW, LOCK)))->pid,
			 STRANGER + 3);
	assert_string_equal(world.reading.note, "bytes 10 to 19");
}

#define TIMER(signal, notify, clock) \
	"ID: 0\nsignal: " #signal "/0\nnotify: " #notify "/pid.100\nClockID: " #clock "\n"

static void only_a_signal_that_will_come_times_a_wait(void **state)
{
	(void)state;
	static const struct {
		const char *status, *timers;
		bool timed;
	} cases[] = {
		{"SigCgt:\t2\n", "", false},
		{"SigCgt:\t2000\n", "", true},
		{"SigCgt:\t2000\nSigBlk:\t2000\n", "", false},
		{"SigCgt:\t4b817efb\n", "", false}, // bash with a trap on EXIT
		{"", TIMER(9, signal, 1), true},
		{"", TIMER(17, signal, 1), false},
		{"SigIgn:\t200\n", TIMER(10, signal, 1), false},
		{"SigCgt:\t200\n", TIMER(10, none, 1) TIMER(10, signal, -6), false},
		{"SigCgt:\t4000200\n", TIMER(27, signal, 1), false},
		{"SigCgt:\t4000200\n", TIMER(27, signal, 1) TIMER(10, signal, 0), true},
	};
	saved_host_add_pipe(&world.saved, PID, 3, PIPE, O_RDONLY);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		saved_host_add_process(&world.saved, PID, 1, cases[i].status);
		saved_host_put(&world.saved, cases[i].timers, "/proc/%d/timers", PID);
		assert_int_equal(wait_in(CALL_READ, 3, 0, 64).timed, cases[i].timed);
		assert_int_equal(wait_in(CALL_WAIT4, CHILD, 0, 0).timed, cases[i].timed);
	}
}

static void a_shells_read_may_have_a_timeout(void **state)
{
	(void)state;
	saved_host_add_process(&world.saved, PID, 1, "SigCgt:\t4b817efb\n");
	saved_host_add_pipe(&world.saved, PID, 3, PIPE, O_RDONLY);
	assert_true(wait_in(CALL_READ, 3, 0, 1).timed);
}

static void no_signal_ends_a_vfork(void **state)
{
	(void)state;
	saved_host_add_process(&world.saved, PID, 1, "SigCgt:\t2000\n");
	saved_host_add_process(&world.saved, CHILD, PID, "");
	saved_host_put(&world.saved, "kernel_clone", "/proc/%d/wchan", PID);
	struct wait wait = wait_in(CALL_VFORK, 0, 0, 0);
	assert_int_equal(only_claim(inspect(wait))->pid, CHILD);
	assert_false(wait.timed);
}

static void go_is_known_by_its_note_or_its_build_information(void **state)
{
	(void)state;
	static const char note[] = "\4\0\0\0\x53\0\0\0\4\0\0\0Go\0", info[] = "\xff Go buildinf:";
	assert_false(runtime_moves_between_threads(&world.process));
	uint8_t *bytes = put(CODE + 0xf9c, note, sizeof(note));
	world.target.generation++;
	assert_true(runtime_moves_between_threads(&world.process));
	memset(bytes, 0, sizeof(note));
	put(LOCK, info, sizeof(info));
	world.target.generation++;
	assert_true(runtime_moves_between_threads(&world.process));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(glibc_mutexes_name_their_owner_and_type),
		TEST(a_glibc_mutex_without_an_owner_accuses_nobody),
		TEST(a_glibc_rwlock_names_its_writer_and_counts_readers),
		TEST(musl_mutexes_name_an_owner_unless_plain),
		TEST(musl_takes_a_wait_that_looks_like_glibcs),
		TEST(a_pipe_is_held_by_whoever_has_the_other_end),
		TEST(a_hidden_child_may_have_the_pipe),
		TEST(a_frozen_thread_and_a_core_wait_for_no_pipe),
		TEST(a_child_wait_names_the_children_that_it_accepts),
		TEST(a_child_is_known_by_its_id_in_the_parents_namespace),
		TEST(a_flock_is_held_by_whoever_inherited_it),
		TEST(a_range_is_held_only_by_locks_that_conflict),
		TEST(only_a_signal_that_will_come_times_a_wait),
		TEST(a_shells_read_may_have_a_timeout),
		TEST(no_signal_ends_a_vfork),
		TEST(go_is_known_by_its_note_or_its_build_information),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
