#include "capture/workload.h"

#include <limits.h>

#include "base/clock.h"

enum { MOST_TICKS = 100 };
static const double SHORT_CALL_S = 0.0001, TICK_S = 0.01;

// A larger transfer checks for signals after each page, and returns what it has moved so far.
static bool moves_bulk_data(struct live_thread *thread)
{
	char text[256];
	if (proc_read(thread->process->live->task_fd, text, sizeof(text), "%d/io", thread->tid) <=
	    0)
		return false;
	struct transfers *last = thread->transfers;
	struct transfers now[] = {{proc_number(text, "rchar", 0), proc_number(text, "syscr", 0)},
				  {proc_number(text, "wchar", 0), proc_number(text, "syscw", 0)}};
	bool bulk = false;
	for (size_t i = 0; i < ARRAY_SIZE(now); i++) {
		bulk |= now[i].bytes - last[i].bytes > (now[i].calls - last[i].calls) * PIPE_BUF;
		last[i] = now[i];
	}
	return bulk;
}

// A loop round sched_yield is mostly in the kernel too, and only its stack shows it for a waiter.
static bool may_be_yielding(struct code *code)
{
	static const char question;
	uint64_t found = 0;
	if (code_recall(code, &question, 0, &found))
		return found;
	vec_each (module, &code->target->modules)
		found = found || (module->main && !module->dynamic) ||
			symbols_is_imported(code->symbols, module, "sched_yield");
	return code_remember(code, &question, 0, found);
}

// Ticks are a coarse sample, so the verdict rests on up to a second of them. A thread that also
// sleeps often makes short calls, and has shown them to us.
static bool makes_long_calls(struct live_thread *thread)
{
	struct proc_stat stat;
	struct cpu_use *base = &thread->cpu_use;
	if (clock_now() - base->read_at < TICK_S ||
	    !proc_read_stat(thread->process->live->task_fd, thread->tid, &stat))
		return false;
	base->read_at = clock_now();
	long in_kernel = stat.system_ticks - base->system_ticks;
	long in_program = stat.user_ticks - base->user_ticks, ticks = in_kernel + in_program;
	bool mostly = (double)(in_kernel - in_program) > sqrt((double)ticks);
	if (!mostly && ticks < MOST_TICKS)
		return false;
	uint64_t sleeps = thread_count_sleeps(thread) - base->sleeps;
	if (ticks >= MOST_TICKS) {
		base->system_ticks += in_kernel / 2;
		base->user_ticks += in_program / 2;
		base->sleeps += sleeps / 2;
	}
	return mostly && (double)in_kernel * TICK_S > (double)sleeps * SHORT_CALL_S &&
	       !may_be_yielding(thread->process->code);
}

void spare_for_workload(struct live_thread *thread)
{
	if (moves_bulk_data(thread))
		thread_spare(thread, MISSING_BULK_DATA, SPARE_S);
	else if (clock_now() >= thread->spared_until && makes_long_calls(thread))
		thread_spare(thread, MISSING_IN_KERNEL, 10 * TICK_S);
}

// LeakSanitizer traces the program's threads as it exits, and fails if we have one just then.
static bool is_sanitized(struct code *code)
{
	static const char question;
	const struct target *target = code->target;
	uint64_t found;
	if (code_recall(code, &question, 0, &found))
		return found;
	const struct module *program = target_module(target, target->entry);
	struct elf_symbol symbol;
	return code_remember(
		code, &question, 0,
		target_module_named(target, "libasan.* liblsan.* libhwasan.* libclang_rt.*san*") ||
			(program &&
			 symbols_find(code->symbols, program, "__lsan_do_leak_check", &symbol)));
}

// The kernel drops an ignored signal at once, unless the thread that it is addressed to is traced.
// Then it wakes another, whose call fails. kill() addresses the main thread, and a child's SIGCHLD
// the thread that started it.
static bool would_pass_on_signals(const struct live_thread *thread)
{
	struct live_process *process = thread->process;
	if (process->sensitive_counted_at < process->capture->now) {
		process->sensitive_counted_at = process->capture->now;
		process->sensitive_threads = 0;
		vec_each (other, &process->threads)
			process->sensitive_threads += (*other)->sensitive;
	}
	bool endangers = process->sensitive_threads > thread->sensitive;
	char children[16];
	return endangers && (thread->tid == process->live->target.pid ||
			     proc_read(process->live->task_fd, children, sizeof(children),
				       "%d/children", thread->tid) > 0);
}

enum missing_stack process_forbids_stop(struct live_thread *thread)
{
	return is_sanitized(thread->process->code) ? MISSING_SANITIZED
	       : would_pass_on_signals(thread)	   ? MISSING_SIGNALS
						   : STACK_NOT_MISSING;
}
