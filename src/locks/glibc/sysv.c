// System V semaphores. The kernel remembers the last process to operate on one. That has it if the
// semaphore is a lock, as SEM_UNDO shows, and is taken. Otherwise it is only a note.
#include <stdio.h>
#include <sys/param.h>
#include <sys/sem.h>

#include "base/hash.h"
#include "base/intern.h"
#include "locks/family.h"
#include "os/process_tree.h"

enum layout { FOREIGN, OURS }; // its IPC namespace
enum { MAX_OPERATIONS = 64 };

// The first of a call's operations that cannot go ahead, as far as we can tell.
static struct sembuf blocking_step(const struct task *task, int set, bool ours)
{
	const struct host *host = task->process->host;
	struct sembuf operations[MAX_OPERATIONS];
	size_t count = MIN((uint32_t)task->sample.call.args[2], MAX_OPERATIONS);
	if (!count ||
	    !task_read(task, task->sample.call.args[1], operations, count * sizeof(*operations)))
		return (struct sembuf){0};
	for (const struct sembuf *step = operations; step < operations + count; step++) {
		int value = ours ? host->ops->semctl(host, set, step->sem_num, GETVAL) : -1;
		if (step->sem_op ? step->sem_op < 0 && value + step->sem_op < 0 : value != 0)
			return *step;
	}
	return operations[0];
}

static bool recognise_nameless(const struct site *site, struct wait *ret)
{
	const struct syscall_state *call = &site->task->sample.call;
	if (call->id != CALL_SEMOP && call->id != CALL_SEMTIMEDOP)
		return false;
	const struct host *host = site->process->host;
	uint64_t namespace = 0;
	ret->layout = host && host_shares_ipc_namespace(host, site->task->sample.tid, &namespace)
			      ? OURS
			      : FOREIGN;
	int set = (int)call->args[0];
	struct sembuf step = blocking_step(site->task, set, ret->layout == OURS);
	unsigned number = step.sem_num;
	char text[64];
	snprintf(text, sizeof(text), "System V semaphore %d[%u]", set, number);
	// Locks are also taken by waiting for zero and then adding one.
	ret->kind = step.sem_op < 0
			    ? step.sem_flg & SEM_UNDO ? &kind_sysv_lock : &kind_sysv_semaphore
		    : (uint32_t)call->args[2] > 1 ? &kind_sysv_lock
						  : &kind_sysv_semaphore;
	ret->name = intern(text);
	ret->timed = call->id == CALL_SEMTIMEDOP && call->args[3];
	ret->partner = (uint64_t)(uint32_t)set << 32 | number;
	ret->key = hash_mix(hash_mix(1, namespace), ret->partner);
	return true;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)image;
	const struct host *host = ret->process->host;
	ret->any_holder = ret->more_holders = true;
	ret->doing = wait->kind == &kind_sysv_lock ? "waiting for" : "waiting on";
	// Without SEM_UNDO, a lock looks like a queue of work.
	ret->awaits_answer = true;
	ret->advice = wait->kind == &kind_sysv_lock
			      ? NULL
			      : "see 'ipcs -s -i' with its id, and whoever should raise it";
	if (wait->layout != OURS)
		return;
	int set = (int)(wait->partner >> 32), number = (uint16_t)wait->partner;
	int value = host->ops->semctl(host, set, number, GETVAL),
	    last = host->ops->semctl(host, set, number, GETPID);
	if (wait->kind == &kind_sysv_lock && value >= 0 && host_process_of(host, last)) {
		ret->state = LOCK_HELD;
		vec_push(&ret->claims,
			 (struct claim){.pid = last,
					.evidence = EVIDENCE_INFERRED,
					.reason = "it was the last to operate on it"});
	} else if (value >= 0 && last > 0)
		reading_note(ret, "value %d; pid %d was the last to operate on it", value, last);
	else if (value >= 0)
		reading_note(ret, "value %d", value);
}

const struct lock_family glibc_sysv = {.recognise_nameless = recognise_nameless, .read = inspect};
