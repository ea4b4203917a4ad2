#include "sampler/activity.h"

#include <fcntl.h>
#include <stdio.h>

int activity_open(int task_fd, pid_t tid)
{
	char path[32];
	snprintf(path, sizeof(path), "%d/schedstat", tid);
	return openat(task_fd, path, O_RDONLY | O_CLOEXEC);
}

bool activity_read(int fd, struct activity *ret)
{
	char text[96], *at = text;
	ssize_t length = pread(fd, text, sizeof(text) - 1, 0);
	if (length <= 0)
		return false;
	text[length] = '\0';
	ret->run_ns = strtoull(at, &at, 10);
	ret->queued_ns = strtoull(at, &at, 10);
	ret->slices = strtoull(at, &at, 10);
	ret->lacks_times = false;
	return ret->slices != 0;
}

// For kernels that keep no schedstat. Its counts move only as a thread leaves the CPU, so
// callers must also see that it is still blocked.
static bool read_switches(int task_fd, pid_t tid, struct activity *ret)
{
	AUTO_FREE char *status = proc_read_all(task_fd, MAX_PROC_TEXT, "%d/status", tid);
	static uint64_t never_equal;
	const char *state = status ? proc_field(status, "State") : NULL;
	if (!state)
		return false;
	*ret = (struct activity){
		.run_ns = *state == 'R' ? ++never_equal : 0,
		.slices = (uint64_t)(proc_number(status, "voluntary_ctxt_switches", 0) +
				     proc_number(status, "nonvoluntary_ctxt_switches", 0)),
		.lacks_times = true};
	return true;
}

bool task_read_activity(struct sampler *sampler, struct task *task, struct activity *ret)
{
	int task_fd = observed_of(task)->live->task_fd;
	if (task->activity_fd < 0) {
		task->activity_fd = activity_open(task_fd, task->sample.tid);
		sampler->descriptors_left -= task->activity_fd >= 0;
	}
	bool counted = task->activity_fd >= 0 && activity_read(task->activity_fd, ret);
	// A file that fails is opened afresh: in an exec, another thread takes the main one's id.
	if (task->activity_fd >= 0 && (!counted || sampler->descriptors_left < 0)) {
		close(task->activity_fd);
		task->activity_fd = -1;
		sampler->descriptors_left++;
	}
	if (counted && task->sample.blocked && !task->activity.slices &&
	    ret->run_ns == task->activity.run_ns)
		task->activity = *ret; // what was read ahead lacks the other counts
	return counted || read_switches(task_fd, task->sample.tid, ret);
}

uint64_t task_count_sleeps(const struct task *task)
{
	AUTO_FREE char *status = proc_read_all(observed_of(task)->live->task_fd, MAX_PROC_TEXT,
					       "%d/status", task->sample.tid);
	return status ? (uint64_t)proc_number(status, "voluntary_ctxt_switches", 0) : 0;
}

void task_note_sleeps(struct task *task)
{
	struct activity now;
	if (task->sample.blocked && !task->activity.slices)
		task_read_activity(observed_of(task)->sampler, task, &now);
	task->sleeps = task->sample.blocked && task->activity_fd >= 0 ? task_count_sleeps(task) : 0;
	if (task->sleeps &&
	    !(activity_read(task->activity_fd, &now) && same_activity(now, task->activity)))
		task->sleeps = 0;
}
