#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/socket.h>

#include <cmocka.h>

#include "arch/aarch64/encoding.h"
#include "os/proc.h"

static struct syscall_state i386_call(const char *text)
{
	struct syscall_state call;
	struct registers registers;
	assert_true(proc_parse_syscall(text, &arch_i386, &call, &registers));
	return call;
}

static void ipc_stands_for_semtimedop(void **state)
{
	(void)state;
	struct syscall_state call = i386_call("117 0x4 0x7 0x1 0x0 0x5000 0x6000 0xffc0 0xf7f0");
	assert_int_equal(call.id, CALL_SEMTIMEDOP);
	assert_memory_equal(call.args, ((uint64_t[]){7, 0x5000, 1, 0x6000}), 4 * sizeof(uint64_t));
	assert_true(call.narrow_time);
}

static void socketcall_has_its_arguments_in_memory(void **state)
{
	(void)state;
	struct syscall_state call = i386_call("102 0xa 0x5000 0x0 0x0 0x0 0x0 0xffc0 0xf7f0");
	assert_int_equal(call.id, CALL_RECEIVE);
	assert_int_equal(call.args_at, 0x5000);
	assert_false(call_moves_data_in_pieces(&call));
	call.args[3] = MSG_WAITALL;
	assert_true(call_moves_data_in_pieces(&call));
	assert_int_equal(i386_call("102 0x63 0x5000 0x0 0x0 0x0 0x0 0x1 0x1").id, CALL_OTHER);
}

static void futex_time64_has_wide_times_and_narrow_arguments(void **state)
{
	(void)state;
	struct syscall_state call =
		i386_call("422 0xfffffffff7001000 0x80 0x2 0x0 0x0 0x0 0x1 0x1");
	assert_int_equal(call.id, CALL_FUTEX);
	assert_int_equal(call.args[0], 0xf7001000);
	assert_false(call.narrow_time);
}

static struct stopped_state aarch64_stop(const char *around, uint64_t x0, uint64_t x8)
{
	uint64_t dumped[PC + 2] = {[X0] = x0, [X8] = x8, [PC] = 0x1000};
	struct stopped_state stop;
	assert_true(arch_aarch64.read_dumped(dumped, sizeof(dumped), &stop));
	arch_aarch64.recall_call((const uint8_t *)around, &stop);
	return stop;
}

#define NOP "\x1f\x20\x03\xd5"
#define SVC "\x01\x00\x00\xd4"

static void aarch64_call_is_recalled_from_the_code(void **state)
{
	(void)state;
	enum { EPOLL_PWAIT = 22, FUTEX = 98 };
	struct stopped_state restarting = aarch64_stop(NOP SVC, 0x5000, FUTEX);
	assert_int_equal(restarting.call.id, CALL_FUTEX);
	assert_int_equal(restarting.call.args[0], 0x5000);
	assert_int_equal(restarting.registers.pc, 0x1004);
	assert_int_equal(aarch64_stop(SVC NOP, (uint64_t)-EINTR, EPOLL_PWAIT).call.id,
			 CALL_EPOLL_WAIT);
	assert_int_equal(aarch64_stop(SVC NOP, 0, FUTEX).call.id, CALL_NONE);
	assert_int_equal(aarch64_stop(NOP NOP, (uint64_t)-EINTR, EPOLL_PWAIT).call.id, CALL_NONE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(ipc_stands_for_semtimedop),
		cmocka_unit_test(socketcall_has_its_arguments_in_memory),
		cmocka_unit_test(futex_time64_has_wide_times_and_narrow_arguments),
		cmocka_unit_test(aarch64_call_is_recalled_from_the_code),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
