#include "infer/prospects.h"

#include "infer/calls.h"
#include "infer/reach.h"

// These call nothing back, and wake nobody but the waiters of a lock that their caller has taken.
static const char SILENT[] =
	"sleep usleep nanosleep* clock_nanosleep* thrd_sleep pause sched_yield sigwait* "
	"sigtimedwait "
	"sigsuspend poll poll_chk ppoll select pselect epoll_* accept accept4 recv* send* read "
	"read_chk readv write writev close eventfd_* fdelt_chk errno_location getpid gettid prctl "
	"time clock_gettime* gettimeofday *time_r strftime rand random rand_r str* mem* malloc "
	"calloc realloc free *printf* puts fputs fputc putc putchar fwrite fflush perror fgets* "
	"getc "
	"getchar getline fread* atoi pthread_self pthread_setname_np pthread_join "
	"pthread_mutex_*lock "
	"pthread_cond_*wait* sem_*wait Znw* Zna* Zdl* Zda* ZNSt6chrono*3nowEv ZNSo* ZSt4endl* "
	"ZSt16__ostream_insert* ZStls* ZNKSt5ctypeIcE13_M_widen_initEv ZNSt7__cxx1112basic_string* "
	"ZNSt6thread4joinEv ZNSt18condition_variable4wait* tls_get_addr";
#define POLLS "epoll_wait epoll_pwait* poll poll_chk ppoll select pselect"

static bool is_own(struct code *code, const struct trace_frame *frame)
{
	return !frame->signal && target_module(code->target, frame_address(frame)) &&
	       !is_system_code(code, frame_address(frame));
}

static size_t first_own_frame(const struct task *task)
{
	size_t at = 0;
	while (at < task->trace.frames.count &&
	       !is_own(&task->process->code, &task->trace.frames.at[at]))
		at++;
	return at;
}

static bool is_in_silent_call(struct code *code, const struct trace_frame *frame)
{
	struct insn call;
	if (frame->exact)
		return true;
	if (!code_call_before(code, frame->pc, &call))
		return false;
	struct callee callee = resolve_callee(code, &call, 0);
	return callee_is(code, callee, SILENT);
}

bool may_signal(const struct task *task)
{
	static const struct reach_question question = {
		.harmless = SILENT, .depth = 8, .steps = 8000};
	struct code *code = &task->process->code;
	const struct trace *trace = &task->trace;
	size_t first = first_own_frame(task);
	// In a static program, libc's frames seem its own. They end in a system call.
	while (first + 1 < trace->frames.count &&
	       code_is_in(code, frame_address(&trace->frames.at[first]), SILENT))
		first++;
	if (trace->end != TRACE_COMPLETE || first == trace->frames.count)
		return true;
	// A sleeper is in no call that signals, though a wrapper may have jumped to the one it is
	// in.
	if (!task->sample.blocked && !is_in_silent_call(code, &trace->frames.at[first]))
		return true;
	for (size_t at = 0; at < trace->frames.count; at++)
		if (trace->frames.at[at].signal)
			return true;
	for (size_t at = first; at < trace->frames.count; at++) {
		if (!is_own(code, &trace->frames.at[at]))
			continue;
		struct reach reach = reach_from(code, trace->frames.at[at].pc, &question);
		if (reach.lost || !reach.returns)
			return reach.lost;
	}
	return false;
}

static uint64_t imports_polls(struct code *code, uint64_t address)
{
	static const char *const names[] = {"epoll_wait", "epoll_pwait", "poll", "ppoll", "select"};
	const struct module *module = target_module(code->target, address);
	for (size_t i = 0; module && i < ARRAY_SIZE(names); i++)
		if (symbols_is_imported(code->symbols, module, names[i]))
			return true;
	return false;
}

static uint64_t is_event_loop(struct code *code, uint64_t pc)
{
	static const struct reach_question question = {.sought = POLLS, .steps = 300};
	return code_is_in(code, pc - 1,
			  "uv_run event_base_loop g_main_context_dispatch ev_run aeProcessEvents "
			  "ZN10QEventLoop4exec*") ||
	       (code_answer(code, imports_polls, target_module(code->target, pc - 1)->start) &&
		reach_from(code, pc, &question).found);
}

uint64_t interrupted_event_loop(const struct task *task)
{
	enum { SEARCHED_FRAMES = 24 };
	struct code *code = &task->process->code;
	const struct trace *trace = &task->trace;
	for (size_t at = first_own_frame(task) + 1;
	     at < trace->frames.count && at < SEARCHED_FRAMES; at++) {
		const struct trace_frame *frame = &trace->frames.at[at];
		if (!frame->exact && is_own(code, frame) &&
		    code_answer(code, is_event_loop, frame->pc))
			return function_around(code, frame_address(frame)).start;
	}
	return 0;
}

bool is_inside_task(const struct task *task)
{
	static const struct reach_question question = {
		.sought = "pthread_cond_*wait ZNSt18condition_variable4wait* sem_wait",
		.depth = 1,
		.steps = 1000};
	struct code *code = &task->process->code;
	bool dispatched = false;
	for (size_t at = first_own_frame(task) + 1; at < task->trace.frames.count; at++) {
		const struct trace_frame *frame = &task->trace.frames.at[at];
		struct insn call;
		if (frame->exact || !is_own(code, frame) ||
		    !code_call_before(code, frame->pc, &call))
			continue;
		dispatched |= call.src.kind != OPERAND_CONSTANT;
		if (dispatched && reach_from(code, frame->pc, &question).found)
			return true;
	}
	return false;
}

bool goes_on_to_lock_file(const struct task *task)
{
	enum { SEARCHED_FRAMES = 3 };
	static const struct reach_question question = {
		.sought = "flock lockf lockf64 fcntl fcntl64", .depth = 2, .steps = 150};
	struct code *code = &task->process->code;
	size_t first = first_own_frame(task);
	for (size_t at = first; at < task->trace.frames.count && at < first + SEARCHED_FRAMES;
	     at++) {
		struct reach reach = reach_from(code, task->trace.frames.at[at].pc, &question);
		if (reach.found || !reach.returns)
			return reach.found;
	}
	return false;
}
