#include <signal.h>
#include <sys/resource.h>

#include "cli/command_line.h"
#include "cli/launch.h"
#include "cli/output.h"
#include "cli/run.h"
#include "symbols/fetch.h"

// The sampler keeps files open for each thread, and a target may have thousands.
static void raise_file_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static int run(const struct command_line *line)
{
	if (line->options.help)
		commands_print_help(stdout, line->command_named ? line->command : NULL);
	else if (line->options.version)
		puts("lockwatch " LOCKWATCH_VERSION);
	else
		return line->command->run(&line->options);
	return command_status(output_flush(stdout, "standard output"), STATUS_OK);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		commands_print_help(stderr, NULL);
		return STATUS_USAGE;
	}
	launch_note_inheritance();
	raise_file_limit();
	signal(SIGXFSZ, SIG_IGN); // so that a write beyond `ulimit -f` fails like any other
	struct command_line line;
	struct error *error = command_line_parse(argc, argv, &line);
	if (error)
		command_say("%s", error->message);
	int status = error ? STATUS_USAGE : run(&line);
	error_destroy(error);
	if (fetch_status().busy) { // exit() would take the TLS library apart under that thread
		fflush(NULL);
		_exit(status);
	}
	options_deinit(&line.options);
	return status;
}
