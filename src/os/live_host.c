// The machine that lockwatch runs on.
#include <fcntl.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "os/host.h"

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
				  file.stx_size};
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

static const struct host_ops ops = {read_file, read_link,   list,	  stat_file,
				    compare,   robust_list, ask_semaphore};
const struct host live_host = {.ops = &ops};
