#include "base/new_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// mkstemp() takes no directory descriptor.
static const char *choose_name(struct new_file *file)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	snprintf(file->name, sizeof(file->name), ".lockwatch-%d-%ld", getpid(), now.tv_nsec);
	return file->name;
}

static int adopt(struct new_file *file, int fd)
{
	fchmod(fd, 0600); // whatever the umask
	file->out = fdopen(fd, "w");
	if (file->out)
		return 0;
	close(fd);
	unlinkat(file->directory, file->name, 0);
	return ENOMEM;
}

int new_file_open(int directory, struct new_file *ret)
{
	*ret = (struct new_file){.directory = directory};
	int fd;
	do
		fd = openat(directory, choose_name(ret), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
			    0600);
	while (fd < 0 && errno == EEXIST);
	return fd < 0 ? errno : adopt(ret, fd);
}

int new_file_open_unnamed(int directory, struct new_file *ret)
{
	*ret = (struct new_file){.directory = directory};
	int fd = openat(directory, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
	return fd < 0 ? new_file_open(directory, ret) : adopt(ret, fd);
}

static int give_name(struct new_file *file)
{
	char link[32];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fileno(file->out));
	while (linkat(AT_FDCWD, link, file->directory, choose_name(file), AT_SYMLINK_FOLLOW) != 0) {
		file->name[0] = '\0';
		if (errno != EEXIST)
			return errno;
	}
	return 0;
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
	int at = file->directory, code = *file->name ? 0 : give_name(file);
	if (code)
		return code;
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
	if (!file->keep && *file->name)
		unlinkat(file->directory, file->name, 0);
}
