// Asks the symbols module about a fork of this process, in which our own addresses hold.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/text.h"
#include "binary/demangle.h"
#include "binary/image.h"
#include "binary/ranges.h"
#include "symbols/runtime.h"
#include "symbols/symbols.h"
#include "target/live.h"

struct byte_lock {
	_Atomic char taken;
};

struct {
	int key;
	char flag;
	struct byte_lock lock;
} buckets[4];

static pid_t twin;
static struct target *target;
static struct symbols *symbols;

static int start_twin(void **state)
{
	(void)state;
	twin = fork();
	assert_true(twin >= 0);
	if (twin == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (;;)
			pause();
	}
	struct live_target *live;
	assert_null(live_target_open(twin, &live));
	target = &live->target;
	symbols = symbols_create(target, NULL);
	return 0;
}

static int end_twin(void **state)
{
	(void)state;
	symbols_destroy(symbols);
	target_destroy(target);
	kill(twin, SIGKILL);
	waitpid(twin, NULL, 0);
	return 0;
}

static void names_are_spelled_as_in_the_source(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{"transfer.constprop.0.isra.0", "transfer"},
		{"transfer.cold", "transfer"},
		{"lock.12", "lock"},
		{"main._omp_fn.0", "main._omp_fn.0"},
		{"_Z4workv._omp_fn.1", "work._omp_fn.1"},
		{"_Z4workv.omp_outlined_debug__.3", "work.omp_outlined"},
		{".gomp_critical_user_io", ".gomp_critical_user_io"},
		{"_ZN4bank8transferEii.part.0", "bank::transfer"},
		{"_ZN12_GLOBAL__N_14nameB5cxx11Ev", "name"},
		{"_ZNSt6thread4joinEv@plt", "std::thread::join@plt"},
		{"_ZN4bank8transfer17h0123456789abcdefE", "bank::transfer"},
		{"_RNvCs1234_4bank8transfer", "bank::transfer"},
		{"__solver_MOD_step", "solver::step"},
		{"_Zbroken", "_Zbroken"},
		{"", ""},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(demangle(cases[i][0]), cases[i][1]);
}

static void a_name_that_doubles_with_each_argument_is_cut(void **state)
{
	(void)state;
	char name[1024] = "_Z1fI1pIiiE", *end = name + strlen(name);
	for (const char *id = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *id; id++)
		end = mempcpy(end, (char[]){'S', '0', '_', 'I', 'S', *id, '_', 'S', *id, '_', 'E'},
			      11);
	memcpy(end, "Evv", 4);
	assert_true(name_matches(demangle(name), "f<p<int,*..."));
}

static void ranges_may_nest(void **state)
{
	(void)state;
	struct ranges ranges = {0};
	ranges_add(&ranges, 0x500000, 0x10, 3);
	ranges_add(&ranges, 0x1100, 0x10, 2);
	ranges_add(&ranges, 0x1000, 0x1000, 1);
	ranges_sort(&ranges);
	assert_int_equal(ranges_find(&ranges, 0x1108)->value, 2);
	assert_int_equal(ranges_find(&ranges, 0x1110)->value, 1);
	assert_int_equal(ranges_find(&ranges, 0x50000f)->value, 3);
	assert_null(ranges_find(&ranges, 0xfff));
	assert_null(ranges_find(&ranges, 0x2000));
	ranges_deinit(&ranges);
}

static void a_truncated_file_reads_as_zeros(void **state)
{
	(void)state;
	const off_t size = 1 << 20;
	AUTO_CLOSE int fd = memfd_create("image", 0);
	assert_int_equal(pwrite(fd, "x", 1, size - 1), 1);
	struct image image;
	assert_true(image_map(fd, &image));
	const volatile char *last = image.bytes + size - 1;
	assert_int_equal(*last, 'x');
	assert_int_equal(ftruncate(fd, 0), 0);
	assert_int_equal(*last, 0);
	image_deinit(&image);
}

static void the_public_alias_is_preferred(void **state)
{
	(void)state;
	const struct module *libc = target_module_named(target, "libc.so*");
	struct elf_symbol alias, found;
	assert_true(symbols_find(symbols, libc, "__pthread_mutex_lock", &alias));
	assert_true(symbols_function(symbols, alias.address + alias.size - 1, &found));
	assert_string_equal(found.name, "pthread_mutex_lock");
	assert_int_equal(found.address, alias.address);
	assert_false(symbols_object(symbols, alias.address, &found));
	assert_false(symbols_find(symbols, NULL, "pthread_mutex_loc", &found));
}

static void the_vdso_has_names(void **state)
{
	(void)state;
	const struct module *vdso = target_module(target, getauxval(AT_SYSINFO_EHDR));
	struct elf_symbol symbol;
	assert_non_null(vdso);
	assert_true(symbols_find(symbols, vdso, "__vdso_clock_gettime", &symbol) ||
		    symbols_find(symbols, vdso, "__kernel_clock_gettime", &symbol));
	const struct frame *frames;
	assert_int_equal(symbols_frames(symbols, symbol.address, false, &frames), 1);
	assert_true(name_matches(frames->function, "*clock_gettime"));
	assert_true(frames->runtime);
}

static void an_import_has_a_slot_and_a_stub(void **state)
{
	(void)state;
	const struct module *self = target_module(target, (uintptr_t)buckets);
	bool has_slot = false, has_stub = false;
	for (uint64_t address = self->start; address < self->end; address += 8) {
		struct elf_symbol stub;
		has_slot |= name_matches(symbols_import(symbols, address), "memfd_create");
		has_stub |= symbols_function(symbols, address, &stub) &&
			    name_matches(stub.name, "memfd_create@plt");
	}
	assert_true(has_slot);
	assert_true(has_stub);
}

static void a_lock_of_unknown_type_is_found_by_its_size(void **state)
{
	(void)state;
	uint64_t lock = (uintptr_t)&buckets[2].lock, flag = (uintptr_t)&buckets[3].flag;
	assert_string_equal(symbols_variable(symbols, lock, 1), "buckets[2].lock");
	assert_string_equal(symbols_variable(symbols, flag, 1), "buckets[3].flag");
	assert_null(symbols_variable(symbols, (uintptr_t)&lock, 1));
}

static void only_lock_implementations_are_runtime(void **state)
{
	(void)state;
	assert_true(is_runtime_frame(&(struct frame){.module = "libc.so.6"}));
	assert_true(is_runtime_frame(&(struct frame){.function = "std::mutex::lock"}));
	assert_false(is_runtime_frame(&(struct frame){.function = "pthread_worker"}));
	assert_false(is_runtime_frame(&(struct frame){.function = "take<std::mutex>"}));
	assert_false(is_runtime_frame(&(struct frame){.module = "libcrypto.so.3"}));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_spelled_as_in_the_source),
		cmocka_unit_test(a_name_that_doubles_with_each_argument_is_cut),
		cmocka_unit_test(ranges_may_nest),
		cmocka_unit_test(a_truncated_file_reads_as_zeros),
		cmocka_unit_test(the_public_alias_is_preferred),
		cmocka_unit_test(the_vdso_has_names),
		cmocka_unit_test(an_import_has_a_slot_and_a_stub),
		cmocka_unit_test(a_lock_of_unknown_type_is_found_by_its_size),
		cmocka_unit_test(only_lock_implementations_are_runtime),
	};
	return cmocka_run_group_tests(tests, start_twin, end_twin);
}
