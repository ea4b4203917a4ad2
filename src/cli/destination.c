#include "cli/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

enum { MAX_LINKS = 40 };

struct error *output_error(const char *name, int code)
{
	const char *cure = "choose another place with -o";
	if (code == ENOSPC || code == EDQUOT)
		cure = "free some space, or choose another place with -o";
	else if (code == ENOENT)
		cure = "create its directory first";
	else if (code == EISDIR)
		cure = "give -o the name of a file";
	return error_create(code, "cannot write %s: %s; %s", name, strerror(code), cure);
}

// In a user namespace, the host's root shows as the owner of /proc.
static bool is_stranger(uid_t owner)
{
	struct stat proc;
	return owner != 0 && owner != geteuid() && (stat("/proc", &proc) || owner != proc.st_uid);
}

// For a FIFO, this is the kernel's rule under fs.protected_fifos.
static bool is_planted(const struct destination *at)
{
	struct stat parent;
	bool planted_fifo = S_ISFIFO(at->status.st_mode) && fstat(at->directory, &parent) == 0 &&
			    (parent.st_mode & 0022) && parent.st_uid != at->status.st_uid;
	return (planted_fifo || S_ISLNK(at->status.st_mode)) && is_stranger(at->status.st_uid);
}

static void enter(struct destination *at, int directory)
{
	close_descriptor(&at->directory);
	at->directory = directory;
}

// Opens the entry itself. Only the kernel can follow a link in /proc, such as fd/3 or root.
static struct error *open_entry(const char *path, struct destination *at, int *ret)
{
	at->status = (struct stat){0};
	*ret = openat(at->directory, at->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (*ret < 0 || fstat(*ret, &at->status) != 0)
		return output_error(path, errno);
	if (is_planted(at))
		return error_create(EPERM,
				    "cannot write %s: '%s' is a %s of another user (uid %u); give "
				    "-o a path that avoids it",
				    path, at->name,
				    S_ISLNK(at->status.st_mode) ? "symbolic link" : "FIFO",
				    at->status.st_uid);
	struct statfs system;
	at->is_descriptor = S_ISLNK(at->status.st_mode) && fstatfs(*ret, &system) == 0 &&
			    system.f_type == PROC_SUPER_MAGIC;
	if (!at->is_descriptor)
		return NULL;
	close(*ret);
	*ret = openat(at->directory, at->name, O_PATH | O_CLOEXEC);
	return *ret < 0 || fstat(*ret, &at->status) != 0 ? output_error(path, errno) : NULL;
}

struct error *destination_find(const char *path, struct destination *ret)
{
	*ret = (struct destination){.directory = AT_FDCWD};
	AUTO_FREE char *whole = copy_string(path);
	const char *rest = whole;
	for (int links = 0; links <= MAX_LINKS;) {
		if (*rest == '/')
			enter(ret, open("/", O_PATH | O_CLOEXEC));
		else if (ret->directory == AT_FDCWD)
			enter(ret, open(".", O_PATH | O_CLOEXEC));
		if (ret->directory < 0)
			return output_error(path, errno);
		rest += strspn(rest, "/");
		int length = (int)strcspn(rest, "/");
		if (length > NAME_MAX)
			return output_error(path, ENAMETOOLONG);
		snprintf(ret->name, sizeof(ret->name), "%.*s", length ?: 1, length ? rest : ".");
		rest += length;

		AUTO_CLOSE int entry = -1;
		struct error *error = open_entry(path, ret, &entry);
		if (error && (error->code != ENOENT || *rest))
			return error;
		error_destroy(error);
		if (S_ISLNK(ret->status.st_mode)) {
			char target[PATH_MAX] = "";
			if (readlinkat(entry, "", target, sizeof(target) - 1) < 0)
				return output_error(path, errno);
			AUTO_FREE char *before = whole;
			rest = whole = format_string("%s%s", target, rest);
			links++;
		} else if (*rest) {
			enter(ret, entry);
			entry = -1;
			rest += strspn(rest, "/");
		} else {
			return NULL;
		}
	}
	return output_error(path, ELOOP);
}

void destination_close(struct destination *destination)
{
	enter(destination, -1);
}

bool destination_is(const struct destination *destination, const struct stat *status)
{
	return destination->status.st_mode && destination->status.st_dev == status->st_dev &&
	       destination->status.st_ino == status->st_ino;
}

int destination_open(const struct destination *destination, int flags)
{
	flags |= O_NOCTTY | O_CLOEXEC | (destination->is_descriptor ? 0 : O_NOFOLLOW);
	int fd = openat(destination->directory, destination->name, flags);
	struct stat status;
	// The owner too, since a new file may get the number of one that was just removed.
	if (fd < 0 || (fstat(fd, &status) == 0 && destination_is(destination, &status) &&
		       status.st_uid == destination->status.st_uid))
		return fd;
	close(fd);
	errno = ESTALE;
	return -1;
}
