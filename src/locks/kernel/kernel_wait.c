#include "locks/kernel/kernel_wait.h"

#include <fcntl.h>

#include "base/text.h"

bool site_sleeps_in_kernel(const struct site *site)
{
	const struct task *task = site->task;
	if (!site->process->census || !task->sample.blocked || task->sample.state != THREAD_PARKED)
		return false;
	// A frozen cgroup's threads look parked, but do not wake when their wait ends.
	char where[64];
	proc_read(AT_FDCWD, where, sizeof(where), "/proc/%d/wchan", task->sample.tid);
	return !name_matches(where, "*freezer* *refrigerator* get_signal*");
}

bool site_names_file(const struct site *site, struct wait *wait)
{
	wait->file.tid = site->task->sample.tid;
	wait->file.fd = (int)site->task->sample.call.args[0];
	return site->process->census &&
	       proc_open_file(wait->file.tid, wait->file.fd, &wait->file.open);
}

char *opening_info(const struct opening *opening, struct file_id file)
{
	struct open_file now;
	if (!proc_open_file(opening->tid, opening->fd, &now) || now.id.device != file.device ||
	    now.id.inode != file.inode)
		return NULL;
	return proc_fdinfo(opening->tid, opening->fd);
}

void reading_process(struct reading *reading, pid_t pid, enum lock_mode mode, const char *reason)
{
	if (!reading->claims.count || vec_last(&reading->claims)->pid != pid)
		vec_push(&reading->claims,
			 (struct claim){.pid = pid, .mode = mode, .reason = reason});
}
