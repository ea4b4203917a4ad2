// musl's pthread_cond_t. A waiter sleeps on a list node in its own frame, and the node does not
// lead back to the condvar, so we look among the pointers that the frame keeps.
#include <stddef.h>

#include "locks/musl/musl.h"

struct condvar {
	uint64_t shared; // 0, or all ones
	uint64_t head;	 // when shared: a sequence number, which is the futex, and a count
	uint32_t clock, unused[3], lock, padding;
	uint64_t tail;
};

struct node {
	uint64_t previous, next;
	uint32_t state, futex;
};

enum { NODE_SIGNALLED = 1, NODE_ASLEEP = 2, MAX_CLOCK = 16, MAX_NODES = 4096 };

static bool read_condvar(struct target *target, uint64_t address, struct condvar *ret)
{
	return address % 8 == 0 && target_read(target, address, ret, sizeof(*ret)) &&
	       !ret->shared && ret->clock < MAX_CLOCK && ret->lock <= 2 && !ret->head == !ret->tail;
}

static bool has_waiters(struct target *target, uint64_t address)
{
	struct condvar condvar;
	struct node head, tail;
	return read_condvar(target, address, &condvar) &&
	       target_read(target, condvar.head, &head, sizeof(head)) && !head.previous &&
	       head.futex == NODE_ASLEEP &&
	       target_read(target, condvar.tail, &tail, sizeof(tail)) && !tail.next &&
	       tail.futex == NODE_ASLEEP;
}

static bool lists(struct target *target, uint64_t address, uint64_t wanted)
{
	struct condvar condvar;
	struct node node = {.next = read_condvar(target, address, &condvar) ? condvar.head : 0};
	for (int i = 0; i < MAX_NODES && node.next != wanted; i++)
		if (!target_read(target, node.next, &node, sizeof(node)))
			return false;
	return node.next == wanted;
}

// Lists can be long, so one is walked only when the frame points at several.
static uint64_t find_condvar(struct target *target, const struct frame_values *values,
			     uint64_t node)
{
	uint64_t found = 0;
	for (size_t i = 0; i < values->count; i++)
		if (values->at[i] != found && has_waiters(target, values->at[i]) &&
		    (!found || !lists(target, found, node)))
			found = values->at[i];
	return found;
}

// The frame keeps its first two arguments side by side.
static uint64_t mutex_after(struct process_state *process, const struct frame_values *values,
			    size_t index, struct musl_mutex *ret)
{
	bool paired = index >= values->in_registers && index + 1 < values->count &&
		      values->at[index + 1] - values->at[index] >= sizeof(struct condvar);
	return paired && musl_read_mutex(process, values->at[index + 1], ret)
		       ? values->at[index + 1]
		       : 0;
}

// A broadcast wakes one thread. The others sleep on as they were, queued for the mutex.
static bool queued_for_mutex(struct process_state *process, const struct frame_values *values,
			     struct wait *ret)
{
	for (size_t i = 0; i < values->count; i++) {
		struct condvar condvar;
		struct musl_mutex mutex;
		uint64_t address = mutex_after(process, values, i, &mutex);
		if (address && mutex.waiters &&
		    read_condvar(process->target, values->at[i], &condvar)) {
			musl_wait_for_mutex(ret, address);
			ret->timed = false;
			return true;
		}
	}
	return false;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)image;
	ret->mutex = wait->partner;
}

// A broadcast changes what a thread waits for without waking it.
static void revisit(const struct task *task, struct wait *wait)
{
	struct node node;
	if (!wait->layout &&
	    target_read(task->process->target,
			futex_call_of(&task->sample.call).address - offsetof(struct node, futex),
			&node, sizeof(node)) &&
	    node.state == NODE_SIGNALLED)
		wait->family = NULL;
}

bool musl_condvar_wait(const struct musl_site *at, struct wait *ret)
{
	static const struct lock_family family = {
		.revisit = revisit, .needs_image = true, .read = inspect};
	const struct site *site = at->site;
	struct target *target = site->process->target;
	uint64_t futex = site->futex.address;
	uint64_t node_address = futex - offsetof(struct node, futex);
	struct node node = {0};
	bool shared =
		at->in_timedwait && !site->futex.is_private &&
		pointer_at(site->process, futex - offsetof(struct condvar, head)) == UINT64_MAX;
	if (!shared && (site->futex.expected != NODE_ASLEEP ||
			!frame_contains(site->task, at->frame + 1, futex) ||
			!target_read(target, node_address, &node, sizeof(node))))
		return false;

	struct frame_values values = musl_frame_values(site->task, at->frame + 1);
	if (node.state == NODE_SIGNALLED && queued_for_mutex(site->process, &values, ret))
		return true;
	uint64_t address = shared ? futex - offsetof(struct condvar, head)
				  : find_condvar(target, &values, node_address);
	ret->family = &family;
	ret->layout = shared;
	wait_on(ret, &kind_condvar, address ?: futex,
		address ? sizeof(struct condvar) : sizeof(uint32_t));
	struct musl_mutex mutex;
	for (size_t i = 0; address && i < values.count && !ret->partner; i++)
		if (values.at[i] == address)
			ret->partner = mutex_after(site->process, &values, i, &mutex);
	return at->in_timedwait;
}
