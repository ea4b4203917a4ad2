#include "cli/watch_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "cli/output.h"
#include "cli/run.h"
#include "report/report.h"
#include "store/recording.h"
#include "store/snapshot_json.h"

enum { MAX_IN_ONE_SECOND = 10000 };
static const char *const extensions[PART_COUNT] = {
	[PART_TEXT] = "txt", [PART_RECORDING] = "lw", [PART_JSON] = "json"};

struct part {
	enum dump_part kind;
	const char *path;
	const struct watchdog *watchdog;
};

struct error *dump_directory_prepare(const char *directory, char **ret)
{
	AUTO_FREE char *name = format_string("dumps into %s", directory);
	if (mkdir(directory, 0700) != 0 && errno != EEXIST)
		return output_error(name, errno);
	AUTO_FREE char *temporary = format_string("%s/.lockwatch-XXXXXX", directory);
	AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return output_error(name, errno);
	unlink(temporary);
	*ret = realpath(directory, NULL);
	return *ret ? NULL : output_error(name, errno);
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

static struct error *write_part(FILE *out, const void *context)
{
	const struct part *part = context;
	const struct snapshot *snapshot = vec_last(&part->watchdog->past)->snapshot;
	if (part->kind == PART_RECORDING)
		return write_past(fileno(out), part->path, part->watchdog);
	if (part->kind == PART_JSON)
		snapshot_write_json(out, snapshot);
	else
		report_text(out, snapshot, (struct text_style){0});
	return NULL;
}

static bool is_taken(const char *stem)
{
	for (enum dump_part part = 0; part < PART_COUNT; part++) {
		AUTO_FREE char *path = format_string("%s.%s", stem, extensions[part]);
		if (lstat(path, &(struct stat){0}) == 0)
			return true;
	}
	return false;
}

static char *choose_stem(const char *directory, pid_t pid)
{
	time_t now = (time_t)clock_wall();
	char stamp[32];
	strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){0}));
	for (int serial = 1;; serial++) {
		char *stem = format_string("%s/lockwatch-%s-%d-%d", directory, stamp, pid, serial);
		if (serial == MAX_IN_ONE_SECOND || !is_taken(stem))
			return stem;
		free(stem);
	}
}

struct error *dump_files_write(const char *directory, pid_t pid, const struct watchdog *watchdog,
			       struct dump_files *ret)
{
	mkdir(directory, 0700); // a cleaner may have removed it while it was empty
	AUTO_FREE char *stem = choose_stem(directory, pid);
	struct error *first = NULL;
	for (enum dump_part part = 0; part < PART_COUNT; part++) {
		AUTO_FREE char *path = format_string("%s.%s", stem, extensions[part]);
		struct error *error = output_create(
			path, (struct content){write_part, &(struct part){part, path, watchdog}});
		ret->paths[part] = error ? NULL : copy_string(path);
		first = error_first(first, error);
	}
	return first;
}

void dump_files_deinit(struct dump_files *files)
{
	for (enum dump_part part = 0; part < PART_COUNT; part++)
		free(files->paths[part]);
}
