#include "locks/kernel/kernel_wait.h"

bool site_sleeps_in_kernel(const struct site *site)
{
	const struct task *task = site->task;
	return site->process->host && task->sample.blocked && task->sample.state == THREAD_PARKED &&
	       !host_is_frozen(site->process->host, task->sample.tid);
}

bool site_names_file(const struct site *site, struct wait *wait)
{
	wait->file.tid = site->task->sample.tid;
	wait->file.fd = (int)site->task->sample.call.args[0];
	return site->process->host &&
	       host_open_file(site->process->host, wait->file.tid, wait->file.fd, &wait->file.open);
}

char *opening_info(const struct host *host, const struct opening *opening, struct file_id file)
{
	struct open_file now;
	if (!host_open_file(host, opening->tid, opening->fd, &now) ||
	    now.id.device != file.device || now.id.inode != file.inode)
		return NULL;
	return host_fdinfo(host, opening->tid, opening->fd);
}

void reading_process(struct reading *reading, pid_t pid, enum lock_mode mode, const char *reason)
{
	if (!reading->claims.count || vec_last(&reading->claims)->pid != pid)
		vec_push(&reading->claims,
			 (struct claim){.pid = pid, .mode = mode, .reason = reason});
}
