// The locks of Rust's std, on futexes since 1.62. Their names change with every few releases and
// are often stripped, so we go by what the waiting function's code does. None records a holder.
//
// Taking and releasing are inlined in the program:
// Mutex    0 free, 1 held, 2 held with waiters. Taken by compare-exchange from 0 to 1, and
//          released by an exchange with 0.
// RwLock   The low 30 bits count readers, and are all set for a writer. Taken by compare-exchange,
//          and released by an atomic add of -1 or of -WRITE_LOCKED. Readers sleep on this word,
//          and writers on the next.
// Once     The initialiser runs beneath the very function in which the others wait.
// Condvar  A counter. A parked thread, as in a channel, sleeps on a word of its own that holds -1.
#include <linux/futex.h>

#include "base/text.h"
#include "locks/family.h"
#include "locks/fingerprint.h"

enum layout { MUTEX, RWLOCK, CONDVAR, ONCE, QUEUED_ONCE, PARKED };
enum { CONTENDED = 2, WRITE_LOCKED = (1 << 30) - 1, MOST_READERS = WRITE_LOCKED - 1 };
enum { ONCE_TAG = 3, ONCE_RUNNING = 2, ONCE_NODE_NEXT = 8, LONGEST_QUEUE = 4096 };
enum { SMALL_FUNCTION = 1024, LARGEST_FUNCTION = 1 << 15 };

// What a function's code does.
enum trait {
	IS_SMALL = 1 << 0, // so the other traits are not those of something else inlined in it
	HAS_ATOMICS = 1 << 1,
	SPINS = 1 << 2,
	MASKS_READERS = 1 << 3,
	LIMITS_READERS = 1 << 4,
	UNLOCKS_MUTEX = 1 << 5,
	WAKES_ALL = 1 << 6,
	UNTAGS_POINTER = 1 << 7,
};

static uint64_t is_rust(struct code *code, uint64_t module_start)
{
	static const char path[] = "library/std/src/"; // in panic messages
	return module_contains(code->target, target_module(code->target, module_start),
			       SEGMENT_CONSTANTS, path, sizeof(path) - 1);
}

static bool has_constant(const struct insn *insn, uint32_t value)
{
	return insn->src.kind == OPERAND_CONSTANT && (uint32_t)insn->src.value == value;
}

static uint64_t traits_of(struct code *code, uint64_t address)
{
	struct extent body;
	if (!code_function(code, address, &body))
		return 0;
	uint64_t traits = body.end - body.start <= SMALL_FUNCTION ? IS_SMALL : 0;
	struct insn last = {0};
	each_insn (insn, code, body, LARGEST_FUNCTION) {
		if (!insn.length)
			break;
		traits |= insn.atomic ? HAS_ATOMICS : 0;
		traits |= insn.op == INSN_PAUSE ? SPINS : 0;
		traits |= has_constant(&insn, WRITE_LOCKED) ? MASKS_READERS : 0;
		traits |= has_constant(&insn, MOST_READERS) ? LIMITS_READERS : 0;
		traits |= has_constant(&insn, INT32_MAX) ? WAKES_ALL : 0;
		traits |= insn.op == INSN_AND && has_constant(&insn, ~(uint32_t)ONCE_TAG)
				  ? UNTAGS_POINTER
				  : 0;
		if (last.op == INSN_EXCHANGE && insn.op == INSN_COMPARE &&
		    has_constant(&insn, CONTENDED))
			traits |= UNLOCKS_MUTEX;
		last = insn;
	}
	return traits;
}

// Early releases' Once is a tagged pointer to a list of nodes in the frames of parked threads.
static uint64_t find_queued_once(struct target *target, const struct trace_frame *frame)
{
	for (int i = 0; i < MAX_SAVED_REGISTERS; i++) {
		uint64_t node;
		if (!(frame->known >> i & 1) ||
		    !target_read_pointer(target, frame->saved[i], &node) ||
		    (node & ONCE_TAG) != ONCE_RUNNING)
			continue;
		node -= ONCE_RUNNING;
		for (int steps = 0; steps < LONGEST_QUEUE && node % 8 == 0; steps++) {
			if (node >= frame->sp && node < frame[1].sp)
				return frame->saved[i];
			if (!target_read_pointer(target, node + ONCE_NODE_NEXT, &node))
				break;
		}
	}
	return 0;
}

