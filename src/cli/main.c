#include <signal.h>
#include <sys/resource.h>

#include "cli/commands.h"
#include "cli/help.h"
#include "cli/launch.h"
#include "cli/output.h"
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

static int run(const struct options *options)
{
	if (options->help)
		help_print(stdout, options->command_named ? options->command : NULL);
	else if (options->version)
		puts("lockwatch " LOCKWATCH_VERSION);
	else
		return options->command->run(options);
	struct error *error = output_flush(stdout, "standard output");
	return error ? command_fail(error) : STATUS_OK;
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		help_print(stderr, NULL);
		return STATUS_USAGE;
	}
	CLEANUP(options_deinit) struct options options;
	struct error *error = options_parse(argc, argv, &options);
	if (error) {
		command_fail(error);
		return STATUS_USAGE;
	}
	launch_note_inheritance();
	raise_file_limit();
	signal(SIGXFSZ, SIG_IGN); // so that a write beyond `ulimit -f` fails like any other
	int status = run(&options);
	if (fetch_is_busy()) { // exit() would take the TLS library apart under that thread
		fflush(NULL);
		_exit(status);
	}
	return status;
}
