// A POSIX semaphore that is used as a lock: the waiter's code goes on to post the same one. Whoever
// has taken it is then found as for any lock that records no owner.
#include "infer/holds.h"
#include "locks/family.h"

static struct lock_rule rule_of(uint64_t semaphore)
{
	struct lock_rule rule = {0};
	rule_calls(&rule, semaphore, "sem_wait sem_timedwait* sem_clockwait* sem_trywait",
		   "sem_post");
	return rule;
}

static bool refine(const struct site *site, struct wait *wait)
{
	static const char question;
	const struct task *task = site->task;
	struct code *code = &site->process->code;
	uint64_t is_lock;
	if (wait->kind != &kind_semaphore || wait->detail)
		return false;
	if (!code_recall(code, &question, task->stack->hash, &is_lock)) {
		struct lock_rule rule = rule_of(wait->address);
		rule.once_taken = true;
		struct task waiting = *task;
		waiting.wait = *wait;
		struct hold hold = infer_hold(
			&waiting, &(struct sought_lock){&rule, wait->address, wait->size}, false,
			&(long){0});
		bool unsure =
			!hold.holds && hold.lacks_address && !task->sample.registers.has_flags;
		wait->wants_registers |= unsure;
		is_lock = unsure ? false
				 : code_remember(code, &question, task->stack->hash, hold.holds);
	}
	wait->kind = is_lock ? &kind_semaphore_lock : wait->kind;
	return is_lock;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)image;
	ret->state = LOCK_HELD;
	ret->rule = rule_of(wait->address);
	ret->unnamed_holders = HOLDERS_UNLIMITED;
	// Anyone may post it, and it does not say how many it lets in.
	ret->any_holder = ret->more_holders = true;
}

const struct lock_family semaphore_lock = {.refine = refine, .needs_image = true, .read = inspect};
