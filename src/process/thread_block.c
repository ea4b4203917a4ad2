// Finds libc's record of a thread, and its thread pointer, with or without a stop.
#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "process/state.h"
#include "target/elf_memory.h"

// Where the record precedes the thread pointer, this is where glibc has its robust list in it.
enum { ROBUST_LIST_OFFSET = 0xe0 };

// On x86 the record starts with pointers to itself. Returns the first from start on, or 0.
static uint64_t find_header(struct target *target, uint64_t start, uint64_t end)
{
	enum { CHUNK = 16384, HEADER_WORDS = 3 };
	size_t word = target->arch->pointer_size;
	uint8_t bytes[CHUNK + HEADER_WORDS * 8];
	for (start -= start % word; start < end; start += CHUNK) {
		size_t count =
			target_read_some(target, start, bytes, MIN(sizeof(bytes), end - start)) /
			word;
		for (size_t i = 0; i + HEADER_WORDS <= count; i++)
			if (elf_word(bytes, word, i) == start + i * word &&
			    elf_word(bytes, word, i + 2) == start + i * word)
				return start + i * word;
		if (!count)
			break;
	}
	return 0;
}

// A core that gcore took from outside a container lists other ids, so there it cannot be checked.
static bool is_record_of(const struct task *task, uint64_t record)
{
	struct target *target = task->process->target;
	uint32_t tid;
	return record && target_read_u32(target, record + target->arch->tid_offsets[0], &tid) &&
	       ((pid_t)tid == task->sample.inner_tid || !task->process->host);
}

static bool holds_a_stack(const struct process_state *process, const struct mapping *mapping)
{
	int sp = process->target->arch->stack_pointer;
	vec_each (task, &process->tasks)
		if ((*task)->sample.registers.value[sp] - mapping->start <
		    mapping->end - mapping->start)
			return true;
	return false;
}

// The loader puts the first thread's record in a small mapping, or in a static program on the heap.
static uint64_t search_for_first_record(const struct task *task)
{
	enum { SMALL = 256 << 10, MAX_SEARCHED = 64 };
	struct target *target = task->process->target;
	int left = MAX_SEARCHED;
	vec_each (mapping, &target->mappings) {
		bool small = !*mapping->path && mapping->end - mapping->start <= SMALL;
		if (!mapping->writable || !(small || strcmp(mapping->path, "[heap]") == 0) ||
		    holds_a_stack(task->process, mapping))
			continue;
		uint64_t record = find_header(target, mapping->start,
					      MIN(mapping->end, mapping->start + SMALL));
		if (is_record_of(task, record))
			return record;
		if (!--left)
			break;
	}
	return 0;
}

// Any other thread has its record at the top of its stack.
static uint64_t search_for_record(const struct task *task)
{
	enum { DEEPEST_STACK = 8 << 20 };
	static const char question;
	struct code *code = &task->process->code;
	uint64_t sp = task->sample.registers.value[code->arch->stack_pointer], record;
	const struct mapping *stack = target_mapping(code->target, sp);
	if (!stack)
		return 0;
	uint64_t key = hash_mix(hash_mix(0, (uint64_t)task->sample.tid), stack->end);
	if (code_recall(code, &question, key, &record) && (!record || is_record_of(task, record)))
		return record;
	record = strcmp(stack->path, "[stack]") == 0
			 ? search_for_first_record(task)
			 : find_header(code->target, sp, MIN(stack->end, sp + DEEPEST_STACK));
	return code_remember(code, &question, key, is_record_of(task, record) ? record : 0);
}

// glibc tells debuggers this. Returns 0 when it does not.
static uint32_t record_size(struct process_state *process)
{
	static const char question;
	uint64_t known;
	if (code_recall(&process->code, &question, 0, &known))
		return (uint32_t)known;
	const struct module *libc =
		target_module_named(process->target, "libc.so*")
			?: target_module(process->target, process->target->entry);
	struct elf_symbol symbol;
	uint32_t size = 0;
	if (libc && symbols_find(process->symbols, libc, "_thread_db_sizeof_pthread", &symbol))
		target_read_u32(process->target, symbol.address, &size);
	return (uint32_t)code_remember(&process->code, &question, 0, size);
}

// glibc's record shows by the offset in its robust list; musl's starts with a pointer to itself.
static uint64_t record_before(struct target *target, uint64_t pointer)
{
	enum { WORDS = 288, MUSL_WORDS = 32, LOCK_FROM_LINK = -32 };
	enum { OFFSET_WORD = ROBUST_LIST_OFFSET / 8 + 1 };
	uint64_t words[WORDS];
	size_t count = WORDS;
	while (count && !target_read(target, pointer - 8 * count, words, 8 * count))
		count -= 8;
	uint64_t start = pointer - 8 * count;
	for (size_t i = count; i-- > 0;)
		if (i >= OFFSET_WORD && words[i] == (uint64_t)LOCK_FROM_LINK &&
		    target_mapping(target, words[i - 1]))
			return start + 8 * (i - OFFSET_WORD);
	for (size_t i = count - MIN(count, MUSL_WORDS); i < count; i++)
		if (words[i] == start + 8 * i)
			return words[i];
	return 0;
}

uint64_t task_pthread(const struct task *task)
{
	enum { HEADER_REACH = 1024 };
	struct target *target = task->process->target;
	uint64_t pointer = task->sample.registers.thread_pointer;
	if (pointer && !target->arch->thread_record_precedes)
		return pointer;
	if (pointer) {
		uint32_t size = record_size(task->process);
		return size ? pointer - size : record_before(target, pointer);
	}
	if (target->arch->pointer_size < sizeof(void *))
		return search_for_record(task);
	// glibc registers a list for each thread.
	const struct host *host = task->process->host;
	uint64_t head = host ? host_robust_list(host, task->sample.tid) : 0;
	if (!head)
		return 0;
	if (!target->arch->thread_record_precedes)
		return find_header(target, head - HEADER_REACH, head);
	return is_record_of(task, head - ROBUST_LIST_OFFSET) ? head - ROBUST_LIST_OFFSET : 0;
}

uint64_t task_thread_pointer(const struct task *task)
{
	if (task->sample.registers.thread_pointer)
		return task->sample.registers.thread_pointer;
	uint64_t record = task_pthread(task);
	if (!record || !task->process->target->arch->thread_record_precedes)
		return record;
	uint32_t size = record_size(task->process);
	return size ? record + size : 0;
}
