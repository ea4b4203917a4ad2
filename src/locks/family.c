// What the families share.
#include "locks/family.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

struct site site_of(const struct task *task)
{
	bool may_use_vdso = task->sample.call.id != CALL_NONE && task->trace.frames.count > 1;
	const struct module *module = may_use_vdso ? task_module(task, 0) : NULL;
	return (struct site){.process = task->process,
			     .task = task,
			     .futex = futex_call_of(&task->sample.call),
			     .first = module && name_matches(module->path, "[vdso]")};
}

uint64_t pointer_at(const struct process_state *process, uint64_t address)
{
	uint64_t value;
	return target_read_pointer(process->target, address, &value) ? value : 0;
}

uint32_t number_at(const struct process_state *process, uint64_t address)
{
	uint32_t value;
	return target_read_u32(process->target, address, &value) ? value : 0;
}

bool frame_contains(const struct task *task, size_t frame, uint64_t address)
{
	const struct trace_frame *frames = task->trace.frames.at;
	return frame + 1 < task->trace.frames.count && address >= frames[frame].sp &&
	       address < frames[frame + 1].sp;
}

unsigned classify_frame(const struct task *task, unsigned frame, code_finder *find, unsigned beyond)
{
	if (frame >= task->trace.frames.count || task->trace.frames.at[frame].signal)
		return beyond;
	return (unsigned)code_answer(&task->process->code, find, task_address(task, frame));
}

bool task_opened_path(const struct task *task, char path[MAX_OPENED_PATH])
{
	const struct syscall_state *call = &task->sample.call;
	if (call->id != CALL_OPEN && call->id != CALL_OPEN_AT)
		return false;
	path[target_read_some(task->process->target, call->args[call->id == CALL_OPEN_AT], path,
			      MAX_OPENED_PATH - 1)] = '\0';
	return *path;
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
	if (word)
		snprintf(reading->detail + used, sizeof(reading->detail) - used, "%s%s",
			 used ? ", " : "", word);
}

void reading_owner(struct reading *reading, uint32_t inner_tid)
{
	vec_push(&reading->claims, (struct claim){.inner_tid = (pid_t)inner_tid});
}

void reading_infer(struct reading *reading, const struct task *task, enum lock_mode mode,
		   const char *reason)
{
	vec_push(&reading->claims, (struct claim){.pid = task->process->target->pid,
						  .tid = task->sample.tid,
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
	for (unsigned i = site->first;
	     i < site->first + depth && i < trace->frames.count && !trace->frames.at[i].signal; i++)
		if (frame_is_in(site->task, i, patterns))
			return (int)i;
	return -1;
}

size_t site_stack_words(const struct site *site, uint64_t *words, size_t count)
{
	uint64_t sp = site->task->trace.frames.at[0].sp;
	size_t word = pointer_size(site->process);
	if (!stack_copy_read(&site->task->sample.copy, sp, words, count * word))
		count = target_read_some(site->process->target, sp, words, count * word) / word;
	for (size_t i = count; i-- > 0;)
		words[i] = image_pointer(site->process, (const uint8_t *)words, i * word);
	return count;
}
