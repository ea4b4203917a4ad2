#include "cli/commands.h"

#include <errno.h>
#include <string.h>

#include "base/escape.h"

const struct command commands[] = {
	{
		.name = "top",
		.id = COMMAND_TOP,
		.run = command_top,
		.settle_s = 1,
		.reads_file = true,
		.launches = true,
		.usage = "[top] [OPTION...] (-p PID | FILE | -- CMD...)",
		.summary = "watch locks, holders and waiters live",
		.examples =
			"  lockwatch -p 4120                          watch a process; q quits\n"
			"  lockwatch -p 4120 -n 5 -d 2s > locks.log   five updates as text\n"
			"  lockwatch bank.lw                          replay a recording\n",
	},
	{
		.name = "dump",
		.id = COMMAND_DUMP,
		.run = command_dump,
		.settle_s = 0.25,
		.reads_file = true,
		.usage = "dump (-p PID | --core CORE | FILE) [OPTION...]",
		.summary = "print one snapshot: the verdict, the locks and the stacks",
		.examples = "  lockwatch dump -p \"$(pidof bank)\"          why is it stuck?\n"
			    "  lockwatch dump -p 4120 --json -o hang.json save the evidence\n"
			    "  lockwatch dump hang.json                   read it, on any machine\n"
			    "  lockwatch dump hang.json --dot | dot -Tsvg > hang.svg\n",
	},
	{
		.name = "record",
		.id = COMMAND_RECORD,
		.run = command_record,
		.settle_s = 1,
		.launches = true,
		.usage = "record -o FILE [OPTION...] (-p PID | -- CMD...)",
		.summary = "sample waits and holders over time, into a file",
		.examples =
			"  lockwatch record -p 4120 -d 30s -o bank.lw half a minute of a server\n"
			"  lockwatch record -o run.lw -- ./solver in  a command, start to end\n"
			"  mpirun lockwatch record -o %h-%p.lw -- ./solver\n",
	},
	{
		.name = "report",
		.id = COMMAND_REPORT,
		.run = command_report,
		.usage = "report FILE... [OPTION...]",
		.summary = "add up recordings: who waited, and who made them wait",
		.examples =
			"  lockwatch report bank.lw                   the worst locks\n"
			"  lockwatch report bank.lw --group-by sync-obj,thread,function\n"
			"  lockwatch report bank.lw -o bank.html      tables and flame graphs\n",
	},
	{
		.name = "watch",
		.id = COMMAND_WATCH,
		.run = command_watch,
		.settle_s = 1,
		.launches = true,
		.usage = "watch [OPTION...] (-p PID | -- CMD...)",
		.summary = "wait for a hang, unattended, and save the evidence",
		.examples =
			"  lockwatch watch -p 4120 -o /var/tmp/hangs  a dump for each incident\n"
			"  lockwatch watch --kill -- ./tests          fail a hung job, and say "
			"why\n",
	},
	{0},
};

int command_fail(struct error *error)
{
	AUTO_FREE char *message = escape_terminal(error->message);
	fprintf(stderr, "lockwatch: %s\n", message);
	error_destroy(error);
	return STATUS_ERROR;
}

struct symbol_options command_symbol_options(const struct options *options)
{
	return (struct symbol_options){
		.debug_dirs = options->debug_dirs.at,
		.debug_dir_count = options->debug_dirs.count,
		.saved = options->file || options->report.files.count,
		.brief_libc = options->command->id == COMMAND_DUMP &&
			      options->format != FORMAT_JSON && !options->full,
	};
}

struct sampler_options command_sampler_options(const struct options *options)
{
	return (struct sampler_options){
		.stop = options->stop,
		.children = options->children,
		.settle_s = options->settle_s,
		.all_locks = options->all_locks,
		.rescan = options->command->id != COMMAND_DUMP,
		.recent_locks = options->command->id != COMMAND_DUMP,
		.locks = options->locks.at,
		.lock_count = options->locks.count,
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
			command_fail(error_create(0, "--lock %s was never found: %s",
						  options->locks.at[i], why));
	}
}

bool command_wants_colour(FILE *out)
{
	const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
	if ((no_colour && *no_colour) || !terminal || strcmp(terminal, "dumb") == 0)
		return false;
	return isatty(fileno(out));
}
