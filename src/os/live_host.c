// The machine that lockwatch runs on.
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "os/sockets.h"

enum { MAX_FILE_BYTES = 16 << 20 }; // a large process's maps

static char *read_file(const struct host *host, const char *path)
{
	(void)host;
	return proc_read_all(AT_FDCWD, MAX_FILE_BYTES, "%s", path);
}

static ssize_t read_link(const struct host *host, const char *path, char *buffer, size_t size)
{
	(void)host;
	return readlink(path, buffer, size);
}

static bool list(const struct host *host, const char *path, pid_list *ret)
{
	(void)host;
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd >= 0 && proc_list(fd, ret);
}

static bool stat_file(const struct host *host, const char *path, struct open_file *ret)
{
	(void)host;
	struct statx file;
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC,
		  STATX_TYPE | STATX_INO | STATX_UID | STATX_SIZE, &file) != 0)
		return false;
	*ret = (struct open_file){{makedev(file.stx_dev_major, file.stx_dev_minor), file.stx_ino},
				  file.stx_mode,
				  file.stx_uid,
				  file.stx_size,
				  makedev(file.stx_rdev_major, file.stx_rdev_minor)};
	return true;
}

static long compare(const struct host *host, pid_t a, pid_t b, int type, int fd_a, int fd_b)
{
	(void)host;
	return syscall(SYS_kcmp, a, b, type, fd_a, fd_b);
}

// The kernel tells a 64-bit caller only of 64-bit lists.
static uint64_t robust_list(const struct host *host, pid_t tid)
{
	(void)host;
	uint64_t head = 0;
	size_t length;
	return syscall(SYS_get_robust_list, tid, &head, &length) == 0 ? head : 0;
}

static int ask_semaphore(const struct host *host, int set, int number, int question)
{
	(void)host;
	return semctl(set, number, question);
}

static bool has_timeout(int fd, int option)
{
	struct timeval timeout = {0};
	getsockopt(fd, SOL_SOCKET, option, &timeout, &(socklen_t){sizeof(timeout)});
	return timeout.tv_sec || timeout.tv_usec;
}

// Only for sockets and terminals. To close our copy of a file could make its server flush it.
static bool ask_descriptor(pid_t pid, int fd, struct descriptor_facts *ret)
{
	AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
	AUTO_CLOSE int copy = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
	unsigned unacknowledged_ms = 0;
	if (copy < 0 || ioctl(copy, FIONREAD, &ret->unread) != 0)
		return false;
	getsockopt(copy, IPPROTO_TCP, TCP_USER_TIMEOUT, &unacknowledged_ms,
		   &(socklen_t){sizeof(unacknowledged_ms)});
	ret->times_out_reading = has_timeout(copy, SO_RCVTIMEO);
	ret->times_out_writing = has_timeout(copy, SO_SNDTIMEO) || unacknowledged_ms;
	return true;
}

static const struct host_ops ops = {read_file,	   read_link,	 list,
				    stat_file,	   compare,	 robust_list,
				    ask_semaphore, sockets_read, ask_descriptor};
const struct host live_host = {.ops = &ops};
