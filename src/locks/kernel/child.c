// waitpid and its like, and the parent of a vfork. Any thread of a matching child can end the wait.
#include <linux/kcmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/hash.h"
#include "locks/kernel/kernel_wait.h"

enum { MAX_CHILDREN = 256, BY_PIDFD = 3 };
// The wait's layout; its partner is the id. Ours is our id for a child, the others the target's.
enum { ANY, ANY_OR_TRACEE, GROUP, INNER_PID, OUR_PID, VFORK };

static bool choose(struct wait *wait, int which, pid_t id)
{
	wait->layout = which;
	wait->partner = (uint64_t)id;
	return true;
}

static bool choose_group(const struct site *site, struct wait *wait, pid_t group)
{
	AUTO_FREE char *status =
		group ? NULL : host_status(site->process->host, site->task->sample.tid);
	return choose(wait, GROUP,
		      status ? proc_id_at_level(status, "NSpgid", proc_namespace_level(status))
			     : group);
}

static bool choose_any(struct wait *wait, uint64_t options)
{
	return choose(wait, options & __WALL ? ANY_OR_TRACEE : ANY, 0);
}

static bool recognise_wait4(const struct site *site, struct wait *ret)
{
	const uint64_t *args = site->task->sample.call.args;
	pid_t id = (pid_t)args[0];
	if (id == -1)
		return choose_any(ret, args[2]);
	return id > 0 ? choose(ret, INNER_PID, id)
		      : id >= -LARGEST_TID && choose_group(site, ret, -id);
}

static bool recognise_waitid(const struct site *site, struct wait *ret)
{
	const uint64_t *args = site->task->sample.call.args;
	int type = (int)args[0], id = (int)args[1];
	if (type == BY_PIDFD) {
		AUTO_FREE char *info = host_fdinfo(site->process->host, site->task->sample.tid, id);
		return info && choose(ret, OUR_PID, (pid_t)proc_number(info, "Pid", 0));
	}
	return type == P_PID	? choose(ret, INNER_PID, id)
	       : type == P_PGID ? choose_group(site, ret, id)
				: choose_any(ret, args[3]);
}

// Its child is the youngest, and still runs in the parent's memory.
static bool recognise_vfork(const struct site *site, struct wait *ret)
{
	pid_t tid = site->task->sample.tid;
	const struct host *host = site->process->host;
	if (!host || !site->task->sample.blocked)
		return false;
	pid_list children = {0};
	host_thread_children(host, site->process->target->pid, tid, &children);
	pid_t child = children.count ? *vec_last(&children) : 0;
	vec_free(&children);
	if (!child)
		return false;
	long differs = host->ops->kcmp(host, tid, child, KCMP_VM, 0, 0);
	if (differs < 0)
		differs = !host_wchan_matches(host, tid, "*vfork* kernel_clone *do_fork");
	ret->detail = "vfork";
	return !differs && choose(ret, VFORK, child);
}

static void complete(const struct site *site, struct wait *ret)
{
	if (ret->layout == INNER_PID && site->task->sample.inner_tid == site->task->sample.tid)
		ret->layout = OUR_PID;
	ret->kind = &kind_child;
	ret->key = hash_mix(hash_mix((uint64_t)ret->layout + 1, ret->partner),
			    (uint64_t)site->process->target->pid);
}

void wait_for_child(const struct site *site, pid_t inner_pid, struct wait *ret)
{
	ret->family = &kernel_child;
	choose(ret, INNER_PID, inner_pid);
	complete(site, ret);
}

static bool recognise(const struct site *site, struct wait *ret)
{
	enum syscall_id call = site->task->sample.call.id;
	bool found = false;
	if (call == CALL_VFORK || call == CALL_CLONE)
		found = recognise_vfork(site, ret);
	else if ((call == CALL_WAIT4 || call == CALL_WAITID) && site_sleeps_in_kernel(site))
		found = call == CALL_WAIT4 ? recognise_wait4(site, ret)
					   : recognise_waitid(site, ret);
	complete(site, ret);
	return found;
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	struct process_state *process = ret->process;
	(void)image;
	pid_t pid = process->target->pid, id = (pid_t)wait->partner;
	const char *field = wait->layout == GROUP	? "NSpgid"
			    : wait->layout == INNER_PID ? "NSpid"
							: NULL;
	// A child may be in a deeper namespace than its parent, whose own level counts.
	AUTO_FREE char *own_status = field ? host_status(process->host, pid) : NULL;
	unsigned level = proc_namespace_level(own_status);
	pid_list children = {0};
	if (wait->layout >= OUR_PID)
		vec_push(&children, id);
	else
		host_children(process->host, pid, &children);
	// A debugger also waits for threads that are not its children.
	ret->more_holders = wait->layout == ANY_OR_TRACEE || children.count > MAX_CHILDREN;
	for (size_t i = 0; i < children.count && i < MAX_CHILDREN; i++) {
		AUTO_FREE char *status = host_status(process->host, children.at[i]);
		if (status && field && proc_id_at_level(status, field, level) != id)
			continue;
		const char *state = status ? proc_field(status, "State") : NULL;
		if (!state || proc_number(status, "PPid", 0) != pid ||
		    (strchr("ZX", *state) && proc_number(status, "Threads", 1) <= 1))
			ret->more_holders = true; // it has just ended the wait
		else
			reading_process(ret, children.at[i], MODE_EXCLUSIVE, NULL);
	}
	vec_free(&children);
	ret->any_holder = wait->layout < INNER_PID;
	if (ret->any_holder)
		snprintf(ret->name, sizeof(ret->name), "children of %d", pid);
	else if (ret->claims.count)
		snprintf(ret->name, sizeof(ret->name), "child %d", ret->claims.at->pid);
}

const struct lock_family kernel_child = {.recognise_nameless = recognise, .read = inspect};
