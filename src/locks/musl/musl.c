#include "locks/musl/musl.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>

#include "locks/families.h"

enum { CHUNK = 1 << 16, MAX_SEARCHED_CODE = 256 << 20, MAX_INSNS_TO_CHECK = 10, MAX_STUBS = 2 };

// From the end, since libc is linked last.
static bool has_fingerprint(struct target *target, const struct module *module)
{
	const struct libc_layout *libc = libc_layout_of(target->arch->elf_machine);
	AUTO_FREE uint8_t *bytes = allocate(CHUNK + libc->musl_code_size, 1);
	int chunks_left = MAX_SEARCHED_CODE / CHUNK;
	vec_each (mapping, &target->mappings) {
		if (!mapping->executable || mapping->start < module->start ||
		    mapping->start >= module->end)
			continue;
		for (uint64_t at = mapping->end; at > mapping->start && chunks_left-- > 0;) {
			at = at - mapping->start > CHUNK ? at - CHUNK : mapping->start;
			size_t size =
				target_read_some(target, at, bytes, CHUNK + libc->musl_code_size);
			if (memmem(bytes, size, libc->musl_code, libc->musl_code_size))
				return true;
		}
	}
	return false;
}

static bool look_for_musl(struct target *target)
{
	if (target_module_named(target, "libc.so.6 libc-2.*"))
		return false;
	const struct module *libc = target_module_named(target, "ld-musl-* libc.musl-* libc.so")
					    ?: target_module(target, target->entry);
	return libc && has_fingerprint(target, libc);
}

bool process_uses_musl(struct process_state *process)
{
	static const char question;
	uint64_t answer;
	if (code_recall(&process->code, &question, 0, &answer))
		return answer;
	return code_remember(&process->code, &question, 0, look_for_musl(process->target));
}

bool musl_frame_contains(const struct task *task, unsigned frame, uint64_t address)
{
	const struct trace_frame *frames = task->trace.frames.at;
	return frame + 1 < task->trace.frames.count && address >= frames[frame].sp &&
	       address < frames[frame + 1].sp;
}

struct frame_values musl_frame_values(const struct task *task, unsigned frame)
{
	struct frame_values values = {.count = 0};
	if (frame >= task->trace.frames.count)
		return values;
	const struct trace_frame *from = &task->trace.frames.at[frame];
	for (int i = 0; i < MAX_SAVED_REGISTERS; i++)
		if (from->known >> i & 1)
			values.at[values.count++] = from->saved[i];
	values.in_registers = values.count;
	size_t words = 0;
	while (values.count + words < MAX_FRAME_VALUES &&
	       musl_frame_contains(task, frame, from->sp + words * sizeof(uint64_t)))
		words++;
	if (task_read(task, from->sp, values.at + values.count, words * sizeof(uint64_t)))
		values.count += words;
	return values;
}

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
	struct target *target = site->process->target;
	const struct trace *trace = &site->task->trace;
	const struct module *libc = target_module(target, trace->frames.at[0].pc);
	if (!libc || libc->main)
		return;
	wait->inner_frames = 1;
	while (wait->inner_frames < trace->frames.count &&
	       target_module(target, trace->frames.at[wait->inner_frames].pc) == libc)
		wait->inner_frames++;
}

bool recognise_in_musl(const struct site *site, struct wait *ret)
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
	*ret = (struct wait){.family = &plain_futex,
			     .timed = site->futex.timed,
			     .inner_frames = site->first + 1};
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
