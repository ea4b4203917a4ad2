// Stops a fork of this process in several states, and unwinds it in each of the three ways: from a
// copy, while it is held, and in place.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <alloca.h>
#include <cmocka.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "target/live.h"
#include "unwind/unwind.h"

#define FRAME __attribute__((noinline, no_sanitize("address")))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

enum { MIB = 1 << 20, COPY_LIMIT = 8 * MIB, MAX_CALLERS = 64 };

// What the child says of itself: the return addresses on its stack, outermost first.
static struct report {
	_Atomic bool ready;
	size_t count;
	uint64_t callers[MAX_CALLERS];
} * report;

#define REPORT_CALLER() (report->callers[report->count++] = (uintptr_t)__builtin_return_address(0))

static FRAME void sleep_here(void)
{
	REPORT_CALLER();
	report->ready = true;
	while (report->ready)
		pause();
}

static FRAME void spin_here(void)
{
	REPORT_CALLER();
	report->ready = true;
	while (report->ready)
		continue;
}

static FRAME void descend(int levels, size_t bytes, void (*then)(void))
{
	REPORT_CALLER();
	volatile char *room = alloca(bytes);
	room[0] = 0;
	if (levels > 1)
		descend(levels - 1, bytes, then);
	else
		then();
	room[0] = 1;
}

static void asleep(void)
{
	descend(16, 64, sleep_here);
}

static void running(void)
{
	descend(16, 64, spin_here);
}

static void on_signal(int number)
{
	descend(3, (size_t)number, sleep_here);
}

static FRAME void take_signal(int flags)
{
	REPORT_CALLER();
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = flags};
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

static void in_handler(void)
{
	take_signal(0);
}

static void *map(size_t size, int protection)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE | protection, MAP_PRIVATE | MAP_ANONYMOUS,
		    -1, 0);
}

static void on_alternate_stack(void)
{
	sigaltstack(&(stack_t){.ss_sp = map(MIB, 0), .ss_size = MIB}, NULL);
	take_signal(SA_ONSTACK);
}

static void use_twelve_mib(void)
{
	descend(12, MIB, sleep_here);
}

static void deeper_than_a_copy(void)
{
	ucontext_t context;
	getcontext(&context);
	context.uc_stack = (stack_t){.ss_sp = map(2 * (size_t)COPY_LIMIT, 0),
				     .ss_size = 2 * (size_t)COPY_LIMIT};
	makecontext(&context, use_twelve_mib, 0);
	setcontext(&context);
}

#ifdef __x86_64__
// It never returns, so only a search of the stack for its caller leads out of it.
void call_without_tables(void (*function)(void));
__asm__(".text\n"
	"call_without_tables: push %rbx; sub $32, %rsp; call *%rdi; ud2\n");

static FRAME void without_tables(void)
{
	REPORT_CALLER();
	call_without_tables(asleep);
	NO_TAIL_CALL();
}

static FRAME void in_generated_code(void)
{
	// push %rbp; mov %rsp, %rbp; call *%rdi; ud2
	static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x0f\x0b";
	REPORT_CALLER();
	((void (*)(void (*)(void)))memcpy(map(MIB, PROT_EXEC), code, sizeof(code)))(asleep);
	NO_TAIL_CALL();
}
#endif

struct child {
	pid_t pid;
	struct target *target;
	struct code code;
	struct unwinder *unwinder;
	struct registers registers;
};

static struct child child;

