#include "infer/sleep.h"

#include "infer/calls.h"
#include "infer/frames.h"
#include "infer/retry.h"
#include "infer/turn.h"

enum { STEPS_PER_PASS = 3000000 };
// One refusal may come of a lock that was changing hands.
enum { REFUSALS_TO_BE_SURE = 3 };

// What holds for every thread at one place, so that a later one needs little work, and no registers
// if the lock is the futex.
union known_place {
	uint64_t bits;
	struct {
		uint32_t taken;
		// Refusals with every register that mattered, and those without.
		uint8_t refusals : 2, blind_refusals : 2;
		uint8_t size : 4; // 0 unless the lock is, or is a part of, the futex
		int8_t offset;	  // from the futex
		uint8_t frames : 4, style : 4;
		bool is_shared : 1, bounded : 1, in_place : 1, was_found : 1, writes_own_id : 1,
			passes_through : 1;
	};
};
_Static_assert(sizeof(union known_place) == sizeof(uint64_t), "it is one remembered answer");

static struct sleep_lock recalled(union known_place known, uint64_t futex, unsigned first_frame)
{
	return (struct sleep_lock){.word = futex + (uint64_t)known.offset,
				   .size = known.size,
				   .taken = known.taken,
				   .style = known.style,
				   .mode = known.is_shared ? MODE_SHARED : MODE_EXCLUSIVE,
				   .writes_own_id = known.writes_own_id,
				   .passes_through = known.passes_through,
				   .bounded = known.bounded,
				   .frame = first_frame + known.frames,
				   .in_place = known.in_place};
}

static union known_place to_recall(const struct sleep_lock *lock, uint64_t futex,
				   unsigned first_frame)
{
	bool is_futex = lock->word < futex + sizeof(uint32_t) && futex < lock->word + lock->size;
	return (union known_place){.taken = lock->taken,
				   .size = (is_futex ? lock->size : 0) & 15,
				   .offset = (int8_t)(is_futex ? lock->word - futex : 0),
				   .frames = (lock->frame - first_frame) & 15,
				   .style = lock->style,
				   .is_shared = lock->mode == MODE_SHARED,
				   .bounded = lock->bounded,
				   .in_place = lock->in_place,
				   .was_found = true,
				   .writes_own_id = lock->writes_own_id,
				   .passes_through = lock->passes_through};
}

// One that woke meanwhile may have been refused only because its lock had moved on.
static bool still_sleeps(const struct task *task, struct futex_call futex)
{
	uint32_t word;
	return !task_read(task, futex.address, &word, sizeof(word)) || word == futex.expected;
}

// Rather than one inside a condvar or a semaphore of libc's.
static bool is_own_futex(const struct task *task, unsigned first_frame)
{
	return first_frame <= 1 ||
	       code_is_in(&task->process->code,
			  frame_address(&task->trace.frames.at[first_frame - 1]), "syscall");
}

static bool examine(const struct task *task, unsigned first_frame, struct sleep_lock *ret)
{
	static const char place_question, change_question;
	struct code *code = &task->process->code;
	struct futex_call futex = futex_call_of(&task->sample.call);
	uint64_t place = place_in_code(task, first_frame, SLEEP_FRAMES);
	union known_place known = {0};
	code_recall(code, &place_question, place, &known.bits);
	*ret = recalled(known, futex.address, first_frame);
	if (known.size || known.refusals == REFUSALS_TO_BE_SURE)
		return known.size;
	bool is_blind = !task->sample.registers.has_flags;
	ret->lacks_register = is_blind && known.blind_refusals == REFUSALS_TO_BE_SURE;
	ret->was_put_off = !ret->lacks_register && code->sleeper_steps > STEPS_PER_PASS;
	if (ret->lacks_register || ret->was_put_off)
		return false;

	struct precedent precedent = {.was_found = known.was_found};
	code_recall(code, &change_question, place, &precedent.changed_at);
	bool found = find_retried_word(task, first_frame, &precedent, ret) ||
		     (is_own_futex(task, first_frame) && find_awaited_turn(task, first_frame, ret));
	if (precedent.changed_at)
		code_remember(code, &change_question, place, precedent.changed_at);
	if (found) {
		union known_place lock = to_recall(ret, futex.address, first_frame);
		lock.blind_refusals = is_blind ? 0 : known.blind_refusals;
		known = lock;
	} else if (is_blind && ret->lacks_register) {
		known.blind_refusals++;
	} else if (!known.was_found && still_sleeps(task, futex)) {
		known.refusals++;
	}
	code_remember(code, &place_question, place, known.bits);
	return found;
}

bool find_sleep_lock(const struct task *task, unsigned first_frame, struct sleep_lock *ret)
{
	struct code *code = &task->process->code;
	long before = code->steps;
	bool found = examine(task, first_frame, ret);
	code->sleeper_steps += code->steps - before;
	return found;
}
