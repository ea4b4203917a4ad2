#include "cli/watch_files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/new_file.h"
#include "cli/destination.h"
#include "cli/run.h"
#include "report/report.h"
#include "store/recording.h"
#include "store/snapshot_json.h"

enum { MAX_IN_ONE_SECOND = 10000 };
static const char *const extensions[PART_COUNT] = {
	[PART_TEXT] = "txt", [PART_RECORDING] = "lw", [PART_JSON] = "json"};

// Creates it if need be: a cleaner may also remove it while it is empty.
static struct error *open_directory(const char *directory, struct destination *ret)
{
	AUTO_FREE char *bare = copy_string(directory), *inside = format_string("%s/.", directory);
	for (size_t end = strlen(bare); end > 1 && bare[end - 1] == '/';)
		bare[--end] = '\0';
	AUTO_DESTINATION(itself);
	struct error *error = destination_find(bare, &itself);
	if (!error && !itself.status.st_mode && mkdirat(itself.directory, itself.name, 0700) != 0 &&
	    errno != EEXIST)
		error = output_error(directory, errno);
	return error ?: destination_find(inside, ret);
}

struct error *dump_directory_prepare(const char *directory, char **ret)
{
	AUTO_DESTINATION(found);
	struct error *error = open_directory(directory, &found);
	if (error)
		return error;
	CLEANUP(new_file_close) struct new_file trial;
	int code = new_file_open(found.directory, &trial);
	*ret = realpath(directory, NULL);
	struct stat status; // realpath() would follow a link that has been planted since
	if (!code && (!*ret || stat(*ret, &status) != 0 || !destination_is(&found, &status)))
		code = ESTALE;
	AUTO_FREE char *name = format_string("dumps into %s", directory);
	return code ? output_error(name, code) : NULL;
}

static struct error *write_past(int fd, const char *path, const struct watchdog *watchdog)
{
	// Each snapshot stands for the time since the one before.
	double start = fmax(watchdog->past.at->at - watchdog->pace.period_s, watchdog->pace.start);
	struct recording_info info = {
		.time = clock_wall() - (clock_now() - start),
		.rate_hz = 1 / watchdog->pace.period_s,
		.stop_policy = stop_policy_name(watchdog->stop),
		.version = LOCKWATCH_VERSION,
	};
	struct recorder *recorder;
	struct error *error = recorder_create(fd, path, &info, &recorder);
	if (error)
		return error;
	vec_each (past, &watchdog->past)
		error = error ?: recorder_add(recorder, past->snapshot, past->at - start);
	return error_first(error, recorder_finish(recorder));
}

// Leaves the file open, under its temporary name, only if it is whole.
static struct error *write_part(int directory, const char *name, enum dump_part part,
				const struct watchdog *watchdog, struct new_file *file)
{
	int code = new_file_open(directory, file);
	if (code)
		return output_error(name, code);
	const struct snapshot *snapshot = vec_last(&watchdog->past)->snapshot;
	struct error *error = NULL;
	if (part == PART_RECORDING)
		error = write_past(fileno(file->out), name, watchdog);
	else if (part == PART_JSON)
		snapshot_write_json(file->out, snapshot);
	else
		report_text(file->out, snapshot, (struct text_style){0});
	if (!error && (code = new_file_sync(file)))
		error = output_error(name, code);
	if (error)
		new_file_close(file);
	return error;
}

// The rename decides who has a stem, as another watch may want the same one at the same moment.
static int take_stem(int directory, const char *stem, struct new_file *files)
{
	char names[PART_COUNT][NAME_MAX + 1];
	for (enum dump_part part = 0; part < PART_COUNT; part++) {
		snprintf(names[part], sizeof(names[part]), "%s.%s", stem, extensions[part]);
		if (fstatat(directory, names[part], &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0)
			return EEXIST;
	}
	int code = 0;
	for (enum dump_part part = 0; part < PART_COUNT && !code; part++)
		code = files[part].out ? new_file_rename(&files[part], names[part], false) : 0;
	return code;
}

struct error *dump_files_write(const char *directory, pid_t pid, const struct watchdog *watchdog,
			       struct dump_files *ret)
{
	AUTO_DESTINATION(found);
	struct error *error = open_directory(directory, &found);
	if (error)
		return error;
	time_t now = (time_t)clock_wall();
	char stamp[32];
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){0}));
	struct new_file files[PART_COUNT];
	for (enum dump_part part = 0; part < PART_COUNT; part++) {
		AUTO_FREE char *name =
			format_string("a .%s file in %s", extensions[part], directory);
		error = error_first(
			error, write_part(found.directory, name, part, watchdog, &files[part]));
	}
	int code = EEXIST;
	for (int serial = 1; code == EEXIST && serial <= MAX_IN_ONE_SECOND; serial++) {
		AUTO_FREE char *stem = format_string("lockwatch-%s-%d-%d", stamp, pid, serial);
		code = take_stem(found.directory, stem, files);
	}
	for (enum dump_part part = 0; part < PART_COUNT; part++) {
		if (files[part].keep)
			ret->paths[part] = format_string("%s/%s", directory, files[part].name);
		new_file_close(&files[part]);
	}
	return error_first(error, code ? output_error(directory, code) : NULL);
}

void dump_files_deinit(struct dump_files *files)
{
	for (enum dump_part part = 0; part < PART_COUNT; part++)
		free(files->paths[part]);
}
