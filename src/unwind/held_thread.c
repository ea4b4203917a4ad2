#include "unwind/held_thread.h"

#include <libunwind-ptrace.h>
#include <string.h>
#include <sys/param.h>

// Each word is a system call, made while the thread waits. This is 32 for each of 2,048 frames.
enum { MAX_WORDS = 65536, WORD = sizeof(unw_word_t) };

void held_thread_init(struct held_thread *thread, pid_t tid)
{
	*thread = (struct held_thread){.upt = _UPT_create(tid), .reads_left = MAX_WORDS};
}

void held_thread_deinit(struct held_thread *thread)
{
	if (thread->upt)
		_UPT_destroy(thread->upt);
}

void held_thread_registers(struct held_thread *thread, const struct arch *arch,
			   struct registers *registers)
{
	unw_word_t value;
	if (!thread->upt || _UPT_access_reg(NULL, arch->program_counter, &value, 0, thread->upt))
		return;
	registers->pc = value;
	for (int i = 0; i <= arch->saved_count; i++) {
		int number = i < arch->saved_count ? arch->saved[i] : arch->stack_pointer;
		if (_UPT_access_reg(NULL, number, &value, 0, thread->upt) == 0)
			register_set(registers, number, value);
	}
}

static const uint64_t *word_at(struct held_thread *thread, uint64_t address)
{
	typeof(&thread->cache[0]) slot = &thread->cache[address / WORD % HELD_CACHE_WORDS];
	unw_word_t value;
	if (address && slot->address == address)
		return &slot->value;
	if (thread->reads_left-- <= 0 || _UPT_access_mem(NULL, address, &value, 0, thread->upt))
		return NULL;
	slot->address = address;
	slot->value = value;
	return &slot->value;
}

bool held_thread_read(struct held_thread *thread, uint64_t address, void *buffer, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		size_t offset = (address + done) % WORD;
		const uint64_t *word = word_at(thread, address + done - offset);
		if (!word)
			return false;
		part = MIN(size - done, WORD - offset);
		memcpy((char *)buffer + done, (const char *)word + offset, part);
	}
	return true;
}
