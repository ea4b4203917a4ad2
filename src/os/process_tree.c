#include "os/process_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum { MAX_MAPS_BYTES = 16 << 20 };

char *proc_status(pid_t id)
{
	return proc_read_all(AT_FDCWD, MAX_PROC_TEXT, "/proc/%d/status", id);
}

bool proc_list_path(pid_list *ret, const char *path_format, ...)
{
	va_list args;
	va_start(args, path_format);
	AUTO_FREE char *path = vformat_string(path_format, args);
	va_end(args);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ret->count = 0;
	return fd >= 0 && proc_list(fd, ret);
}

bool pid_list_has(const pid_list *list, pid_t id)
{
	vec_each (member, list)
		if (*member == id)
			return true;
	return false;
}

// For a kernel without CONFIG_PROC_CHILDREN.
static void children_by_parent(pid_t pid, pid_list *ret)
{
	pid_list all = {0};
	proc_list_path(&all, "/proc");
	vec_each (other, &all) {
		struct proc_stat stat;
		if (proc_read_stat(AT_FDCWD, *other, &stat) && stat.parent == pid)
			vec_push(ret, *other);
	}
	vec_free(&all);
}

static bool kernel_lists_children(void)
{
	return access("/proc/thread-self/children", F_OK) == 0;
}

static void read_children(pid_t pid, pid_t tid, pid_list *ret)
{
	AUTO_FREE char *text =
		proc_read_all(AT_FDCWD, MAX_PROC_TEXT, "/proc/%d/task/%d/children", pid, tid);
	char *at = text;
	for (long child; at && (child = strtol(at, &at, 10)) > 0;)
		vec_push(ret, (pid_t)child);
}

void proc_thread_children(pid_t pid, pid_t tid, pid_list *ret)
{
	if (kernel_lists_children())
		read_children(pid, tid, ret);
	else
		children_by_parent(pid, ret);
}

void proc_children(pid_t pid, pid_list *ret)
{
	enum { MANY_THREADS = 64 };
	pid_list ids = {0};
	struct proc_stat stat;
	// Each thread lists its own children, so it can be quicker to ask every process for its
	// parent.
	if (!kernel_lists_children() ||
	    (proc_read_stat(AT_FDCWD, pid, &stat) && stat.threads > MANY_THREADS &&
	     proc_list_path(&ids, "/proc") && 2 * ids.count < (size_t)stat.threads))
		children_by_parent(pid, ret);
	else if (proc_list_path(&ids, "/proc/%d/task", pid))
		vec_each (tid, &ids)
			read_children(pid, *tid, ret);
	vec_free(&ids);
}

bool proc_add_descendants(pid_list *list, size_t limit)
{
	pid_list children = {0};
	bool whole = true;
	for (size_t i = 0; i < list->count && whole; i++) {
		children.count = 0;
		proc_children(list->at[i], &children);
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

pid_t proc_process_of(pid_t tid)
{
	AUTO_FREE char *status = proc_status(tid);
	const char *state = status ? proc_field(status, "State") : NULL;
	return state && !strchr("ZX", *state) ? (pid_t)proc_number(status, "Tgid", 0) : 0;
}

pid_t proc_find_thread(pid_t pid, pid_t inner_tid)
{
	pid_list tids = {0};
	pid_t found = 0;
	proc_list_path(&tids, "/proc/%d/task", pid);
	for (size_t i = 0; i < tids.count && !found; i++) {
		AUTO_FREE char *status = proc_status(tids.at[i]);
		if (status && proc_inner_id(status) == inner_tid)
			found = tids.at[i];
	}
	vec_free(&tids);
	return found;
}

pid_t proc_innermost(const char *status, const char *name)
{
	long id = 0;
	for (const char *at = proc_field(status, name); at && *at >= '0' && *at <= '9';) {
		char *end;
		id = strtol(at, &end, 10);
		at = end + strspn(end, " \t");
	}
	return (pid_t)id;
}

uint64_t proc_caught_signals(pid_t pid)
{
	AUTO_FREE char *status = proc_status(pid);
	const char *mask = status ? proc_field(status, "SigCgt") : NULL;
	return mask ? strtoull(mask, NULL, 16) : 0;
}

bool proc_open_file(pid_t tid, int fd, struct open_file *ret)
{
	AUTO_FREE char *path = format_string("/proc/%d/fd/%d", tid, fd);
	struct statx file;
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC,
		  STATX_TYPE | STATX_INO | STATX_UID | STATX_SIZE, &file) != 0)
		return false;
	*ret = (struct open_file){{makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino},
				  file.stx_mode,
				  file.stx_uid,
				  file.stx_size};
	return true;
}

bool proc_fd_path(pid_t tid, int fd, char *buffer, size_t size)
{
	char path[48];
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", tid, fd);
	ssize_t length = readlink(path, buffer, size - 1);
	buffer[length < 0 ? 0 : length] = '\0';
	return length > 0;
}

char *proc_fdinfo(pid_t tid, int fd)
{
	return proc_read_all(AT_FDCWD, MAX_PROC_TEXT, "/proc/%d/fdinfo/%d", tid, fd);
}

int proc_fd_flags(const char *fdinfo)
{
	const char *flags = fdinfo ? proc_field(fdinfo, "flags") : NULL;
	return flags ? (int)strtol(flags, NULL, 8) : O_PATH;
}

bool mapping_shares(const struct mapping *mapping, struct file_id file, uint64_t offset)
{
	return mapping->shared && mapping->device == file.device && mapping->inode == file.inode &&
	       offset - mapping->offset < mapping->end - mapping->start;
}

enum mapped proc_maps_shared(pid_t tid, struct file_id file, uint64_t offset)
{
	AUTO_FREE char *text = proc_read_all(AT_FDCWD, MAX_MAPS_BYTES, "/proc/%d/maps", tid);
	if (!text)
		return errno == ENOENT || errno == ESRCH ? MAPPED_NO : MAPPED_UNKNOWN;
	char *rest = text;
	for (char *line; (line = strsep(&rest, "\n"));) {
		struct mapping mapping;
		if (proc_parse_mapping(line, &mapping) && mapping_shares(&mapping, file, offset))
			return MAPPED_YES;
	}
	return MAPPED_NO;
}
