// tbb::mutex, a byte, and tbb::rw_mutex, a word. Neither records a holder.
//
// A waiter spins briefly in its own code, then calls wait_on_address(lock, predicate, context) and
// sleeps on a futex in a node on its own stack. Only the code that reads the lock tells its size.
#include "base/text.h"
#include "infer/frames.h"
#include "locks/tbb/tbb.h"

#define WAIT_CALL TBB_RUNTIME("15wait_on_address*")

enum { READER_CONTEXT = 1, STEPS = 4000 };

struct sleep_node {
	uint64_t vtable, next, previous;
	uint64_t lock, context;
	uint8_t in_list, initialised, skipped_wake_up, aborted;
	uint32_t epoch;
	// The futex follows.
};

struct probe {
	struct explorer explorer; // first, for the casts below
	uint64_t lock;
	unsigned size;
};

static enum action note_size(struct explorer *explorer, struct machine *machine,
			     const struct effect *effect)
{
	(void)machine;
	struct probe *probe = (struct probe *)explorer;
	if (!effect->reads || !value_is(effect->read_address, probe->lock))
		return GO_ON;
	probe->size = probe->size ?: effect->read_size;
	return explorer->world.word ? GO_ON : STOP_FOUND;
}

static enum action seek_sleep(struct explorer *explorer, struct machine *machine,
			      struct callee callee)
{
	struct code *code = explorer->world.code;
	struct value given = machine_argument(machine, 0);
	if (callee_is(code, callee, WAIT_CALL))
		return given.known < 8 || given.bits == ((struct probe *)explorer)->lock
			       ? STOP_FOUND
			       : STOP_AGAINST;
	return is_program_call(code, callee) ? GO_ON : SKIP_CALL;
}

static const struct question question = {.on_effect = note_size, .on_call = seek_sleep};

// How much of the lock the waiter reads when it wakes; 0 when that cannot be seen.
static unsigned size_read_next(const struct task *task, size_t frame, uint64_t lock)
{
	struct code *code = &task->process->code;
	uint64_t place = place_in_code(task, frame, PLACE_FRAMES), size;
	if (code_recall(code, &question, place, &size))
		return (unsigned)size;
	struct probe probe = {.lock = lock};
	explorer_init(&probe.explorer, &question, task, STEPS);
	tbb_run_ahead(&probe.explorer, frame);
	return probe.size ? (unsigned)code_remember(code, &question, place, probe.size) : 0;
}

static void describe(struct wait *wait, bool is_rw)
{
	wait->kind = is_rw ? &kind_rwlock : &kind_mutex;
	wait->detail = is_rw ? "tbb::rw_mutex" : "tbb::mutex";
	wait->size = is_rw ? sizeof(uint64_t) : 1;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct task *task = site->task;
	struct target *target = site->process->target;
	struct sleep_node node;
	uint64_t at = site->futex.address - sizeof(node);
	uint8_t low_byte;
	if (!site->futex.waiting || tbb_frame_of(task, at) != (int)site->frame ||
	    !task_read(task, at, &node, sizeof(node)) || node.initialised != 1 ||
	    node.context > READER_CONTEXT || !target_module(target, node.vtable) ||
	    !target_read(target, node.lock, &low_byte, 1))
		return false;
	unsigned size = size_read_next(task, site->frame + 1, node.lock);
	ret->address = node.lock;
	ret->mode = node.context == READER_CONTEXT ? MODE_SHARED : MODE_EXCLUSIVE;
	// A writer that waits for an rw_mutex has marked it.
	describe(ret, ret->mode == MODE_SHARED || (size ? size > 1 : low_byte > WRITER));
	return true;
}

// The spin before the sleep looks like a spin lock with a limit.
static bool refine(const struct site *site, struct wait *wait)
{
	static const char sleeps_question;
	struct code *code = &site->process->code;
	if (wait->family != &any_spinlock || !wait->timed)
		return false;
	uint64_t place = place_in_code(site->task, wait->inner_frames, PLACE_FRAMES), sleeps;
	if (!code_recall(code, &sleeps_question, place, &sleeps)) {
		struct probe probe = {.lock = wait->address};
		explorer_init(&probe.explorer, &question, site->task, STEPS);
		probe.explorer.world.word = wait->address;
		probe.explorer.world.word_size = wait->size;
		probe.explorer.world.word_value[0] = WRITER;
		// It may have just seen the lock free, so a "no" is not worth keeping.
		sleeps = tbb_run_ahead(&probe.explorer, wait->inner_frames).found &&
			 code_remember(code, &sleeps_question, place, true);
	}
	if (!sleeps)
		return false;
	describe(wait, wait->size > 1);
	wait->timed = wait->polling = false;
	return true;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint64_t word = wait->size > 1 ? image_u64(image, 0) : *image;
	uint64_t readers = word / ONE_READER;
	if (wait->size > 1 ? readers > LARGEST_TID : word > WRITER) {
		ret->doubtful = true;
		reading_note(ret, "it holds %#zx", (size_t)word);
		return;
	}
	ret->state = word & ~(uint64_t)WRITER_PENDING ? LOCK_HELD : LOCK_FREE;
	ret->progress = word;
	// With both, a reader is upgrading and waits for the others, or is about to back off.
	if (readers) {
		reading_note(ret, "%zu reader%s", (size_t)readers, plural((size_t)readers));
		if (!(word & WRITER) || word & WRITER_PENDING)
			reading_seek(ret, wait->address, wait->size, word, (unsigned)readers,
				     MODE_SHARED);
	} else if (word & WRITER) {
		reading_seek(ret, wait->address, wait->size, word, 1, MODE_EXCLUSIVE);
	}
	// While it is held, an attempt only reads the word.
	rule_calls(&ret->rule, wait->address, WAIT_CALL " ZN3tbb6detail2d15mutex4lockEv", NULL);
}

const struct lock_family tbb_mutex = {.needs_64_bits = true,
				      .needs_image = true,
				      .entry_points = WAIT_CALL,
				      .depth = 3,
				      .recognise = recognise,
				      .refine = refine,
				      .read = inspect};
