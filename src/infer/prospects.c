#include "infer/prospects.h"

#include <fcntl.h>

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
	return !is_program_call(code, callee) && callee_is(code, callee, SILENT);
}

// Whether the program has code run when a thread ends.
static uint64_t has_exit_hooks(struct code *code, uint64_t unused)
{
	(void)unused;
	static const char *const hooks[] = {
		"pthread_key_create",
		"tss_create",
		"__cxa_thread_atexit",
		"__cxa_thread_atexit_impl",
		"_ZNSt13__future_base13_State_baseV211_Make_ready6_M_setEv",
		"_ZSt25notify_all_at_thread_exitRSt18condition_variableSt11unique_lockISt5mutexE"};
	vec_each (module, &code->target->modules)
		for (size_t i = 0; !is_system_code(code, module->start) && i < ARRAY_SIZE(hooks);
		     i++)
			if (symbols_is_imported(code->symbols, module, hooks[i]))
				return true;
	return false;
}

bool may_signal(const struct task *task)
{
	static const struct reach_question question = {
		.harmless = SILENT, .depth = 8, .steps = 8000};
	struct code *code = &task->process->code;
	const struct trace *trace = &task->trace;
	size_t first = first_own_frame(task);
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
	return task->sample.tid != task->process->target->pid &&
	       code_answer(code, has_exit_hooks, 0);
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

// From the innermost frames of the program's own, for as long as they may return.
static struct reach next_calls(const struct task *task, const struct reach_question *question)
{
	enum { SEARCHED_FRAMES = 3 };
	struct reach reach = {.returns = true};
	size_t first = first_own_frame(task);
	for (size_t at = first; at < task->trace.frames.count && at < first + SEARCHED_FRAMES &&
				reach.returns && !reach.found;
	     at++)
		reach = reach_from(&task->process->code, task->trace.frames.at[at].pc, question);
	return reach;
}

#define BETWEEN_TRIES \
	"errno_location time clock_gettime* gettimeofday ZNSt6chrono*3nowEv *printf* strlen mem*"

struct retry retried_call(const struct task *task)
{
	static const struct reach_question question = {
		.sought = "flock lockf lockf64 fcntl fcntl64 open open64 creat "
			  "mkdir link symlink access connect pthread_*trylock pthread_rwlock_try* "
			  "sem_trywait",
		.harmless = BETWEEN_TRIES " close socket",
		.depth = 2,
		.steps = 120,
		.first_calls_only = true};
	enum { SETLK64 = 13 };
	if (task->sample.call.id != CALL_SLEEP)
		return (struct retry){0};
	struct reach reach = next_calls(task, &question);
	int argument = reach.second_argument;
	if (symbol_matches(reach.found ?: "", "fcntl*"))
		return argument == F_SETLK || argument == SETLK64 || argument == F_OFD_SETLK
			       ? (struct retry){reach.found, RETRIES_RECORD_LOCK}
			       : (struct retry){0};
	// To open a file now and then is a job, unless that is to make a lock file.
	if (symbol_matches(reach.found ?: "", "open open64") &&
	    !(argument > 0 && argument & O_EXCL))
		return (struct retry){0};
	return (struct retry){reach.found,
			      symbol_matches(reach.found ?: "", "flock")    ? RETRIES_FLOCK
			      : symbol_matches(reach.found ?: "", "lockf*") ? RETRIES_RECORD_LOCK
									    : RETRIES_OTHER};
}

bool is_in_yield_loop(const struct task *task)
{
	static const struct reach_question question = {.sought = "sched_yield",
						       .harmless = BETWEEN_TRIES,
						       .depth = 1,
						       .steps = 30,
						       .first_calls_only = true};
	enum syscall_id call = task->sample.call.id;
	return call == CALL_YIELD ||
	       code_is_in(&task->process->code, task->trace.frames.at->pc, "sched_yield") ||
	       (first_own_frame(task) > 0 && next_calls(task, &question).found);
}
