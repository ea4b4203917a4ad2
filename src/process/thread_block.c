#include "process/thread_block.h"

#include "arch/libc.h"
#include "base/hash.h"
#include "process/words.h"
#include "target/elf_memory.h"

// Where the record precedes the thread pointer, this is where glibc has its robust list in it.
enum { ROBUST_LIST_OFFSET = 0xe0 };

// On x86 the record starts with pointers to itself. Elsewhere glibc's shows by the offset in its
// robust list, after the list's two links. They lead to its head, or to mutexes that it holds.
static bool is_header(struct target *target, const struct libc_layout *libc,
		      const struct word_walk *at)
{
	size_t word = target->arch->pointer_size, mark = libc->thread.robust_offset / word;
	if (!mark)
		return at->value == at->address && elf_word(at->bytes, word, 2) == at->address;
	uint64_t next = elf_word(at->bytes, word, mark - 1),
		 last = elf_word(at->bytes, word, mark - 2);
	uint32_t id = (uint32_t)elf_word(at->bytes + libc->thread.usual_id, sizeof(id), 0);
	return elf_word(at->bytes, word, mark) == -(uint64_t)(libc->mutex.list + word) &&
	       id + 1 <= LARGEST_TID + 1 &&
	       (next == at->address + (mark - 1) * word ||
		(target_mapping(target, next) && target_mapping(target, last)));
}

static size_t header_size(const struct arch *arch)
{
	return arch->pointer_size +
	       (libc_layout_of(arch->elf_machine)->thread.robust_offset ?: 2 * arch->pointer_size);
}

uint64_t thread_block_find(struct target *target, uint64_t start, uint64_t end)
{
	const struct libc_layout *libc = libc_layout_of(target->arch->elf_machine);
	size_t header = header_size(target->arch);
	each_word (word, target, start - start % target->arch->pointer_size, end, header)
		if (is_header(target, libc, &word))
			return word.address;
	return 0;
}

bool is_thread_block(struct target *target, uint64_t address)
{
	return address &&
	       thread_block_find(target, address, address + header_size(target->arch)) == address;
}

// start; or if that is unmapped, where the mapping of a later address starts.
static uint64_t mapped_before(const struct target *target, uint64_t start, uint64_t address)
{
	const struct mapping *mapping = target_mapping(target, address);
	return mapping && !target_mapping(target, start) ? mapping->start : start;
}

uint64_t thread_block_around(struct target *target, uint64_t address)
{
	const struct libc_layout *libc = libc_layout_of(target->arch->elf_machine);
	uint64_t start = address - address % libc->thread.alignment - THREAD_BLOCK_SIZE;
	// What lies before the block may be unmapped, so the usual distance is tried by itself.
	if (is_thread_block(target, address - libc->thread.usual_id))
		return address - libc->thread.usual_id;
	start = mapped_before(target, start, address);
	return thread_block_find(target, start, MIN(address, start + THREAD_BLOCK_SIZE));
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
		uint64_t record = thread_block_find(target, mapping->start,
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
			 : thread_block_find(code->target, sp, MIN(stack->end, sp + DEEPEST_STACK));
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

uint64_t thread_block_of(struct process_state *process, uint64_t pointer)
{
	enum { MUSL_SIZE = 256 };
	if (!pointer || !process->target->arch->thread_record_precedes)
		return pointer;
	if (record_size(process))
		return pointer - record_size(process);
	uint64_t record = thread_block_around(process->target, pointer);
	if (record)
		return record;
	// musl's starts with a pointer to itself.
	uint64_t start = mapped_before(process->target, pointer - MUSL_SIZE, pointer - 1);
	each_word (word, process->target, start, pointer, sizeof(pointer))
		if (word.value == word.address)
			return word.address;
	return 0;
}

uint64_t task_pthread(const struct task *task)
{
	enum { HEADER_REACH = 1024 };
	struct target *target = task->process->target;
	if (task->sample.registers.thread_pointer)
		return thread_block_of(task->process, task->sample.registers.thread_pointer);
	if (target->arch->pointer_size < sizeof(void *))
		return search_for_record(task);
	// glibc registers a list for each thread.
	const struct host *host = task->process->host;
	uint64_t head = host ? host_robust_list(host, task->sample.tid) : 0;
	if (!head)
		return 0;
	if (!target->arch->thread_record_precedes)
		return thread_block_find(target, head - HEADER_REACH, head);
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

// Somewhere in the record, the stack's address is followed by its size.
struct extent thread_block_stack(struct target *target, uint64_t address)
{
	enum { PAGE = 4096, LARGEST_TOP = 1 << 16 };
	size_t size = target->arch->pointer_size;
	uint64_t record = address;
	if (!is_thread_block(target, record))
		record = address + size -
			 libc_layout_of(target->arch->elf_machine)->thread.robust_offset;
	if (!is_thread_block(target, record))
		return (struct extent){0};
	each_word (word, target, record, record + THREAD_BLOCK_SIZE, 2 * size)
		if (word.value && word.value % PAGE == 0 && word.value < record &&
		    word.value + elf_word(word.bytes, size, 1) - record < LARGEST_TOP)
			return (struct extent){word.value, record};
	return (struct extent){0};
}
