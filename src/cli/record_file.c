#include "cli/record_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "cli/output.h"
#include "store/recording.h"

// Stacks and names say much about a program.
static const mode_t PRIVATE = 0600;

struct error *record_file_check_pattern(const char *pattern)
{
	for (const char *at = pattern; (at = strchr(at, '%')); at += 2)
		if (!at[1] || !strchr("ph%", at[1]))
			return error_create(
				0,
				"-o: '%.2s' means nothing; use %%p for the PID, %%h for "
				"the host, or %%%% for a percent sign",
				at);
	return NULL;
}

static char *expand(const char *pattern, pid_t pid)
{
	struct utsname system = {0};
	uname(&system);
	for (char *slash; (slash = strchr(system.nodename, '/'));)
		*slash = '_';
	char number[16];
	snprintf(number, sizeof(number), "%d", pid);

	char *path = allocate(strlen(pattern) + 1, sizeof(system.nodename)), *end = path;
	for (const char *at = pattern; *at; at++) {
		if (*at != '%' || *++at == '%')
			*end++ = *at;
		else
			end = stpcpy(end, *at == 'p' ? number : system.nodename);
	}
	return path;
}

static int open_or_create(struct record_file *file)
{
	if (strcmp(file->path, "-") == 0)
		return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	int flags = O_NOCTTY | O_CLOEXEC;
	int fd = open(file->path, flags | O_RDWR | O_CREAT | O_EXCL, PRIVATE);
	file->provisional = fd >= 0;
	if (fd >= 0 || errno != EEXIST)
		return fd;
	// Reading a FIFO ourselves would hide that its reader has gone.
	struct stat status;
	bool special = stat(file->path, &status) == 0 && !S_ISREG(status.st_mode);
	return open(file->path, flags | O_CREAT | (special ? O_WRONLY : O_RDWR), PRIVATE);
}

static struct error *claim(struct record_file *file)
{
	if (flock(file->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
		file->provisional = false;
		return error_create(EBUSY,
				    "%s is being written by another recording; choose another "
				    "name, or put %%h and %%p in it to give each process its own",
				    file->path);
	}
	char start[RECORDING_MAGIC_SIZE];
	ssize_t size = pread(file->fd, start, sizeof(start), 0);
	if (size == 0 || (size > 0 && is_recording(start, (size_t)size)))
		return NULL;
	return error_create(EEXIST,
			    "%s exists and is not a recording; remove it, or choose another name",
			    file->path);
}

struct error *record_file_open(const char *pattern, pid_t pid, struct record_file *ret)
{
	*ret = (struct record_file){.path = expand(pattern, pid)};
	ret->fd = open_or_create(ret);
	struct stat status;
	if (ret->fd < 0 || fstat(ret->fd, &status) != 0)
		return output_error(ret->path, errno);
	if (isatty(ret->fd))
		return error_create(0, "a recording is not text; give -o a file, not a terminal");
	if (S_ISBLK(status.st_mode))
		return error_create(0, "%s is a disk; give -o the name of a file", ret->path);
	ret->regular = S_ISREG(status.st_mode) && strcmp(ret->path, "-") != 0;
	return ret->regular ? claim(ret) : NULL;
}

struct error *record_file_begin(struct record_file *file)
{
	file->provisional = false;
	if (!file->regular)
		return NULL;
	fchmod(file->fd, PRIVATE); // some file systems have no modes
	return ftruncate(file->fd, 0) == 0 ? NULL : output_error(file->path, errno);
}

void record_file_close(struct record_file *file)
{
	if (!file->path)
		return;
	if (file->provisional)
		unlink(file->path);
	close_descriptor(&file->fd);
	free(file->path);
	*file = (struct record_file){0};
}
