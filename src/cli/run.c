#include "cli/run.h"

#include <errno.h>
#include <string.h>

#include "base/escape.h"
#include "report/report.h"
#include "ui/screen.h"

void command_say(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	AUTO_FREE char *message = vformat_string(format, args);
	va_end(args);
	AUTO_FREE char *safe = escape_terminal(message);
	fprintf(stderr, "lockwatch: %s\n", safe);
}

int command_status(struct error *error, int status)
{
	if (!error)
		return status;
	command_say("%s", error->message);
	error_destroy(error);
	return STATUS_ERROR;
}

bool command_fails_on(const struct options *options, const struct snapshot *snapshot)
{
	return options->fail_on == FAIL_ON_STALL ? snapshot->findings.count > 0
						 : snapshot_has_hang(snapshot);
}

struct symbol_options command_symbol_options(const struct options *options)
{
	return (struct symbol_options){
		.debug_dirs = options->debug_dirs.at,
		.debug_dir_count = options->debug_dirs.count,
		.saved = options->file || options->report.files.count,
	};
}

struct sampler_options command_sampler_options(const struct options *options)
{
	return (struct sampler_options){
		.stop = options->stop,
		.choice = options->sampler,
		.children = options->children,
		.keeps_argv = options->keeps_argv,
		.resolving.settle_s = options->settle_s,
		.resolving.all_locks = options->all_locks,
		.resolving.rescan = options->command != COMMAND_DUMP,
		.resolving.brief = options->command != COMMAND_DUMP,
		.resolving.recent_locks = options->command != COMMAND_DUMP,
		.resolving.locks = options->locks.at,
		.resolving.lock_count = options->locks.count,
		.symbols = command_symbol_options(options),
	};
}

// With another namespace's /proc, one id would mean one process there and another to ptrace.
struct error *command_check_proc(void)
{
	char self[16] = "";
	if (readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	    strtol(self, NULL, 10) == getpid())
		return NULL;
	return error_create(ENOENT, "/proc is not mounted for this PID namespace; run 'mount -t "
				    "proc proc /proc', or give unshare --mount-proc");
}

struct error *command_attach(const struct options *options, pid_t launched, struct sampler **ret)
{
	struct sampler_options sampling = command_sampler_options(options);
	struct sampler *sampler = sampler_create(&sampling);
	if (options->command != COMMAND_DUMP)
		sampler_prepare(sampler);
	struct error *error = launched ? sampler_attach(sampler, launched) : command_check_proc();
	for (size_t i = 0; i < options->pids.count && !error; i++)
		error = sampler_attach(sampler, options->pids.at[i]);
	// A new process has yet to load its libraries, and may be only a wrapper.
	if (!error && !launched)
		error = sampler_check_locks(sampler);
	if (error)
		sampler_destroy(sampler);
	else
		*ret = sampler;
	return error;
}

void command_print_missed_locks(const struct options *options, const struct sampler *sampler)
{
	for (size_t i = 0; sampler && i < options->locks.count; i++) {
		const char *why = sampler_why_never_found(sampler, i);
		if (why)
			command_say("--lock %s was never found: %s", options->locks.at[i], why);
	}
}

bool command_wants_colour(FILE *out)
{
	const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
	if ((no_colour && *no_colour) || !terminal || strcmp(terminal, "dumb") == 0)
		return false;
	return isatty(fileno(out));
}

void command_print_text(FILE *out, const struct options *options, const struct snapshot *snapshot)
{
	bool colour = !options->no_colour && command_wants_colour(out);
	report_text(out, snapshot, (struct text_style){.colour = colour, .full = options->full});
}

struct error *command_open_screen(const struct options *options)
{
	return screen_open((struct screen_options){.ascii = options->ascii,
						   .no_colour = options->no_colour,
						   .no_mouse = options->no_mouse});
}
