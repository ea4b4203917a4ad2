#include "infer/turn.h"

#include "infer/calls.h"
#include "infer/climb.h"
#include "infer/ticket.h"

enum { LOOP_FRAMES = 3, RELEASE_FRAMES = 5, MAX_TESTS = 4 };
enum { STEPS_TO_LOOP = 1000, STEPS_TO_RELEASE = 12000 };

// A comparison of the futex, or of a part of it.
struct test {
	bool masks;
	uint64_t seen, against;
};

struct inquiry {
	struct explorer explorer; // first, for the casts below
	struct climb climb;
	struct futex_call futex;
	bool lacks_operand;

	struct test tests[MAX_TESTS];
	size_t test_count;
	bool loops;

	struct sleep_lock lock; // that it may be
	bool works, wakes;
};

// First: what does the loop round its sleep compare the word with?

static enum action loop_insn(struct explorer *explorer, struct machine *machine,
			     const struct insn *insn)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	inquiry->loops |= is_back_at_start(explorer, &inquiry->climb, insn);
	enum insn_op op = insn->op;
	bool masks = op == INSN_TEST || op == INSN_AND;
	if (!masks && op != INSN_COMPARE && op != INSN_SUBTRACT && op != INSN_XOR)
		return GO_ON;
	struct value left = machine_operand(machine, &insn->left);
	struct value right = machine_operand(machine, &insn->src);
	inquiry->lacks_operand |= (left.origin | right.origin) & FROM_MISSING;
	if (left.known < 8 || right.known < 8 || !((left.origin ^ right.origin) & FROM_LOCK) ||
	    inquiry->test_count == MAX_TESTS)
		return GO_ON;
	bool word_first = left.origin & FROM_LOCK;
	inquiry->tests[inquiry->test_count++] =
		(struct test){masks, low_bytes((word_first ? left : right).bits, insn->left.size),
			      low_bytes((word_first ? right : left).bits, insn->left.size)};
	return GO_ON;
}

static const struct question in_loop = {
	.on_insn = loop_insn, .on_call = follow_helpers, .distrusts_shared = true};

static bool loops_while(struct inquiry *inquiry, unsigned frame, uint32_t value)
{
	inquiry->loops = false;
	inquiry->test_count = 0;
	world_pin_word(&inquiry->explorer.world, inquiry->futex.address, sizeof(value), value);
	inquiry->climb = (struct climb){.first = frame, .last = frame};
	inquiry->lock.bounded =
		explore_outwards(&inquiry->explorer, &in_loop, &inquiry->climb, STEPS_TO_LOOP);
	return inquiry->loops;
}

// Second: once the word has that value, does it go on to release it, and to wake others?

enum { INSIDE, RELEASED };

static enum action turn_insn(struct explorer *explorer, struct machine *machine,
			     const struct insn *insn)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	if (is_back_at_start(explorer, &inquiry->climb, insn))
		return STOP_AGAINST;
	inquiry->wakes |= machine->phase == RELEASED && insn->op == INSN_SYSCALL;
	return inquiry->wakes ? STOP_FOUND : GO_ON;
}

static bool ends_turn(const struct sleep_lock *lock, const struct write *write)
{
	if (write->before.known < 8 || write->after.known < 8)
		return false;
	if (lock->style != WORD_COUNTS_UP)
		return write->after.bits < write->before.bits;
	return write->address.bits == lock->word && write->size == lock->size &&
	       write->after.bits == low_bytes(write->before.bits + 1, lock->size);
}

static enum action turn_effect(struct explorer *explorer, struct machine *machine,
			       const struct effect *effect)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	const struct write *write = &effect->write;
	inquiry->works |= machine->phase == INSIDE && touches_other_data(&explorer->world, effect);
	if (!effect->writes)
		return GO_ON;
	inquiry->lacks_operand |= write->address.origin & FROM_MISSING;
	if (!world_hits_word(&explorer->world, write->address, write->size))
		return GO_ON;
	if (!ends_turn(&inquiry->lock, write))
		return STOP_AGAINST;
	if (machine->phase == INSIDE)
		inquiry->lock.in_place = inquiry->climb.frame == inquiry->lock.frame;
	machine->phase = RELEASED;
	return GO_ON;
}

static enum action turn_call(struct explorer *explorer, struct machine *machine,
			     struct callee callee)
{
	struct inquiry *inquiry = (struct inquiry *)explorer;
	enum action action = follow_helpers(explorer, machine, callee);
	if (machine->phase == INSIDE || action == GO_ON) {
		inquiry->works |= action != GO_ON;
		return action;
	}
	inquiry->wakes |= callee_is(explorer->world.code, callee, "syscall *futex*");
	return inquiry->wakes ? STOP_FOUND : STOP_AGAINST;
}