static int start_and_stop(void **scenario)
{
	report = mmap(NULL, sizeof(*report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	child.pid = fork();
	assert_true(child.pid >= 0);
	if (child.pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		((void (*)(void)) * scenario)();
		_exit(1);
	}
	while (!report->ready) {
		assert_int_equal(waitpid(child.pid, NULL, WNOHANG), 0);
		usleep(1000);
	}
	assert_int_equal(ptrace(PTRACE_SEIZE, child.pid, 0, 0), 0);
	assert_int_equal(ptrace(PTRACE_INTERRUPT, child.pid, 0, 0), 0);
	assert_int_equal(waitpid(child.pid, NULL, 0), child.pid);

	struct live_target *live;
	struct stopped_state state;
	assert_null(live_target_open(child.pid, &live));
	child.target = &live->target;
	assert_true(child.target->arch->read_stopped(child.pid, &state));
	child.registers = state.registers;
	code_init(&child.code, child.target, symbols_create(child.target, NULL));
	child.unwinder = unwinder_create(&child.code);
	return 0;
}

static int end_child(void **scenario)
{
	(void)scenario;
	unwinder_destroy(child.unwinder);
	code_deinit(&child.code);
	symbols_destroy(child.code.symbols);
	target_destroy(child.target);
	kill(child.pid, SIGKILL);
	waitpid(child.pid, NULL, 0);
	return munmap(report, sizeof(*report));
}

static struct trace from_copy(size_t limit)
{
	struct trace trace = {0};
	struct stack_copy copy = {0};
	stack_copy_take(&copy, child.target,
			child.registers.value[child.target->arch->stack_pointer], limit);
	unwind(child.unwinder, &child.registers, &copy, true, &trace);
	stack_copy_deinit(&copy);
	return trace;
}

static void assert_has_reported_callers(const struct trace *trace)
{
	size_t left = report->count;
	assert_true(left > 1);
	vec_each (frame, &trace->frames)
		left -= left && frame->pc == report->callers[left - 1];
	assert_int_equal(left, 0);
	assert_int_equal(trace->end, TRACE_COMPLETE);
}

static void assert_same_frames(const struct trace *expected, const struct trace *trace)
{
	assert_int_equal(trace->end, expected->end);
	assert_int_equal(trace->frames.count, expected->frames.count);
	for (size_t i = 0; i < trace->frames.count; i++) {
		const struct trace_frame *a = &trace->frames.at[i], *b = &expected->frames.at[i];
		assert_int_equal(a->pc, b->pc);
		assert_int_equal(a->sp, b->sp);
		assert_int_equal(a->known, b->known);
		for (int slot = 0; slot < MAX_SAVED_REGISTERS; slot++)
			assert_true(!(a->known >> slot & 1) || a->saved[slot] == b->saved[slot]);
		assert_true(a->exact == b->exact && a->signal == b->signal);
	}
}

static void every_way_agrees(void **scenario)
{
	(void)scenario;
	struct trace trace = {0};
	unwind_held(child.unwinder, child.pid, &child.registers, &trace);
	assert_has_reported_callers(&trace);
	struct trace copied = from_copy(4 * (size_t)COPY_LIMIT);
	assert_same_frames(&copied, &trace);
	unwind(child.unwinder, &child.registers, &(struct stack_copy){0}, true, &trace);
	assert_same_frames(&copied, &trace);
	trace_deinit(&trace);
	trace_deinit(&copied);
}

static void only_a_copy_has_a_limit(void **scenario)
{
	struct trace cut = from_copy(COPY_LIMIT);
	assert_int_equal(cut.end, TRACE_BEYOND_COPY);
	trace_deinit(&cut);
	every_way_agrees(scenario);
}

// Once the thread is let go, ptrace refuses, and nothing else is tried in its place.
static void the_stack_comes_through_ptrace(void **scenario)
{
	(void)scenario;
	struct trace trace = {0};
	assert_int_equal(ptrace(PTRACE_DETACH, child.pid, 0, 0), 0);
	unwind_held(child.unwinder, child.pid, &child.registers, &trace);
	assert_in_range(trace.frames.count, 1, 2); // a link register gives the second
	assert_int_not_equal(trace.end, TRACE_COMPLETE);
	trace_deinit(&trace);
}

#ifdef __x86_64__
static void the_registers_come_through_ptrace(void **scenario)
{
	(void)scenario;
	struct trace trace = {0};
	unwind_held(child.unwinder, child.pid, &(struct registers){0}, &trace);
	assert_has_reported_callers(&trace);
	trace_deinit(&trace);
}
#endif

#define CASE(test, scenario)                                                              \
	{                                                                                 \
#test ", " #scenario, test, start_and_stop, end_child, (void *)(scenario) \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(every_way_agrees, asleep),
		CASE(every_way_agrees, running),
		CASE(every_way_agrees, in_handler),
		CASE(every_way_agrees, on_alternate_stack),
		CASE(only_a_copy_has_a_limit, deeper_than_a_copy),
		CASE(the_stack_comes_through_ptrace, asleep),
#ifdef __x86_64__
		CASE(every_way_agrees, without_tables),
		CASE(every_way_agrees, in_generated_code),
		CASE(the_registers_come_through_ptrace, asleep),
#endif
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
