#include "cli/output.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "base/new_file.h"
#include "store/recording.h"
#include "store/snapshot_json.h"
#include "target/core_file.h"

// After an earlier failed write, errno still holds its cause.
struct error *output_flush(FILE *out, const char *name)
{
	return fflush(out) || ferror(out) ? output_error(name, errno ?: EIO) : NULL;
}

// Reopening /dev/stdout would cut short a log that the shell is appending to.
static FILE *standard_stream(const struct destination *destination)
{
	FILE *streams[] = {stdout, stderr};
	struct stat opened;
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
		if (fstat(fileno(streams[i]), &opened) == 0 && destination_is(destination, &opened))
			return streams[i];
	return NULL;
}

bool identify_input(const char *path, struct stat *ret)
{
	return path && (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, ret) : stat(path, ret)) == 0;
}

// An editor or jq may have made it UTF-16, or moved the format to the end.
static bool holds_snapshot(int fd, off_t size)
{
	enum { PIECE = 1 << 20 };
	AUTO_FREE char *text = allocate(2 * PIECE + 1, 1);
	bool read = pread(fd, text, PIECE, 0) > 0 &&
		    pread(fd, text + PIECE, PIECE, size > 2L * PIECE ? size - PIECE : PIECE) >= 0;
	size_t length = 0;
	for (off_t i = 0; i < size && i < 2L * PIECE; i++)
		if (text[i])
			text[length++] = text[i];
	text[length] = '\0';
	return read && strstr(text, "\"" SNAPSHOT_FORMAT "\"");
}

static enum file_kind kind_of(const struct destination *old)
{
	AUTO_CLOSE int fd = destination_open(old, O_RDONLY | O_NONBLOCK);
	if (fd < 0)
		return FILE_OTHER;
	if (holds_core(fd, false))
		return FILE_CORE;
	char magic[SELFMAG];
	if (pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0)
		return FILE_OTHER; // lockwatch itself has a snapshot's format among its strings
	if (holds_recording(fd))
		return FILE_RECORDING;
	return holds_snapshot(fd, old->status.st_size) ? FILE_SNAPSHOT : FILE_OTHER;
}

static struct error *check_kind(const struct output *output, const struct destination *old)
{
	static const char *const names[] = {[FILE_OTHER] = "a file that is not a recording",
					    [FILE_SNAPSHOT] = "a snapshot",
					    [FILE_RECORDING] = "a recording",
					    [FILE_CORE] = "a core file"};
	enum file_kind kind = output->force || !old->status.st_size ? output->kind : kind_of(old);
	// record spares every other file too: "record -o ./solver -- input" is an easy slip.
	if (kind == output->kind || (kind == FILE_OTHER && output->kind != FILE_RECORDING))
		return NULL;
	return error_create(EEXIST, "-o %s would overwrite %s; choose another name, or add --force",
			    output->path, names[kind]);
}

bool output_needs_new_file(const struct destination *destination)
{
	mode_t mode = destination->status.st_mode;
	return !mode || (S_ISREG(mode) && !destination->is_descriptor);
}

struct error *output_find(const struct output *output, FILE **ret_stream, struct destination *ret)
{
	const char *path = output->path;
	*ret_stream = stdout;
	if (!path || strcmp(path, "-") == 0)
		return NULL;
	struct error *error = destination_find(path, ret);
	if (error)
		return error;
	mode_t mode = ret->status.st_mode;
	struct stat input;
	for (size_t i = 0; i < output->input_count && S_ISREG(mode); i++)
		if (identify_input(output->inputs[i], &input) && destination_is(ret, &input))
			return error_create(
				0, "-o %s would overwrite a file being read; choose another name",
				path);
	*ret_stream = standard_stream(ret);
	if (*ret_stream)
		return NULL;
	if (S_ISDIR(mode))
		return output_error(path, EISDIR);
	if (mode && faccessat(ret->directory, ret->name, W_OK, AT_EACCESS) != 0)
		return output_error(path, errno);
	if (output_needs_new_file(ret) && faccessat(ret->directory, ".", W_OK, AT_EACCESS) != 0)
		return mode ? output_cannot_replace(path, errno) : output_error(path, errno);
	return S_ISREG(mode) ? check_kind(output, ret) : NULL;
}

struct error *output_check(const struct output *output)
{
	AUTO_DESTINATION(destination);
	FILE *stream;
	return output_find(output, &stream, &destination);
}

struct error *output_cannot_replace(const char *path, int code)
{
	if (code != EACCES && code != EPERM && code != EBUSY)
		return output_error(path, code);
	return error_create(code,
			    "cannot replace %s safely: %s; choose another name, or use the "
			    "shell's > to overwrite it in place",
			    path, strerror(code));
}

// Ctrl-C waits, so that it leaves no temporary file.
static int write_new_file(const struct destination *destination, struct content content)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	struct new_file file;
	int code = new_file_open(destination->directory, &file);
	if (!code) {
		content.write(file.out, content.context);
		code = new_file_sync(&file) ?: new_file_rename(&file, destination->name, true);
	}
	new_file_close(&file);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return code;
}

struct error *output_write(const struct output *output, struct content content)
{
	AUTO_DESTINATION(destination);
	FILE *stream;
	struct error *error = output_find(output, &stream, &destination);
	if (error)
		return error;
	if (!stream && output_needs_new_file(&destination)) {
		int code = write_new_file(&destination, content);
		return code ? output_cannot_replace(output->path, code) : NULL;
	}
	int fd = stream ? -1 : destination_open(&destination, O_WRONLY | O_APPEND);
	FILE *out = fd < 0 ? stream : fdopen(fd, "a");
	if (!out)
		return output_error(output->path, errno);
	content.write(out, content.context);
	error = output_flush(out, out == stdout ? "standard output" : output->path);
	if (!stream && fclose(out) != 0 && !error)
		error = output_error(output->path, errno);
	return error;
}
