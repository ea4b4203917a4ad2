#include "locks/known_waits.h"

#include <string.h>

#include "base/hash.h"
#include "base/intern.h"
#include "base/text.h"

enum effect {
	IS_LOCK,
	BLOCKS_MAIN, // a lock for the main thread, and idleness for any other
	IS_COLLECTIVE,
	IS_TRANSFER,
	IN_POOL, // only adds its advice to some other wait
};

static const struct known_wait {
	enum effect effect;
	const char *functions, *name, *next;
} rows[] = {
#define KNOWN(effect, functions, name, next) {effect, functions, name, next},
#include "locks/known_waits.def"
};

enum { SEARCHED_FRAMES = 32 };

// These give the row's number from 1, or 0.
static uint64_t row_inside(struct code *code, uint64_t address)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		if (code_is_in(code, address, rows[i].functions))
			return i + 1;
	return 0;
}

// A call's own frame may be gone, after a jump into a library's inner parts.
static uint64_t row_called(struct code *code, uint64_t name)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		if (callee_is(code, (struct callee){.name = (const char *)name}, rows[i].functions))
			return i + 1;
	return 0;
}

static uint64_t has_mpi(struct code *code, uint64_t unused)
{
	(void)unused;
	struct elf_symbol symbol;
	const struct module *program = target_module(code->target, code->target->entry);
	return target_module_named(code->target, "libmpi*") ||
	       (program && !program->dynamic &&
		symbols_find(code->symbols, program, "MPI_Init", &symbol));
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)image;
	bool is_lock = wait->kind->role == ROLE_LOCK;
	ret->state = is_lock ? LOCK_HELD : LOCK_UNKNOWN;
	ret->more_holders = true;
	ret->doing = is_lock ? "waiting for" : "waiting in";
}

static const struct lock_family known_waits = {.read = inspect};

static const char *mpi_name(const struct task *task, unsigned frame)
{
	struct elf_symbol symbol = {0};
	const char *name = task_called_as(task, frame);
	if (!name || !strstr(name, "MPI_"))
		name = symbols_function(task->process->symbols, task_address(task, frame), &symbol)
			       ? symbol.name
			       : NULL;
	return intern((name ? strstr(name, "MPI_") : NULL) ?: "an MPI call");
}

static void become(const struct site *site, const struct known_wait *row, unsigned frame,
		   struct wait *wait)
{
	const struct task *task = site->task;
	bool is_mpi = row->effect == IS_COLLECTIVE || row->effect == IS_TRANSFER;
	uint64_t key = hash_mix(1, (uint64_t)task->sample.tid);
	if (frame + 1 < task->trace.frames.count)
		key = hash_mix(hash_mix(key, task->trace.frames.at[frame + 1].pc),
			       task->trace.frames.at[frame + 1].sp);
	*wait = (struct wait){.family = &known_waits,
			      .kind = !is_mpi			   ? &kind_application_lock
				      : row->effect == IS_TRANSFER ? &kind_mpi_transfer
								   : &kind_mpi_collective,
			      .key = key,
			      .name = is_mpi ? mpi_name(task, frame) : row->name,
			      .advice = row->next,
			      .timed = site->futex.timed,
			      .polling = is_mpi,
			      .spinning = is_mpi,
			      .inner_frames = frame + 1};
	wait->detail = wait->kind->detail;
}

// A stripped libuv names nothing of its pool, but starts no other threads for itself.
static bool is_in_libuv_pool(const struct task *task)
{
	if (task->sample.tid == task->process->target->pid)
		return false;
	for (size_t at = task->trace.frames.count; at-- > 0;) {
		const struct module *module = task_module(task, at);
		if (!is_system_code(&task->process->code, task_address(task, at)))
			return (module && name_matches(module->name, "libuv.so*")) ||
			       strcmp(task->sample.name, "libuv-worker") == 0;
	}
	return false;
}

static bool applies(const struct site *site, const struct known_wait *row, const struct wait *wait)
{
	const struct sample *sample = &site->task->sample;
	bool is_event = wait->family && wait->kind->role == ROLE_EVENT;
	switch (row->effect) {
	case IS_LOCK:
		return sample->blocked &&
		       (is_event || (!wait->family && syscall_listens(sample->call.id)));
	case BLOCKS_MAIN:
		return sample->blocked && is_event && sample->tid == site->process->target->pid;
	case IN_POOL:
		return wait->family && !is_event;
	default:
		return !wait->family || wait->kind->role != ROLE_LOCK;
	}
}

void explain_known_wait(const struct site *site, struct wait *wait)
{
	const struct task *task = site->task;
	struct code *code = &site->process->code;
	bool mpi = code_answer(code, has_mpi, 0);
	if (!mpi && (!task->sample.blocked || task->sample.call.id == CALL_SLEEP))
		return;
	const struct known_wait *row = NULL;
	unsigned frame = 0;
	for (unsigned at = 0; at < task->trace.frames.count && at < SEARCHED_FRAMES; at++) {
		uint64_t number = code_answer(code, row_inside, task_address(task, at));
		if (!number && mpi)
			number = code_answer(code, row_called, (uintptr_t)task_called_as(task, at));
		if (number && applies(site, &rows[number - 1], wait)) {
			row = &rows[number - 1];
			frame = at;
		}
	}
	const struct known_wait *pool = &rows[ARRAY_SIZE(rows) - 1];
	if (!row && applies(site, pool, wait) && is_in_libuv_pool(task))
		row = pool;
	if (!row)
		return;
	if (row->effect == IN_POOL)
		wait->advice = row->next;
	else
		become(site, row, frame, wait);
}
