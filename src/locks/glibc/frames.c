#include "locks/glibc/frames.h"

#include <linux/futex.h>

#include "base/text.h"
#include "locks/fingerprint.h"

enum { MAX_DEPTH = 24, STATIC_DEPTH = 6, CONTENDED = 2 };

bool glibc_contains(const struct process_state *process, uint64_t address)
{
	const struct module *module = target_module(process->target, address);
	return module && name_matches(module->name, "libc.so.6 libc-2.* libpthread.so.0 "
						    "libpthread-2.* librt.so.1 librt-2.* "
						    "libanl.so.1 libanl-2.* ld-linux* ld-2.*");
}

bool site_waits_in_glibc(const struct site *site)
{
	if (!site->futex.waiting)
		return false;
	if (glibc_contains(site->process, task_address(site->task, site->first)))
		return !frame_is_in(site->task, site->first, "syscall");
	return frame_is_in(site->task, site->first,
			   "lll_lock_wait* futex_abstimed_wait* libc_do_syscall");
}

bool site_waits_like_small_lock(const struct site *site)
{
	const struct futex_call *futex = &site->futex;
	return futex->waiting && futex->op == FUTEX_WAIT && futex->is_private && !futex->timed &&
	       futex->expected == CONTENDED;
}

unsigned site_glibc_depth(const struct site *site)
{
	const struct trace *trace = &site->task->trace;
	bool shared = glibc_contains(site->process, task_address(site->task, site->first));
	unsigned depth = site->first + 1;
	while (depth < trace->frames.count &&
	       depth < site->first + (shared ? MAX_DEPTH : STATIC_DEPTH) &&
	       !trace->frames.at[depth].signal &&
	       (!shared || glibc_contains(site->process, task_address(site->task, depth))))
		depth++;
	return depth;
}

bool site_frame_is(const struct site *site, unsigned frame, const char *patterns)
{
	return frame_is_in(site->task, frame, patterns) ||
	       symbol_matches(task_called_as(site->task, frame), patterns);
}

const char *site_glibc_call(const struct site *site)
{
	if (!glibc_contains(site->process, task_address(site->task, site->first)))
		return NULL;
	unsigned frame = site_glibc_depth(site);
	const char *called = task_called_as(site->task, frame - 1);
	struct elf_symbol symbol;
	while (!called && frame-- > site->first)
		if (symbols_function(site->process->symbols, task_address(site->task, frame),
				     &symbol))
			called = symbol.name;
	return called;
}

bool site_is_nameless(const struct site *site)
{
	struct process_state *process = site->process;
	uint64_t pc = site->task->trace.frames.at[site->first].pc;
	const struct module *module = target_module(process->target, pc);
	struct elf_symbol symbol;
	// Its caller's address is in a register that we lack, or on a stack that a core left out.
	if (site->task->trace.frames.count == 1 && site->task->trace.end != TRACE_COMPLETE &&
	    site_waits_in_glibc(site))
		return true;
	// Also a libc whose file is deleted and cannot be opened.
	return module && !symbols_function(process->symbols, pc, &symbol) &&
	       !symbols_find(process->symbols, module, "pthread_mutex_lock", &symbol) &&
	       (module->main || module->first.deleted) && !process_uses_musl(process);
}
