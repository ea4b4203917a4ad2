// lockwatch dump: one snapshot, from a process, a core or a saved file.
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "report/report.h"
#include "store/recording.h"
#include "store/snapshot_json.h"
#include "symbols/fetch.h"
#include "symbols/later.h"

struct dump {
	const struct options *options;
	struct snapshot *snapshot;
};

static struct error *take_snapshot(const struct options *options, struct snapshot **ret)
{
	struct sampler *sampler;
	struct error *error = command_attach(options, 0, &sampler);
	if (error)
		return error;
	error = sampler_settle(sampler, ret);
	sampler_destroy(sampler);
	return error;
}

static bool is_same_file(int fd, const char *path)
{
	struct stat opened, named;
	return path && fstat(fd, &opened) == 0 && stat(path, &named) == 0 &&
	       S_ISREG(named.st_mode) && opened.st_dev == named.st_dev &&
	       opened.st_ino == named.st_ino;
}

static struct error *load_snapshot(const struct options *options, struct snapshot **ret)
{
	bool piped = strcmp(options->file, "-") == 0;
	const char *name = piped ? "standard input" : options->file;
	AUTO_CLOSE int fd = piped ? dup(STDIN_FILENO) : open(name, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return error_create(errno, "cannot open %s: %s; give a saved snapshot, or -p PID",
				    name, strerror(errno));
	if (is_same_file(fd, options->output))
		return error_create(0,
				    "-o %s would overwrite the snapshot being read; choose "
				    "another name",
				    options->output);
	if (holds_recording(fd))
		return error_create(0,
				    "%s is a recording; replay it with 'lockwatch FILE', or add it "
				    "up with 'lockwatch report FILE'",
				    name);
	return snapshot_read_json(fd, name, ret);
}

static struct error *read_core(const struct options *options, struct snapshot **ret)
{
	const char *inputs[] = {options->core.core, options->core.exe};
	for (size_t i = 0; i < ARRAY_SIZE(inputs); i++) {
		AUTO_CLOSE int fd = inputs[i] ? open(inputs[i], O_PATH | O_CLOEXEC) : -1;
		if (fd >= 0 && is_same_file(fd, options->output))
			return error_create(
				0, "-o %s would overwrite a file being read; choose another name",
				options->output);
	}
	struct sampler_options sampling = command_sampler_options(options);
	return sample_core(&options->core, &sampling, ret);
}

static void render(FILE *out, const void *context)
{
	const struct dump *dump = context;
	switch (dump->options->format) {
	case FORMAT_TEXT:
		report_text(out, dump->snapshot,
			    (struct text_style){.colour = command_wants_colour(out),
						.full = dump->options->full});
		break;
	case FORMAT_JSON:
		snapshot_write_json(out, dump->snapshot);
		break;
	case FORMAT_DOT:
		report_dot(out, dump->snapshot);
		break;
	}
}

int command_dump(const struct options *options)
{
	struct dump dump = {.options = options};
	struct error *error = output_check(options->output); // before we touch the target
	if (!error)
		error = options->core.core ? read_core(options, &dump.snapshot)
			: options->file	   ? load_snapshot(options, &dump.snapshot)
					   : take_snapshot(options, &dump.snapshot);
	if (error)
		return command_fail(error);

	if (options->file ? options->debug_dirs.count > 0 : fetch_was_requested())
		name_snapshot_later(dump.snapshot, command_symbol_options(options));
	error = output_write(options->output, render, &dump);
	int status = snapshot_has_hang(dump.snapshot) ? STATUS_HANG : STATUS_OK;
	snapshot_release(dump.snapshot);
	return error ? command_fail(error) : status;
}
