#include "base/new_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

int new_file_open(int directory, struct new_file *ret)
{
	*ret = (struct new_file){.directory = directory};
	int fd;
	do { // mkstemp() takes no directory descriptor
		struct timespec now;
		clock_gettime(CLOCK_REALTIME, &now);
		snprintf(ret->name, sizeof(ret->name), ".lockwatch-%d-%ld", getpid(), now.tv_nsec);
		fd = openat(directory, ret->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	} while (fd < 0 && errno == EEXIST);
	if (fd < 0)
		return errno;
	fchmod(fd, 0600); // whatever the umask
	ret->out = fdopen(fd, "w");
	if (ret->out)
		return 0;
	close(fd);
	unlinkat(directory, ret->name, 0);
	return ENOMEM;
}

// A hang is often cured by a power cut.
int new_file_sync(struct new_file *file)
{
	if (fflush(file->out) || ferror(file->out))
		return errno ?: EIO;
	return fsync(fileno(file->out)) != 0 && errno != EINVAL ? errno : 0;
}

int new_file_rename(struct new_file *file, const char *name, bool replace)
{
	int at = file->directory;
	if (renameat2(at, file->name, at, name, replace ? 0 : RENAME_NOREPLACE) != 0) {
		// NFS has no RENAME_NOREPLACE.
		if (replace || errno == EEXIST || linkat(at, file->name, at, name, 0) != 0)
			return errno;
		unlinkat(at, file->name, 0);
	}
	snprintf(file->name, sizeof(file->name), "%s", name);
	file->keep = true;
	return 0;
}

void new_file_close(struct new_file *file)
{
	if (!file->out)
		return;
	fclose(file->out);
	file->out = NULL;
	if (!file->keep)
		unlinkat(file->directory, file->name, 0);
}
