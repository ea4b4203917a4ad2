// absl::Mutex and absl::CondVar, from memory alone: Abseil is usually linked in, and stripped.
//
// Each is one word. Mutex::Lock(m) sets the writer bit by compare-exchange, and ReaderLock(m) sets
// the reader bit and adds ONE_READER; Unlock(m) and ReaderUnlock(m) undo that, by compare-exchange
// too. No holder is recorded.
//
// A waiter sleeps on a word in a record of its own. The lock's high bits point to a ring of such
// records, so the lock is whichever pointer in the waiter's frames leads back to that waiter.
#include "base/text.h"
#include "locks/family.h"

enum { READER = 0x1, WAITERS = 0x4, WRITER = 0x8, FLAGS = 0xff, ONE_READER = 0x100 };
enum { CONDVAR_FLAGS = 0x3 };
// A record starts with the next in the ring. The count of readers follows its request's address.
enum { RECORD_ALIGNMENT = 256, RECORD_WORDS = 8 };
enum { SEARCHED_FRAMES = 7, SEARCHED_WORDS = 64, FRAMES_SIZE = 4096, LONGEST_RING = 1 << 14 };

// SynchWaitParams, on the waiter's stack.
struct request {
	uint64_t how, condition, timeout;
	uint64_t condvar_mutex;
	uint64_t record;
};

enum layout { LOCATED, UNKNOWN_ADDRESS };

struct search {
	struct target *target;
	uint64_t record, sp;
	uint64_t request_address;
	struct request request;
	unsigned readers_offset;
	bool for_condvar;
};

static bool find_request(struct search *search)
{
	uint64_t words[RECORD_WORDS];
	if (!target_read(search->target, search->record, words, sizeof(words)))
		return false;
	for (unsigned i = 2; i < RECORD_WORDS; i++) {
		search->request_address = words[i];
		search->readers_offset = (i + 1) * (unsigned)sizeof(*words);
		if (words[i] - search->sp < FRAMES_SIZE &&
		    target_read(search->target, words[i], &search->request,
				sizeof(search->request)) &&
		    search->request.record == search->record)
			return true;
	}
	return false;
}

static bool is_the_lock(const struct search *search, uint64_t address)
{
	uint64_t word;
	// Its own frames hold copies of the word, and pointers to its record.
	if (address % 8 ||
	    (address >= search->sp && address < search->request_address + sizeof(struct request)))
		return false;
	if (!target_mapping(search->target, address) ||
	    !target_read_pointer(search->target, address, &word) ||
	    (search->for_condvar ? word & FLAGS & ~(uint64_t)CONDVAR_FLAGS : !(word & WAITERS)))
		return false;
	uint64_t first = word & ~(uint64_t)FLAGS, at = first;
	if (first == address || address == search->record)
		return false;
	for (int steps = 0; at != search->record; steps++)
		if (steps == LONGEST_RING || !target_read_pointer(search->target, at, &at) ||
		    at == first || at % RECORD_ALIGNMENT)
			return false;
	return true;
}

static uint64_t find_lock(const struct site *site, const struct search *search)
{
	const struct trace *trace = &site->task->trace;
	for (size_t at = 0; at < SEARCHED_FRAMES && at < trace->frames.count; at++) {
		const struct trace_frame *frame = &trace->frames.at[at];
		for (int i = 0; i < MAX_SAVED_REGISTERS && frame->sp <= search->request_address;
		     i++)
			if (frame->known >> i & 1 && is_the_lock(search, frame->saved[i]))
				return frame->saved[i];
	}
	// Any pointer to a record looks like a CondVar, so stale words are no evidence of one.
	uint64_t words[SEARCHED_WORDS];
	size_t count = search->for_condvar ? 0 : site_stack_words(site, words, SEARCHED_WORDS);
	for (size_t i = 0; i < count; i++)
		if (is_the_lock(search, words[i]))
			return words[i];
	return 0;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	const struct trace *trace = &site->task->trace;
	struct search search = {.target = site->process->target,
				.record = site->futex.address & -(uint64_t)RECORD_ALIGNMENT,
				.sp = trace->frames.at[0].sp};
	uint64_t sets; // the second word of `how`: the bit that taking the lock will set
	if (!site->futex.waiting || !site->futex.is_private || site->futex.expected ||
	    !find_request(&search) ||
	    !target_read_pointer(search.target, search.request.how + sizeof(sets), &sets) ||
	    (sets != READER && sets != WRITER))
		return false;
	// A signal moves a CondVar's waiter to the queue of its mutex without waking it.
	if (is_the_lock(&search, search.request.condvar_mutex)) {
		ret->address = search.request.condvar_mutex;
	} else {
		search.for_condvar = search.request.condvar_mutex;
		ret->address = find_lock(site, &search);
	}
	bool is_mutex = !search.for_condvar && !search.request.condition;
	ret->detail = is_mutex		   ? "absl::Mutex"
		      : search.for_condvar ? "absl::CondVar"
					   : "absl::Mutex, Condition";
	ret->kind = is_mutex ? &kind_mutex : &kind_condvar;
	ret->mode = is_mutex && sets == READER ? MODE_SHARED : MODE_EXCLUSIVE;
	ret->size = sizeof(uint64_t);
	ret->partner = search.readers_offset;
	while (ret->inner_frames < trace->frames.count &&
	       trace->frames.at[ret->inner_frames].sp <= search.request_address)
		ret->inner_frames++;
	if (!ret->address) {
		ret->address = site->futex.address;
		ret->layout = UNKNOWN_ADDRESS;
		ret->wants_registers = ret->provisional = true;
	}
	return true;
}

// With waiters, an unlock first takes a spin lock in the word. So show it a word that has none.
static void seek_holders(const struct wait *wait, unsigned count, enum lock_mode mode,
			 struct reading *ret)
{
	uint64_t uncontended = mode == MODE_SHARED ? READER + ONE_READER : WRITER;
	rule_calls(reading_seek(ret, wait->address, sizeof(uint64_t), uncontended, count, mode),
		   wait->address, "ZN4absl*5Mutex*Lock*",
		   "ZN4absl*5Mutex6UnlockEv ZN4absl*5Mutex12ReaderUnlockEv");
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	if (wait->layout == UNKNOWN_ADDRESS)
		reading_note(ret,
			     "this is the waiter's own futex: the lock's address was not found");
	if (wait->layout == UNKNOWN_ADDRESS || wait->kind != &kind_mutex)
		return;
	uint64_t word = image_u64(image, 0);
	// Never "free": threads rightly sleep on a free Mutex while one that was woken is on its
	// way.
	if (!(word & (READER | WRITER))) {
		ret->changing_hands = true;
		return;
	}
	ret->state = LOCK_HELD;
	ret->progress = word & (READER | WRITER);
	if (word & WRITER) {
		seek_holders(wait, 1, MODE_EXCLUSIVE, ret);
		return;
	}
	uint64_t count =
		word & WAITERS ? pointer_at(ret->process, (word & ~(uint64_t)FLAGS) + wait->partner)
			       : word;
	count /= ONE_READER;
	ret->progress += count * ONE_READER;
	if (!count || count > LARGEST_TID)
		return;
	reading_note(ret, "%zu reader%s", (size_t)count, plural((size_t)count));
	seek_holders(wait, (unsigned)count, MODE_SHARED, ret);
}

const struct lock_family abseil_locks = {.needs_64_bits = true,
					 .needs_image = true,
					 .recognise_nameless = recognise,
					 .read = inspect};
