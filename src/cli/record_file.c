#include "cli/record_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "cli/output.h"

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

static struct error *in_use(const struct record_file *file)
{
	return error_create(EBUSY,
			    "%s is being written by another recording; choose another name, or put "
			    "%%h and %%p in it to give each process its own",
			    file->path);
}

// It is locked before it has its name, for as long as we write it.
static struct error *create(struct record_file *file)
{
	int code = new_file_open(file->destination.directory, &file->new);
	if (code)
		return output_error(file->path, code);
	flock(fileno(file->new.out), LOCK_EX | LOCK_NB);
	file->fd = fcntl(fileno(file->new.out), F_DUPFD_CLOEXEC, 0);
	return file->fd < 0 ? output_error(file->path, errno) : NULL;
}

// A free name is taken at once, so that a second recorder is refused before it runs its command.
static struct error *reserve_name(struct record_file *file)
{
	int code = new_file_rename(&file->new, file->destination.name, false);
	file->new.keep = false;
	return code == EEXIST ? in_use(file) : code ? output_error(file->path, code) : NULL;
}

static struct error *lock_old(struct record_file *file)
{
	file->old = destination_open(&file->destination, O_RDWR);
	if (file->old < 0)
		return errno == ESTALE ? in_use(file) : output_error(file->path, errno);
	if (flock(file->old, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
		return in_use(file);
	// Whoever had the lock may have replaced the file meanwhile.
	AUTO_CLOSE int again = destination_open(&file->destination, O_PATH);
	return again < 0 ? in_use(file) : NULL;
}

struct error *record_file_open(const struct options *options, pid_t pid, struct record_file *ret)
{
	*ret = (struct record_file){.path = expand(options->output, pid),
				    .fd = -1,
				    .destination.directory = -1,
				    .old = -1};
	const char *program = options->argv ? options->argv[0] : NULL;
	struct output output = {ret->path, FILE_RECORDING, options->force, &program, 1};
	FILE *stream;
	struct error *error = output_find(&output, &stream, &ret->destination);
	if (error)
		return error;
	mode_t mode = ret->destination.status.st_mode;
	ret->regular = !stream && (!mode || S_ISREG(mode));
	if (options->keep_s > 0 && (stream || !output_needs_new_file(&ret->destination)))
		return error_create(
			0,
			"--keep replaces its file as it goes, which it cannot do to %s; "
			"give -o the name of an ordinary file",
			ret->path);
	if (ret->regular)
		return mode ? lock_old(ret) : create(ret) ?: reserve_name(ret);

	ret->fd = stream ? fcntl(fileno(stream), F_DUPFD_CLOEXEC, 0)
			 : destination_open(&ret->destination, O_WRONLY);
	struct stat status;
	if (ret->fd < 0 || fstat(ret->fd, &status) != 0)
		return output_error(ret->path, errno);
	if (isatty(ret->fd))
		return error_create(0, "a recording is not text; give -o a file, not a terminal");
	if (S_ISBLK(status.st_mode))
		return error_create(0, "%s is a disk; give -o the name of a file", ret->path);
	return NULL;
}

struct error *record_file_begin(struct record_file *file)
{
	if (file->old < 0)
		return NULL;
	if (output_needs_new_file(&file->destination))
		return create(file);
	file->fd = file->old; // an inherited descriptor has no name to replace
	file->old = -1;
	fchmod(file->fd, 0600);
	return ftruncate(file->fd, 0) == 0 ? NULL : output_error(file->path, errno);
}

struct error *record_file_keep(struct record_file *file)
{
	AUTO_CLOSE int old = file->old;
	file->old = -1;
	int code = old < 0 ? 0 : new_file_rename(&file->new, file->destination.name, true);
	file->new.keep = !code;
	return code ? output_cannot_replace(file->path, code) : NULL;
}

// The file may have been moved away, to save it. Whatever has taken its name since is not ours.
static struct error *replace_with_shorter(struct record_file *file)
{
	const struct destination *place = &file->destination;
	struct stat ours, there;
	bool is_ours = fstat(file->fd, &ours) == 0 &&
		       fstatat(place->directory, place->name, &there, AT_SYMLINK_NOFOLLOW) == 0 &&
		       ours.st_dev == there.st_dev && ours.st_ino == there.st_ino;
	int fd = fileno(file->shorter.out);
	flock(fd, LOCK_EX | LOCK_NB);
	// Its owner may have let others read it.
	if (is_ours && fchown(fd, ours.st_uid, ours.st_gid) == 0)
		fchmod(fd, ours.st_mode & 0666);
	int code = new_file_rename(&file->shorter, place->name, is_ours);
	if (code == EEXIST)
		return error_create(code, "another file has taken the place of %s; record again",
				    file->path);
	if (code || dup3(fd, file->fd, O_CLOEXEC) < 0)
		return output_cannot_replace(file->path, code ?: errno);
	new_file_close(&file->new);
	new_file_close(&file->shorter);
	return NULL;
}

struct error *record_file_trim(struct record_file *file, struct recorder *recorder)
{
	if (!recorder_has_too_much(recorder))
		return NULL;
	int code = file->shorter.out
			   ? 0
			   : new_file_open_unnamed(file->destination.directory, &file->shorter);
	if (code)
		return output_error(file->path, code);
	bool done;
	struct error *error = recorder_copy_recent(recorder, fileno(file->shorter.out), &done);
	if (done && !(error = replace_with_shorter(file)))
		recorder_move(recorder, file->fd);
	return error;
}

void record_file_close(struct record_file *file)
{
	if (!file->path)
		return;
	new_file_close(&file->new);
	new_file_close(&file->shorter);
	close_descriptor(&file->fd);
	close_descriptor(&file->old);
	destination_close(&file->destination);
	free(file->path);
	*file = (struct record_file){0};
}
