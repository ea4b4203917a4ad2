#include "os/host.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/text.h"

// Declares path, from the arguments that follow format.
#define FORMAT_PATH(format)                          \
	char path[512];                              \
	va_list args;                                \
	va_start(args, format);                      \
	vsnprintf(path, sizeof(path), format, args); \
	va_end(args)

char *host_read(const struct host *host, const char *path_format, ...)
{
	FORMAT_PATH(path_format);
	return host->ops->read(host, path);
}

bool host_list(const struct host *host, pid_list *ret, const char *path_format, ...)
{
	FORMAT_PATH(path_format);
	ret->count = 0;
	return host->ops->list(host, path, ret);
}

bool host_file(const struct host *host, struct open_file *ret, const char *path_format, ...)
{
	FORMAT_PATH(path_format);
	return host->ops->stat(host, path, ret);
}

char *host_status(const struct host *host, pid_t id)
{
	return host_read(host, "/proc/%d/status", id);
}

bool host_stat(const struct host *host, pid_t id, struct proc_stat *ret)
{
	// For /proc/ID/stat, the kernel would add up the times of every thread.
	AUTO_FREE char *text = host_read(host, "/proc/%d/task/%d/stat", id, id);
	return text && proc_parse_stat(text, ret);
}

bool host_wchan_matches(const struct host *host, pid_t tid, const char *patterns)
{
	AUTO_FREE char *function = host_read(host, "/proc/%d/wchan", tid);
	return name_matches(function, patterns);
}

bool host_is_frozen(const struct host *host, pid_t tid)
{
	return host_wchan_matches(host, tid, "*freezer* *refrigerator* get_signal*");
}

bool host_shares_ipc_namespace(const struct host *host, pid_t tid, uint64_t *ret_namespace)
{
	struct open_file its, ours;
	*ret_namespace = host_file(host, &its, "/proc/%d/ns/ipc", tid) ? its.id.inode : 0;
	return host_file(host, &ours, "/proc/self/ns/ipc") && ours.id.inode == *ret_namespace;
}

bool file_is_terminal(const struct open_file *file)
{
	enum { CONSOLES = 4, ACM = 166, USB_SERIAL = 188, OTHER_SERIAL = 204, HYPERVISOR = 229 };
	unsigned driver = major(file->device);
	return S_ISCHR(file->mode) &&
	       (driver == CONSOLES || driver == AUXILIARY_TERMINALS || driver == SLAVE_TERMINALS ||
		driver == ACM || driver == USB_SERIAL || driver == OTHER_SERIAL ||
		driver == HYPERVISOR);
}

bool host_open_file(const struct host *host, pid_t tid, int fd, struct open_file *ret)
{
	return host_file(host, ret, "/proc/%d/fd/%d", tid, fd);
}

bool host_fd_path(const struct host *host, pid_t tid, int fd, char *buffer, size_t size)
{
	char path[48];
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", tid, fd);
	ssize_t length = host->ops->read_link(host, path, buffer, size - 1);
	buffer[length < 0 ? 0 : length] = '\0';
	return length > 0;
}

char *host_fdinfo(const struct host *host, pid_t tid, int fd)
{
	return host_read(host, "/proc/%d/fdinfo/%d", tid, fd);
}

bool mapping_shares(const struct mapping *mapping, struct file_id file, uint64_t offset)
{
	return mapping->shared && mapping->device == file.device && mapping->inode == file.inode &&
	       offset - mapping->offset < mapping->end - mapping->start;
}

enum mapped host_maps_shared(const struct host *host, pid_t tid, struct file_id file,
			     uint64_t offset)
{
	AUTO_FREE char *text = host_read(host, "/proc/%d/maps", tid);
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