static const struct question in_turn = {.on_insn = turn_insn,
					.on_effect = turn_effect,
					.on_call = turn_call,
					.distrusts_shared = true};

static bool releases_at(struct inquiry *inquiry, uint32_t value)
{
	unsigned frame = inquiry->lock.frame;
	inquiry->works = inquiry->wakes = false;
	world_pin_word(&inquiry->explorer.world, inquiry->futex.address, sizeof(value), value);
	inquiry->climb = (struct climb){frame, frame + RELEASE_FRAMES, .done = &inquiry->wakes};
	explore_outwards(&inquiry->explorer, &in_turn, &inquiry->climb, STEPS_TO_RELEASE);
	return inquiry->wakes;
}

// The number being served is the futex, or half of it.
static const struct part {
	unsigned offset, size;
} parts[] = {{0, 4}, {0, 2}, {2, 2}};

static uint64_t part_of(uint32_t futex, struct part part)
{
	return low_bytes(futex >> 8 * part.offset, part.size);
}

static bool has_queue(const struct inquiry *inquiry, struct part part, uint64_t ahead)
{
	return is_ticket_out(inquiry->explorer.world.task, inquiry->futex.address + part.offset,
			     part.size, part_of(inquiry->futex.expected, part), ahead);
}

static bool has_drawn_ticket(const struct task *task, unsigned frame)
{
	for (size_t at = frame; at < task->trace.frames.count && at < frame + LOOP_FRAMES; at++)
		if (draws_ticket_before(&task->process->code, task->trace.frames.at[at].pc))
			return true;
	return false;
}

static bool awaits_ticket(struct inquiry *inquiry, struct test test)
{
	struct sleep_lock *lock = &inquiry->lock;
	uint32_t now = inquiry->futex.expected;
	for (const struct part *part = parts; part < parts + ARRAY_SIZE(parts); part++) {
		uint64_t ahead = low_bytes(test.against - test.seen, part->size);
		if (test.masks || test.seen != part_of(now, *part) ||
		    !has_queue(inquiry, *part, ahead))
			continue;
		lock->word = inquiry->futex.address + part->offset;
		lock->size = part->size;
		lock->style = WORD_COUNTS_UP;
		uint32_t served = now ^ (uint32_t)((test.seen ^ test.against) << 8 * part->offset);
		return has_drawn_ticket(inquiry->explorer.world.task, lock->frame) &&
		       releases_at(inquiry, served);
	}
	return false;
}

static bool awaits_readers(struct inquiry *inquiry, struct test test)
{
	struct sleep_lock *lock = &inquiry->lock;
	uint32_t now = inquiry->futex.expected;
	uint32_t drained = (uint32_t)(test.masks ? now & ~test.against : test.against);
	lock->word = inquiry->futex.address;
	lock->size = sizeof(now);
	lock->style = WORD_FALLS_TO_ZERO;
	// Its claim stays in the word.
	return test.seen == now && drained > LARGEST_STATE && drained != now && !(drained & ~now) &&
	       releases_at(inquiry, drained) && inquiry->works;
}

// Most sleepers are neither, and should cost no search and no stop.
static bool may_await_turn(const struct inquiry *inquiry)
{
	uint32_t now = inquiry->futex.expected;
	bool may = now > LARGEST_STATE && now != UINT32_MAX;
	for (size_t i = 0; i < ARRAY_SIZE(parts) && !may; i++)
		may = has_queue(inquiry, parts[i], 1);
	return may;
}

bool find_awaited_turn(const struct task *task, unsigned first_frame, struct sleep_lock *ret)
{
	struct inquiry inquiry = {.futex = futex_call_of(&task->sample.call)};
	explorer_init(&inquiry.explorer, &in_loop, task, 0);
	if (!may_await_turn(&inquiry))
		return false;
	for (unsigned frame = first_frame;
	     frame < first_frame + LOOP_FRAMES && frame < task->trace.frames.count &&
	     !task->trace.frames.at[frame].signal;
	     frame++) {
		inquiry.lock = (struct sleep_lock){.mode = MODE_EXCLUSIVE, .frame = frame};
		if (!loops_while(&inquiry, frame, inquiry.futex.expected))
			continue;
		for (size_t i = 0; i < inquiry.test_count; i++) {
			if (awaits_ticket(&inquiry, inquiry.tests[i]) ||
			    awaits_readers(&inquiry, inquiry.tests[i])) {
				*ret = inquiry.lock;
				return true;
			}
		}
	}
	ret->lacks_register |= inquiry.lacks_operand;
	return false;
}
