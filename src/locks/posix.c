#include "locks/posix.h"

#include <stdio.h>

#include "base/intern.h"

void reading_attributes(struct reading *reading, struct mutex_attributes mutex)
{
	const char *const words[] = {mutex.recursive ? "recursive" : NULL,
				     mutex.errorcheck ? "errorcheck" : NULL,
				     mutex.adaptive ? "adaptive" : NULL,
				     mutex.robust ? "robust" : NULL,
				     mutex.inherits ? "priority-inheritance" : NULL,
				     mutex.protects ? "priority-protected" : NULL,
				     mutex.shared ? "process-shared" : NULL};
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		reading_detail(reading, words[i]);
	reading->owner_must_release = mutex.recursive || mutex.errorcheck || mutex.robust ||
				      mutex.inherits || mutex.protects;
}

void reading_abandoned(struct reading *reading)
{
	vec_push(&reading->claims,
		 (struct claim){.gone = true,
				.reason = "exited or was cancelled without unlocking it"});
}

void reading_arrivals(struct reading *reading, uint32_t arrived, uint32_t size)
{
	if (arrived < size && size <= LARGEST_TID)
		reading_note(reading, "%u of %u threads arrived, %u missing", arrived, size,
			     size - arrived);
}

void reading_join(struct reading *reading, uint32_t word, uint32_t inner_tid)
{
	if (!word) {
		reading->state = LOCK_FREE;
		reading_note(reading, "the thread has ended");
	} else if (inner_tid && inner_tid <= LARGEST_TID) {
		reading->state = LOCK_HELD;
		reading_owner(reading, inner_tid);
		if (!process_inner_task(reading->process, (pid_t)inner_tid))
			reading->claims.at->reason = "does not exist";
	}
}

void reading_initialiser(struct reading *reading, const struct wait *once,
			 bool (*is_initialising)(const struct task *task, const struct wait *once))
{
	vec_each (task, &reading->process->tasks)
		if (is_initialising(*task, once))
			reading_infer(reading, *task, MODE_EXCLUSIVE,
				      "it is running the initialiser");
	if (reading->claims.count != 1) {
		reading->claims.count = 0;
		reading_note(reading, "no thread was seen running the initialiser");
	}
}

const char *stream_name(const struct task *task, uint32_t fd, bool standard)
{
	static const char *const names[] = {"FILE stdin", "FILE stdout", "FILE stderr"};
	if (fd > INT32_MAX)
		return "FILE without a descriptor";
	if (standard && fd < ARRAY_SIZE(names))
		return names[fd];
	char path[201], name[240];
	const struct host *host = task->process->host;
	if (host && host_fd_path(host, task->sample.tid, (int)fd, path, sizeof(path)))
		snprintf(name, sizeof(name), "FILE fd %u (%s)", fd, path);
	else
		snprintf(name, sizeof(name), "FILE fd %u", fd);
	return intern(name);
}
