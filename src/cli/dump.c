// lockwatch dump: one snapshot, from a process, a core or a saved file.
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "cli/output.h"
#include "cli/run.h"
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

static struct error *load_snapshot(const struct options *options, struct snapshot **ret)
{
	bool piped = strcmp(options->file, "-") == 0;
	const char *name = piped ? "standard input" : options->file;
	AUTO_CLOSE int fd = piped ? dup(STDIN_FILENO) : open(name, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return error_create(errno, "cannot open %s: %s; give a saved snapshot, or -p PID",
				    name, strerror(errno));
	if (holds_recording(fd))
		return error_create(0,
				    "%s is a recording; replay it with 'lockwatch FILE', or add it "
				    "up with 'lockwatch report FILE'",
				    name);
	return snapshot_read_json(fd, name, ret);
}

static struct error *read_core(const struct options *options, struct snapshot **ret)
{
	struct sampler_options sampling = command_sampler_options(options);
	return sample_core(&options->core, &sampling, ret);
}

static void render(FILE *out, const void *context)
{
	const struct dump *dump = context;
	if (dump->options->json)
		snapshot_write_json(out, dump->snapshot);
	else if (dump->options->dot)
		report_dot(out, dump->snapshot);
	else
		command_print_text(out, dump->options, dump->snapshot);
}

int command_dump(const struct options *options)
{
	struct dump dump = {.options = options};
	const char *inputs[] = {options->file, options->core.core, options->core.exe};
	struct output output = {options->output, options->json ? FILE_SNAPSHOT : FILE_OTHER,
				options->force, inputs, ARRAY_SIZE(inputs)};
	struct error *error = output_check(&output);
	if (!error) // known before we touch the target
		error = options->core.core ? read_core(options, &dump.snapshot)
			: options->file	   ? load_snapshot(options, &dump.snapshot)
					   : take_snapshot(options, &dump.snapshot);
	if (error)
		return command_status(error, STATUS_ERROR);

	if (options->file ? options->debug_dirs.count > 0 : fetch_status().requested)
		name_snapshot_later(dump.snapshot, command_symbol_options(options));
	error = output_write(&output, (struct content){render, &dump});
	int status = command_fails_on(options, dump.snapshot) ? STATUS_HANG : STATUS_OK;
	snapshot_release(dump.snapshot);
	return command_status(error, status);
}
