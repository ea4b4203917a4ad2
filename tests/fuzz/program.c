// What is read from a program: its unwind tables, its instructions, its symbols and its perf map.
#include <string.h>

#include "binary/demangle.h"
#include "code/functions.h"
#include "fake_target.h"
#include "infer/behind.h"
#include "infer/holds.h"
#include "infer/spin.h"
#include "locks/families.h"
#include "locks/posix.h"
#include "symbols/exports.h"
#include "symbols/perf_map.h"

static void run_unwind(const uint8_t *data, size_t size)
{
	struct fake fake;
	if (!fake_init(&fake, data, size))
		return;
	fake_unwind(&fake);
	fake_deinit(&fake);
}

static void ask_about(struct fake *fake, uint64_t word, unsigned size)
{
	struct lock_rule rule = {.word = word,
				 .word_size = size,
				 .value = fake_value(fake->header.lock_value),
				 .style = (enum word_style)(fake->header.rule % 3),
				 .internal = fake->header.rule & 4};
	if (fake->header.rule & 8)
		rule_calls(&rule, word, MUTEX_LOCK_CALLS, MUTEX_UNLOCK_CALLS);
	long steps = 0;
	struct sought_lock lock = {&rule, word, 8};
	struct hold hold =
		infer_hold(fake->task, &lock, fake->header.flags & FAKE_IS_OWNER, &steps);
	infer_hold_from_past(fake->task, &lock, hold.may_release, &steps);
	MUST_HOLD(!hold.holds || hold.frame < fake->task->trace.frames.count);
}

static void run_walk(const uint8_t *data, size_t size)
{
	struct fake fake;
	if (!fake_init(&fake, data, size))
		return;
	fake_unwind(&fake);
	const struct frame *frames;
	size_t count = symbols_frames(fake.process.symbols, fake.task->sample.registers.pc, false,
				      &frames);
	fake.task->stack = stack_create(frames, count, NULL);
	struct spin spin;
	if (find_spin(fake.task, 0, &spin)) {
		MUST_HOLD(spin.frame < fake.task->trace.frames.count);
		ask_about(&fake, spin.word, spin.size);
	}
	ask_about(&fake, fake_value(fake.header.lock), 1U << fake.header.word_size % 4);
	recognise_wait(fake.task);
	fake_deinit(&fake);
}

static void ask_for_names(struct process_state *process, uint64_t address)
{
	const struct frame *frames;
	size_t count = symbols_frames(process->symbols, address, address % 2, &frames);
	MUST_HOLD(count >= 1 && count <= MAX_INLINE_DEPTH);
	symbols_import(process->symbols, address & ~UINT64_C(3));
	code_callee_at(&process->code, address);
	code_got(&process->code, address);
}

static void run_elf(const uint8_t *data, size_t size)
{
	enum { QUESTIONS = 24 };
	struct fake fake;
	if (!fake_init(&fake, data, size))
		return;
	struct symbols *symbols = fake.process.symbols;
	for (size_t i = 0; i < QUESTIONS; i++)
		ask_for_names(&fake.process, fake_value(fake.header.stack[i]));
	struct elf_symbol symbol;
	if (symbols_find(symbols, NULL, "accounts", &symbol))
		for (size_t i = 0; i < DATA_WORDS; i++)
			symbols_variable(symbols, symbol.address + 4 * i, 4);
	vec_each (module, &fake.target.modules) {
		struct symtab exports = {0};
		AUTO_FREE char *names = symtab_add_exports(&exports, &fake.target, module);
		vec_each (entry, &exports.entries)
			demangle(entry->name);
		symtab_deinit(&exports);
	}
	struct snapshot *snapshot = snapshot_create();
	symbols_explain(symbols, snapshot);
	snapshot_release(snapshot);
	fake_deinit(&fake);
}

// The file has half of its lines at the first question, and then grows.
static void run_perf_map(const uint8_t *data, size_t size)
{
	uint8_t nothing[sizeof(struct fake_header) + 1] = {0};
	struct fake fake;
	MUST_HOLD(fake_init(&fake, nothing, sizeof(nothing)));
	fake.target.inner_pid = 1;
	fake.file = memory_file_create(data, size / 2);
	struct perf_map map = {0};
	perf_map_name(&map, &fake.target, PROGRAM_AT);
	MUST_HOLD(pwrite(fake.file.fd, data, size, 0) == (ssize_t)size);
	map.next_read = 0;
	AUTO_FREE char *text = allocate(size + 1, 1);
	memcpy(text, data, size);
	for (char *rest = text; rest;)
		perf_map_name(&map, &fake.target, strtoull(strsep(&rest, "\n"), NULL, 16) + 1);
	struct snapshot *snapshot = snapshot_create();
	perf_map_explain(&map, &fake.target, snapshot);
	snapshot_release(snapshot);
	perf_map_deinit(&map);
	fake_deinit(&fake);
}

// Half of the changes go to the registers and the stack, which are a small part of the input.
static bool mutate(struct mutation *mutation)
{
	struct mutation part = *mutation;
	if (part.size > sizeof(struct fake_header) && mutation_pick(&part, 2))
		part.size = mutation_pick(&part, 2) ? sizeof(struct fake_header)
						    : offsetof(struct fake_header, registers[8]);
	return mutate_in_place(&part);
}

const struct harness unwind_harness = {"unwind", run_unwind, mutate};
const struct harness walk_harness = {"walk", run_walk, mutate};
const struct harness elf_harness = {"elf", run_elf, mutate_in_place};
const struct harness perf_map_harness = {"perf-map", run_perf_map, NULL};