// "Running, with waiters" has had each of these values.
static bool is_awaited_once(uint32_t word)
{
	return word == 3 || word == 5 || word == 6;
}

static bool set_kind(struct wait *wait, enum layout layout)
{
	static const struct lock_kind *const kinds[] = {&kind_mutex, &kind_rwlock, &kind_condvar,
							&kind_once,  &kind_once,   &kind_parked};
	wait->layout = (int)layout;
	wait->detail = kinds[layout]->detail ?: "Rust";
	wait->kind = kinds[layout];
	wait->size = layout == RWLOCK || layout == QUEUED_ONCE ? 8 : 4;
	return true;
}

static bool classify(const struct site *site, const struct trace_frame *frame, struct wait *ret)
{
	uint64_t traits = code_answer(&site->process->code, traits_of, frame_address(frame));
	uint32_t expected = site->futex.expected;
	bool may_be_lock = traits & IS_SMALL && !(traits & UNLOCKS_MUTEX) && !site->futex.timed;
	ret->address = site->futex.address;
	if (may_be_lock && traits & SPINS && traits & MASKS_READERS) {
		ret->mode = traits & LIMITS_READERS ? MODE_SHARED : MODE_EXCLUSIVE;
		ret->address -= ret->mode == MODE_SHARED ? 0 : sizeof(uint32_t);
		return set_kind(ret, RWLOCK);
	}
	if (may_be_lock && traits & SPINS && expected == CONTENDED)
		return set_kind(ret, MUTEX);
	if (may_be_lock && traits & WAKES_ALL && is_awaited_once(expected))
		return set_kind(ret, ONCE);
	if (expected != UINT32_MAX)
		return traits & UNLOCKS_MUTEX && set_kind(ret, CONDVAR);
	uint64_t once =
		traits & UNTAGS_POINTER ? find_queued_once(site->process->target, frame) : 0;
	ret->wants_registers = traits & UNTAGS_POINTER && !once && ret->inner_frames > 2;
	ret->address = once ?: ret->address;
	return set_kind(ret, once ? QUEUED_ONCE : PARKED);
}

static bool recognise(const struct site *site, struct wait *ret)
{
	struct code *code = &site->process->code;
	const struct trace *trace = &site->task->trace;
	const struct syscall_state *call = &site->task->sample.call;
	// Every wait is this call, through libc's syscall().
	if (!site->futex.waiting || (uint32_t)call->args[1] != FUTEX_WAIT_BITSET_PRIVATE ||
	    trace->frames.count < 2)
		return false;
	const struct module *module = task_module(site->task, 1);
	if (!module || !code_answer(code, is_rust, module->start))
		return false;
	// Some releases make it from a function of its own.
	unsigned at =
		code_answer(code, traits_of, task_address(site->task, 1)) & HAS_ATOMICS ? 1 : 2;
	ret->inner_frames = at + 1;
	return at + 1 < trace->frames.count && classify(site, &trace->frames.at[at], ret);
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	uint32_t word = image_u32(image, 0), count = word & WRITE_LOCKED;
	if (wait->layout == MUTEX && word > CONTENDED) {
		reading_invalid(ret, "not a Mutex: lock=0x%x", word);
	} else if (wait->layout == MUTEX) {
		ret->state = word ? LOCK_HELD : LOCK_FREE;
		reading_seek(ret, wait->address, sizeof(word), word, word != 0, MODE_EXCLUSIVE);
	} else if (wait->layout == RWLOCK) {
		ret->state = count ? LOCK_HELD : LOCK_FREE;
		ret->progress = image_u64(image, 0); // the second word counts writers woken
		bool written = count == WRITE_LOCKED;
		reading_seek(ret, wait->address, sizeof(word), word, written ? 1 : count,
			     written ? MODE_EXCLUSIVE : MODE_SHARED);
		if (count && !written)
			reading_note(ret, "%u reader%s", count, plural(count));
	} else if ((wait->layout == ONCE && is_awaited_once(word)) ||
		   (wait->layout == QUEUED_ONCE && (word & ONCE_TAG) == ONCE_RUNNING)) {
		ret->state = LOCK_HELD;
	}
}

const struct lock_family rust_locks = {.needs_64_bits = true,
				       .needs_image = true,
				       .recognise_nameless = recognise,
				       .read = inspect};
