#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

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

// After an earlier failed write, errno still holds its cause.
struct error *output_flush(FILE *out, const char *name)
{
	return fflush(out) || ferror(out) ? output_error(name, errno ?: EIO) : NULL;
}

// Reopening /dev/stdout would cut short a log that the shell is appending to.
static FILE *standard_stream(const char *path)
{
	if (!path || strcmp(path, "-") == 0)
		return stdout;
	FILE *streams[] = {stdout, stderr};
	struct stat named, opened;
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
		if (stat(path, &named) == 0 && fstat(fileno(streams[i]), &opened) == 0 &&
		    named.st_dev == opened.st_dev && named.st_ino == opened.st_ino)
			return streams[i];
	return NULL;
}

static bool identify(const char *path, struct stat *ret)
{
	return path && (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, ret) : stat(path, ret)) == 0;
}

bool same_file(const char *one, const char *other)
{
	struct stat a, b;
	return identify(one, &a) && identify(other, &b) && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

struct error *output_check(const char *path, const char *const *inputs, size_t input_count)
{
	if (!path || strcmp(path, "-") == 0)
		return NULL;
	struct stat status;
	if (stat(path, &status) == 0) {
		for (size_t i = 0; i < input_count && S_ISREG(status.st_mode); i++)
			if (same_file(inputs[i], path))
				return error_create(0,
						    "-o %s would overwrite a file being read; "
						    "choose another name",
						    path);
		if (S_ISDIR(status.st_mode))
			return output_error(path, EISDIR);
		return !standard_stream(path) && eaccess(path, W_OK) ? output_error(path, errno)
								     : NULL;
	}
	if (errno != ENOENT || !*path_base(path))
		return output_error(path, errno);
	AUTO_FREE char *copy = copy_string(path);
	return eaccess(dirname(copy), W_OK) ? output_error(path, errno) : NULL;
}

// Closes fd.
static struct error *fill(int fd, const char *path, struct content content, bool sync)
{
	FILE *out = fdopen(fd, "w");
	if (!out) {
		close(fd);
		return output_error(path, ENOMEM);
	}
	struct error *error = content.write(out, content.context) ?: output_flush(out, path);
	if (!error && sync && fsync(fd) != 0 && errno != EINVAL)
		error = output_error(path, errno);
	if (fclose(out) != 0 && !error)
		error = output_error(path, errno);
	return error;
}

static char *temporary_beside(const char *path)
{
	return format_string("%.*s.lockwatch-XXXXXX", (int)(path_base(path) - path), path);
}

struct error *output_create(const char *path, struct content content)
{
	AUTO_FREE char *temporary = temporary_beside(path);
	int fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return output_error(path, errno);
	fchmod(fd, 0600);				     // whatever the umask
	struct error *error = fill(fd, path, content, true); // a hang is often cured by a power cut
	if (!error && renameat2(AT_FDCWD, temporary, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
		return NULL;
	if (!error && link(temporary, path) != 0) // NFS has no RENAME_NOREPLACE
		error = output_error(path, errno);
	unlink(temporary);
	return error;
}

static void copy_permissions(int fd, const struct stat *old)
{
	if (!old) {
		mode_t mask = umask(0);
		umask(mask);
		fchmod(fd, 0666 & ~mask);
		return;
	}
	// What the old group was allowed must not pass to ours.
	bool same_group = !fchown(fd, old->st_uid, old->st_gid) || !fchown(fd, -1U, old->st_gid);
	fchmod(fd, old->st_mode & (same_group ? 0777 : 0707));
}

static struct error *refusal(const char *path, const struct stat *old, int code)
{
	if (old && (code == EACCES || code == EPERM || code == EBUSY))
		return error_create(code,
				    "cannot replace %s safely: %s; use the shell's > to "
				    "overwrite it in place",
				    path, strerror(code));
	return output_error(path, code);
}

static struct error *replace_file(const char *path, const struct stat *old, struct content content)
{
	AUTO_FREE char *resolved = old ? realpath(path, NULL) : NULL; // keep a symlink a symlink
	AUTO_FREE char *temporary = temporary_beside(resolved ?: path);
	int fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return refusal(path, old, errno);
	copy_permissions(fd, old);
	struct error *error = fill(fd, path, content, old != NULL);
	if (!error && rename(temporary, resolved ?: path) != 0)
		error = refusal(path, old, errno);
	if (error)
		unlink(temporary);
	return error;
}

// Ctrl-C waits, so that it leaves no temporary file.
static struct error *write_regular(const char *path, const struct stat *old, struct content content)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	struct error *error = replace_file(path, old, content);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}

struct error *output_write(const char *path, struct content content)
{
	FILE *stream = standard_stream(path);
	if (stream)
		return content.write(stream, content.context)
			       ?: output_flush(stream, stream == stdout ? "standard output" : path);
	struct error *error = output_check(path, NULL, 0);
	if (error)
		return error;

	struct stat status;
	if (lstat(path, &status))
		return write_regular(path, NULL, content);
	if (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	    !name_matches(path, "/dev/fd/* /proc/*/fd/*"))
		return write_regular(path, &status, content);

	// A FIFO, a device, an inherited descriptor, or a link to a file that is yet to be made.
	int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666);
	return fd < 0 ? output_error(path, errno) : fill(fd, path, content, false);
}
