// Takes every futex wait that musl itself makes, so that no glibc family sees one.
#include <errno.h>
#include <linux/futex.h>

#include "locks/fingerprint.h"
#include "locks/musl/musl.h"

enum { MAX_INSNS_TO_CHECK = 10, MAX_STUBS = 2 };

// musl follows each of its futex waits with a check for ENOSYS, to try again without the private
// flag. A caller of syscall() sees -1 instead.
static bool checks_for_enosys(struct code *code, uint64_t pc)
{
	for (int i = 0; i < MAX_INSNS_TO_CHECK; i++) {
		struct insn insn = code_decode(code, pc);
		bool constant = insn.src.kind == OPERAND_CONSTANT;
		if (insn.op == INSN_COMPARE && constant && (int32_t)insn.src.value == -ENOSYS)
			return true;
		if (insn.op == INSN_JUMP && constant)
			pc = (uint64_t)insn.src.value;
		else if (insn.op == INSN_UNKNOWN || insn.op >= INSN_CALL)
			break;
		else
			pc = insn_next(&insn);
	}
	return false;
}

static bool locate(const struct site *site, struct musl_site *ret)
{
	const struct trace *trace = &site->task->trace;
	for (unsigned i = 0; i <= MAX_STUBS && i < trace->frames.count; i++) {
		*ret = (struct musl_site){site, i > 0, i};
		if (checks_for_enosys(&site->process->code, trace->frames.at[i].pc))
			return true;
	}
	*ret = (struct musl_site){site, false, 0};
	return false;
}

// A shared libc shows where its frames end; in a static program the family's count must do.
static void count_inner_frames(const struct site *site, struct wait *wait)
{
	const struct module *libc = task_module(site->task, 0);
	if (!libc || libc->main)
		return;
	wait->inner_frames = 1;
	while (wait->inner_frames < site->task->trace.frames.count &&
	       task_module(site->task, wait->inner_frames) == libc)
		wait->inner_frames++;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	// Those that check the most come first.
	static bool (*const kinds[])(const struct musl_site *, struct wait *) = {
		musl_join_wait,	 musl_condvar_wait, musl_semaphore_wait,
		musl_mutex_wait, musl_rwlock_wait,  musl_barrier_wait,
		musl_stdio_wait, musl_once_wait,    musl_internal_wait,
	};
	struct musl_site at;
	if (!site->futex.waiting || !process_uses_musl(site->process))
		return false;
	ret->family = &plain_futex;
	if (pointer_size(site->process) < 8)
		return plain_futex.recognise_nameless(site, ret);
	bool own = locate(site, &at);
	if (!own && site->futex.op != FUTEX_LOCK_PI)
		return false;
	const struct wait blank = {
		.family = &plain_futex, .timed = site->futex.timed, .inner_frames = at.frame + 2};
	for (size_t i = 0; i < (own ? ARRAY_SIZE(kinds) : 1); i++) {
		*ret = blank;
		if ((own ? kinds[i] : musl_mutex_wait)(&at, ret)) {
			count_inner_frames(site, ret);
			return true;
		}
	}
	*ret = blank;
	return plain_futex.recognise_nameless(site, ret);
}

const struct lock_family musl_waits = {.before_names = true, .recognise_nameless = recognise};
