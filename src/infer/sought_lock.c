#include "infer/sought_lock.h"

#include "infer/calls.h"

enum { POINTER_ARGUMENTS = 3, WRAPPER_STEPS = 32 };

bool is_release(const struct lock_rule *rule, const struct write *write)
{
	// A wider store is setting up or wiping the object.
	if (write->after.known < 8 || write->size > rule->word_size)
		return false;
	uint64_t before = write->before.bits, after = write->after.bits;
	switch (rule->style) {
	case WORD_RISES_TO_ONE:
		return after == 1;
	case WORD_COUNTS_UP:
		return write->before.known == 8 && after == low_bytes(before + 1, write->size);
	default:
		// Clearing the top bits of a word that nobody holds only wakes its waiters.
		if (write->insn->op == INSN_COMPARE_EXCHANGE && write->before.known == 8 &&
		    before != rule->value && !(before & ~(3ULL << (8 * write->size - 2))))
			return false;
		// Swapping 1 into a word of 2 lowers it too, but that is how some locks are tried.
		if (write->insn->op == INSN_EXCHANGE && after && before <= 2)
			return false;
		return write->before.known == 8
			       ? after < before || (!after && write->insn->op == INSN_MOVE)
			       : !after;
	}
}

bool points_near_lock(const struct sought_lock *lock, struct value pointer, uint64_t reach)
{
	return pointer.known == 8 && pointer.bits - (lock->address - reach) < reach + lock->size;
}

struct value handle_given(const struct lock_rule *rule, const struct machine *machine)
{
	return rule->handle_argument < 0 ? value_of(rule->handle)
					 : machine_argument(machine, rule->handle_argument);
}

bool is_given_lock(const struct sought_lock *lock, const struct machine *machine, uint64_t reach)
{
	for (int i = 0; i < POINTER_ARGUMENTS; i++)
		if (points_near_lock(lock, machine_argument(machine, i), reach))
			return true;
	return false;
}

bool is_in_plain_sight(const struct explorer *explorer)
{
	return explorer->depth == 0 ||
	       (explorer->depth == 1 &&
		explorer->entered_at - explorer->steps_left < WRAPPER_STEPS);
}

bool is_in_rule_call(struct code *code, const struct lock_rule *rule, uint64_t address)
{
	return rule->releases && (code_is_in(code, address, rule->releases) ||
				  code_is_in(code, address, rule->acquires));
}

bool may_work_lock(struct code *code, const struct lock_rule *rule, struct callee callee)
{
	if (callee_is(code, callee, rule->acquires) || callee_is(code, callee, rule->releases))
		return true;
	// Each of these serves one kind of lock, and that kind's rule names them all.
	return callee_is_lock_like(code, callee) &&
	       !callee_is(code, callee, "pthread_mutex_* pthread_rwlock_*");
}
