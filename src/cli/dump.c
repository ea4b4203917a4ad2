// lockwatch dump: one snapshot, from a process, a core or a saved file.
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>

#include "analysis/merge.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/run.h"
#include "report/report.h"
#include "store/recording.h"
#include "store/snapshot_json.h"
#include "symbols/fetch.h"
#include "symbols/later.h"

enum { LARGE_BLOCK = 128 << 10 };

struct dump {
	const struct options *options;
	struct snapshot *snapshot;
};

static struct error *take_snapshot(const struct options *options, struct snapshot **ret)
{
	// In one heap, the memory of stacks that other threads read ahead serves for what follows.
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK); // or it would rise, and freed tables stay with us
	static struct sampler *sampler;		// never freed: exit does that several times faster
	struct error *error = command_attach(options, 0, &sampler);
	if (error)
		return error;
	error = sampler_settle(sampler, ret);
	sampler_detach(sampler);
	return error;
}

static struct error *load_last_sample(const char *path, const char *name, struct snapshot **ret)
{
	struct recording *recording = NULL;
	struct recorded_sample last = {0}, beyond;
	struct error *error = recording_open(path, &recording);
	error = error ?: recording_seek(recording, INFINITY) ?: recording_next(recording, &last);
	if (!error && !last.snapshot)
		error = recording_why_empty(recording);
	if (!error) {
		*ret = snapshot_retain(last.snapshot);
		error_destroy(recording_next(recording, &beyond));
		command_say("%s is a recording, so this is its last sample, at %s; 'lockwatch "
			    "report' adds them all up",
			    name, duration_text(last.at_s).text);
		if (recording_damage(recording))
			command_say("warning: %s", recording_damage(recording));
	}
	recording_close(recording);
	return error;
}

static struct error *load_snapshot(const struct options *options, const char *path,
				   struct snapshot **ret)
{
	bool piped = strcmp(path, "-") == 0;
	const char *name = piped ? "standard input" : path;
	AUTO_CLOSE int fd = piped ? dup(STDIN_FILENO) : open(name, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return error_create(errno, "cannot open %s: %s; give a saved snapshot, or -p PID",
				    name, strerror(errno));
	struct error *error = holds_recording(fd) ? load_last_sample(path, name, ret)
						  : snapshot_read_json(fd, name, ret);
	if (!error && options->debug_dirs.count)
		name_snapshot_later(*ret, command_symbol_options(options));
	return error;
}

static struct error *load_snapshots(const struct options *options, struct snapshot **ret)
{
	if (!options->more_files.count)
		return load_snapshot(options, options->file, ret);
	struct merger *merger = merger_create();
	struct error *error = NULL;
	for (size_t i = 0; i <= options->more_files.count && !error; i++) {
		struct snapshot *part = NULL;
		error = load_snapshot(options, i ? options->more_files.at[i - 1] : options->file,
				      &part);
		if (part)
			merger_take(merger, part);
	}
	*ret = merger_finish(merger);
	if (error)
		snapshot_release(*ret);
	return error;
}

static struct error *read_core(const struct options *options, struct snapshot **ret)
{
	struct sampler_options sampling = command_sampler_options(options);
	return sample_core(&options->core, &sampling, ret);
}

static void render(FILE *out, const void *context)
{
	const struct dump *dump = context;
	if (dump->options->json) {
		static char buffer[64 << 10]; // 2,000 threads make 11 MB
		setvbuf(out, buffer, _IOFBF, sizeof(buffer));
		snapshot_write_json(out, dump->snapshot);
	} else if (dump->options->dot) {
		report_dot(out, dump->snapshot);
	} else {
		command_print_text(out, dump->options, dump->snapshot);
	}
}

int command_dump(const struct options *options)
{
	struct dump dump = {.options = options};
	enum { FIXED = 3 };
	size_t count = FIXED + options->more_files.count;
	AUTO_FREE const char **inputs = allocate(count, sizeof(*inputs));
	inputs[0] = options->file;
	inputs[1] = options->core.core;
	inputs[2] = options->core.exe;
	for (size_t i = FIXED; i < count; i++)
		inputs[i] = options->more_files.at[i - FIXED];
	struct output output = {options->output, options->json ? FILE_SNAPSHOT : FILE_OTHER,
				options->force, inputs, count};
	struct error *error = output_check(&output);
	if (!error) // known before we touch the target
		error = options->core.core ? read_core(options, &dump.snapshot)
			: options->file	   ? load_snapshots(options, &dump.snapshot)
					   : take_snapshot(options, &dump.snapshot);
	if (error)
		return command_status(error, STATUS_ERROR);

	if (!options->file && fetch_status().requested)
		name_snapshot_later(dump.snapshot, command_symbol_options(options));
	error = output_write(&output, (struct content){render, &dump});
	int status = command_fails_on(options, dump.snapshot) ? STATUS_HANG : STATUS_OK;
	snapshot_release(dump.snapshot);
	return command_status(error, status);
}
