// Opening a FIFO, which waits until someone opens its other end. Nothing says who will.
#include <fcntl.h>
#include <stdio.h>

#include "locks/kernel/kernel_wait.h"
#include "model/keyed.h"

// By where the kernel has it asleep. To look at the file itself could block us as well.
static bool recognise(const struct site *site, struct wait *ret)
{
	const struct task *task = site->task;
	char path[MAX_OPENED_PATH];
	if (!site->process->host || !task->sample.blocked || !task_opened_path(task, path) ||
	    !host_wchan_matches(site->process->host, task->sample.tid,
				"wait_for_partner fifo_open"))
		return false;
	const struct syscall_state *call = &task->sample.call;
	ret->kind = &kind_unopened_fifo;
	ret->layout = (int)call->args[call->id == CALL_OPEN ? 1 : 2] & O_ACCMODE;
	ret->file.tid = task->sample.tid;
	ret->key =
		key_text((uint64_t)site->process->target->pid << 2 | (uint64_t)ret->layout, path);
	return true;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)image;
	const struct task *task = process_task(ret->process, wait->file.tid);
	_Static_assert(sizeof(ret->name) >= MAX_OPENED_PATH, "a name has room for a path");
	if (task)
		task_opened_path(task, ret->name);
	reading_detail(ret, wait->kind->detail);
	reading_note(ret, "nobody has it open for %s",
		     wait->layout == O_RDONLY ? "writing" : "reading");
	ret->doing = "blocked opening the FIFO";
	ret->any_holder = ret->more_holders = true;
}

const struct lock_family kernel_fifo = {.recognise_nameless = recognise, .read = inspect};
