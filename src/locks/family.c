// What the families share.
#include "locks/family.h"

#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/intern.h"
#include "code/functions.h"
#include "locks/musl.h"

enum { LOCK_PI2 = 13 }; // newer than some kernel headers

struct futex_call futex_call_of(const struct syscall_state *call)
{
	int op = (int)call->args[1] & FUTEX_CMD_MASK;
	if (op == LOCK_PI2)
		op = FUTEX_LOCK_PI;
	if (call->id != CALL_FUTEX || (op != FUTEX_WAIT && op != FUTEX_WAIT_BITSET &&
				       op != FUTEX_LOCK_PI && op != FUTEX_WAIT_REQUEUE_PI))
		return (struct futex_call){0};
	return (struct futex_call){.waiting = true,
				   .op = op,
				   .is_private = call->args[1] & FUTEX_PRIVATE_FLAG,
				   .timed = call->args[3] != 0,
				   .address = call->args[0],
				   .expected = (uint32_t)call->args[2]};
}

void reading_note(struct reading *reading, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	vsnprintf(reading->note, sizeof(reading->note), format, args);
	va_end(args);
}

void reading_detail(struct reading *reading, const char *word)
{
	size_t used = strlen(reading->detail);
	snprintf(reading->detail + used, sizeof(reading->detail) - used, "%s%s", used ? ", " : "",
		 word);
}

void reading_owner(struct reading *reading, uint32_t inner_tid)
{
	vec_push(&reading->claims, (struct claim){.inner_tid = (pid_t)inner_tid});
}

void reading_infer(struct reading *reading, const struct task *task, enum lock_mode mode,
		   const char *reason)
{
	vec_push(&reading->claims, (struct claim){.pid = task->subject->target->pid,
						  .tid = task->tid,
						  .mode = mode,
						  .evidence = EVIDENCE_INFERRED,
						  .reason = reason});
}

struct lock_rule *reading_seek(struct reading *reading, uint64_t word, unsigned word_size,
			       uint64_t value, unsigned holders, enum lock_mode mode)
{
	reading->rule = (struct lock_rule){.word = word, .word_size = word_size, .value = value};
	reading->unnamed_holders = holders;
	reading->unnamed_mode = mode;
	reading->more_holders = holders > 0;
	return &reading->rule;
}

int site_find(const struct site *site, const char *patterns, unsigned depth)
{
	const struct trace *trace = &site->task->trace;
	for (unsigned i = 0; i < depth && i < trace->frames.count && !trace->frames.at[i].signal;
	     i++)
		if (code_is_in(&site->subject->code, frame_address(&trace->frames.at[i]), patterns))
			return (int)i;
	return -1;
}

bool site_is_nameless(const struct site *site)
{
	struct subject *subject = site->subject;
	uint64_t pc = site->task->trace.frames.at[0].pc;
	const struct module *module = target_module(subject->target, pc);
	struct elf_symbol symbol;
	// Also a libc whose file is deleted and cannot be opened.
	return module && !symbols_function(subject->symbols, pc, &symbol) &&
	       !symbols_find(subject->symbols, module, "pthread_mutex_lock", &symbol) &&
	       (module->main || module->first.deleted) && !subject_uses_musl(subject);
}

size_t site_stack_words(const struct site *site, uint64_t *words, size_t count)
{
	uint64_t sp = site->task->trace.frames.at[0].sp;
	if (stack_copy_read(&site->task->copy, sp, words, count * sizeof(*words)))
		return count;
	return target_read_some(site->subject->target, sp, words, count * sizeof(*words)) /
	       sizeof(*words);
}

const char *stream_name(const struct task *task, uint32_t fd, bool standard)
{
	static const char *const names[] = {"FILE stdin", "FILE stdout", "FILE stderr"};
	if (fd > INT32_MAX)
		return "FILE without a descriptor";
	if (standard && fd < ARRAY_SIZE(names))
		return names[fd];
	char link[64], path[200], name[240];
	snprintf(link, sizeof(link), "/proc/%d/fd/%u", task->tid, fd);
	ssize_t length = task->subject->census ? readlink(link, path, sizeof(path)) : 0;
	if (length > 0)
		snprintf(name, sizeof(name), "FILE fd %u (%.*s)", fd, (int)length, path);
	else
		snprintf(name, sizeof(name), "FILE fd %u", fd);
	return intern(name);
}
