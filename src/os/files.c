#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/memory.h"

// An O_PATH descriptor pins the file without opening it, so what we check is what we then open.
static int reopen_if_regular(int handle)
{
	AUTO_CLOSE int pinned = handle;
	struct stat status;
	if (pinned < 0 || fstat(pinned, &status) != 0)
		return -1;
	if (!S_ISREG(status.st_mode)) {
		errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
		return -1;
	}
	char path[48];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", pinned);
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int open_regular(int dir_fd, const char *path)
{
	return reopen_if_regular(openat(dir_fd, path, O_PATH | O_CLOEXEC));
}

int open_regular_in_root(int root_fd, const char *path)
{
	struct open_how how = {.flags = O_PATH | O_CLOEXEC,
			       .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
	int handle = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
	// Before Linux 5.6 an absolute link leads out of the root. Build-ids catch a wrong file.
	if (handle < 0 && (errno == ENOSYS || errno == EPERM))
		return open_regular(root_fd, path + strspn(path, "/"));
	return reopen_if_regular(handle);
}

int keep_if_inode(int fd, uint64_t inode)
{
	struct stat status;
	if (fd < 0 || (fstat(fd, &status) == 0 && status.st_ino == inode))
		return fd;
	close(fd);
	errno = ESTALE;
	return -1;
}
