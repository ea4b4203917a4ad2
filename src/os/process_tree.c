#include "os/process_tree.h"

#include <string.h>

bool pid_list_has(const pid_list *list, pid_t id)
{
	vec_each (member, list)
		if (*member == id)
			return true;
	return false;
}

pid_t host_parent_of(const struct host *host, pid_t pid)
{
	struct proc_stat stat;
	return host_stat(host, pid, &stat) ? stat.parent : 0;
}

bool host_is_ancestor(const struct host *host, pid_t ancestor, pid_t pid)
{
	enum { MAX_GENERATIONS = 64 };
	for (int steps = 0; pid && pid != ancestor && steps < MAX_GENERATIONS; steps++)
		pid = host_parent_of(host, pid);
	return pid == ancestor;
}

// For a kernel without CONFIG_PROC_CHILDREN.
static void children_by_parent(const struct host *host, pid_t pid, pid_list *ret)
{
	pid_list all = {0};
	host_list(host, &all, "/proc");
	vec_each (other, &all)
		if (host_parent_of(host, *other) == pid)
			vec_push(ret, *other);
	vec_free(&all);
}

static bool kernel_lists_children(const struct host *host)
{
	return host_file(host, &(struct open_file){0}, "/proc/thread-self/children");
}

static void read_children(const struct host *host, pid_t pid, pid_t tid, pid_list *ret)
{
	AUTO_FREE char *text = host_read(host, "/proc/%d/task/%d/children", pid, tid);
	char *at = text;
	for (long child; at && (child = strtol(at, &at, 10)) > 0;)
		vec_push(ret, (pid_t)child);
}

void host_thread_children(const struct host *host, pid_t pid, pid_t tid, pid_list *ret)
{
	if (kernel_lists_children(host))
		read_children(host, pid, tid, ret);
	else
		children_by_parent(host, pid, ret);
}

void host_children(const struct host *host, pid_t pid, pid_list *ret)
{
	enum { MANY_THREADS = 64 };
	pid_list ids = {0};
	struct proc_stat stat;
	// Each thread lists its own children, so it can be quicker to ask every process for its
	// parent.
	if (!kernel_lists_children(host) ||
	    (host_stat(host, pid, &stat) && stat.threads > MANY_THREADS &&
	     host_list(host, &ids, "/proc") && 2 * ids.count < (size_t)stat.threads))
		children_by_parent(host, pid, ret);
	else if (host_list(host, &ids, "/proc/%d/task", pid))
		vec_each (tid, &ids)
			read_children(host, pid, *tid, ret);
	vec_free(&ids);
}

bool host_add_descendants(const struct host *host, pid_list *list, size_t limit)
{
	pid_list children = {0};
	bool whole = true;
	for (size_t i = 0; i < list->count && whole; i++) {
		children.count = 0;
		host_children(host, list->at[i], &children);
		for (size_t j = 0; j < children.count && whole; j++) {
			if (pid_list_has(list, children.at[j]))
				continue;
			whole = list->count < limit;
			if (whole)
				vec_push(list, children.at[j]);
		}
	}
	vec_free(&children);
	return whole;
}

pid_t host_process_of(const struct host *host, pid_t tid)
{
	AUTO_FREE char *status = host_status(host, tid);
	const char *state = status ? proc_field(status, "State") : NULL;
	return state && !strchr("ZX", *state) ? (pid_t)proc_number(status, "Tgid", 0) : 0;
}

pid_t host_find_thread(const struct host *host, pid_t pid, pid_t inner_tid)
{
	pid_list tids = {0};
	pid_t found = 0;
	host_list(host, &tids, "/proc/%d/task", pid);
	for (size_t i = 0; i < tids.count && !found; i++) {
		AUTO_FREE char *status = host_status(host, tids.at[i]);
		if (status && proc_inner_id(status) == inner_tid)
			found = tids.at[i];
	}
	vec_free(&tids);
	return found;
}
