#include "capture/sample.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/param.h>

uint64_t moment_next(void)
{
	static atomic_uint_fast64_t last;
	return ++last;
}

// Returns how many of the first locks it has read.
static size_t read_together(struct lock_copy *locks, size_t count, struct target *target)
{
	enum { MOST = 256 };
	struct iovec local[MOST], remote[MOST];
	if (!target->ops->read_many || !count)
		return 0;
	count = MIN(count, MOST);
	for (size_t i = 0; i < count; i++) {
		local[i] = (struct iovec){locks[i].image, locks[i].size};
		remote[i] = (struct iovec){(void *)locks[i].address, locks[i].size};
	}
	size_t bytes = target->ops->read_many(target, local, remote, count), done = 0;
	for (; done < count && locks[done].size <= bytes; done++)
		bytes -= locks[done].size;
	return done;
}

void lock_copies_read(lock_copies *locks, struct target *target)
{
	for (size_t at = 0; at < locks->count;) {
		struct lock_copy *first = &locks->at[at];
		uint64_t moment = moment_next();
		size_t done =
			read_together(first, locks->count - at, target)
				?: target_read(target, first->address, first->image, first->size);
		first->moment = 0;
		for (size_t i = 0; i < done; i++)
			first[i].moment = moment;
		at += done ?: 1;
	}
}

const struct lock_copy *lock_copies_find(const lock_copies *locks, uint64_t address, size_t size)
{
	vec_each (lock, locks)
		if (lock->address == address && lock->size == size && lock->moment)
			return lock;
	return NULL;
}

void lock_copies_plan(lock_copies *locks, uint64_t address, size_t size)
{
	vec_each (lock, locks)
		if (lock->address == address && lock->size == size)
			return;
	vec_push(locks, (struct lock_copy){.address = address, .size = size});
}

struct sample sample_following(const struct sample *last, double time)
{
	struct sample next = {.moment = moment_next(),
			      .time = time,
			      .tid = last->tid,
			      .inner_tid = last->inner_tid,
			      .state = last->state,
			      .rt_priority = last->rt_priority,
			      .stop_signal = last->stop_signal,
			      .counters = last->counters,
			      .sleeps = last->sleeps,
			      .parked_since = last->parked_since,
			      .blocked = last->blocked,
			      .continues = last->blocked,
			      .stack_bytes = last->stack_bytes,
			      .call = last->call,
			      .registers = last->registers};
	__builtin_memcpy(next.name, last->name, sizeof(next.name));
	return next;
}

void sample_deinit(struct sample *sample)
{
	stack_copy_deinit(&sample->copy);
	if (sample->frames)
		trace_deinit(sample->frames);
	free(sample->frames);
	sample->frames = NULL;
	vec_free(&sample->locks);
}

bool call_was_interrupted(const struct stopped_state *state)
{
	return state->call_result <= -ERESTARTSYS && state->call_result >= -ERESTART_RESTARTBLOCK;
}

bool call_was_asleep(const struct stopped_state *state)
{
	return state->call.id != CALL_NONE &&
	       (call_was_interrupted(state) ||
		(state->call_result == -EINTR && state->call.id != CALL_FUTEX));
}

void sample_set_stopped(struct sample *sample, const struct stopped_state *state)
{
	sample->call = state->call;
	sample->registers = state->registers;
	sample->restarting = !sample->blocked && call_was_interrupted(state);
}

void sample_copy_stack(struct sample *sample, struct target *target, size_t bytes)
{
	sample->stack_bytes = bytes;
	stack_copy_take(&sample->copy, target, sample->registers.value[target->arch->stack_pointer],
			bytes);
}

struct futex_call futex_call_of(const struct syscall_state *call)
{
	enum { LOCK_PI2 = 13 }; // newer than some kernel headers
	int op = (int)call->args[1] & FUTEX_CMD_MASK;
	if (op == LOCK_PI2)
		op = FUTEX_LOCK_PI;
	if (call->id != CALL_FUTEX || (op != FUTEX_WAIT && op != FUTEX_WAIT_BITSET &&
				       op != FUTEX_LOCK_PI && op != FUTEX_WAIT_REQUEUE_PI))
		return (struct futex_call){0};
	return (struct futex_call){.waiting = true,
				   .op = op,
				   .is_private = call->args[1] & FUTEX_PRIVATE_FLAG,
				   .timed = call->args[3] != 0,
				   .address = call->args[0],
				   .expected = (uint32_t)call->args[2]};
}
