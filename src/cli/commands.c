#include "cli/commands.h"

#include "cli/run.h"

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
		.usage = "dump (-p PID | --core CORE | FILE...) [OPTION...]",
		.summary = "print one snapshot: the verdict, the locks and the stacks",
		.examples =
			"  lockwatch dump -p \"$(pidof bank)\"          why is it stuck?\n"
			"  lockwatch dump -p 4120 --json -o hang.json save the evidence\n"
			"  lockwatch dump hang.json                   read it, on any machine\n"
			"  lockwatch dump rank-*.json                 merge those of many hosts\n"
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
			"  lockwatch record -p 4120 --keep 1h -o b.lw always the last hour\n"
			"  mpirun lockwatch record -o %h-%p.lw -- ./solver\n",
	},
	{
		.name = "report",
		.id = COMMAND_REPORT,
		.run = command_report,
		.usage = "report FILE... [OPTION...]",
		.summary = "add up recordings: who waited, and who made them wait",
		.examples = "  lockwatch report bank.lw                   the worst locks\n"
			    "  lockwatch report bank.lw --group-by sync-obj,thread,function\n"
			    "  lockwatch report bank.lw -o bank.html      tables and flame graphs\n"
			    "  lockwatch report bank.lw -o bank.pb.gz     for pprof; .trace for "
			    "Perfetto\n"
			    "  lockwatch report --base old.lw new.lw      did the fix work?\n",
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

static void print_option(FILE *out, const struct option_row *row)
{
	AUTO_FREE char *name = format_string("--%s %s", row->name, row->value ?: "");
	if (row->letter)
		fprintf(out, "  -%c, %-16s %s\n", row->letter, name, row->help);
	else
		fprintf(out, "      %-16s %s\n", name, row->help);
}

static void print_overview(FILE *out)
{
	fputs("Show who holds each lock of a running process, and who waits for it.\n\n", out);
	for (const struct command *command = commands; command->name; command++)
		fprintf(out, "%s lockwatch %s\n", command == commands ? "Usage:" : "      ",
			command->usage);
	fputs("\nCommands:\n", out);
	for (const struct command *command = commands; command->name; command++)
		fprintf(out, "  %-7s %s\n", command->name, command->summary);

	fputs("\nOptions:\n", out);
	for (const struct option_row *row = option_table; row->name; row++)
		if (__builtin_popcount(row->commands) > 1)
			print_option(out, row);
	for (const struct command *command = commands; command->name; command++) {
		fprintf(out, "\nOptions of %s:\n", command->name);
		for (const struct option_row *row = option_table; row->name; row++)
			if (row->commands == command->id)
				print_option(out, row);
	}
}

static void print_command(FILE *out, const struct command *command)
{
	fprintf(out, "lockwatch %s: %s.\n\nUsage: lockwatch %s\n\nOptions:\n", command->name,
		command->summary, command->usage);
	for (const struct option_row *row = option_table; row->name; row++)
		if (row->commands & command->id)
			print_option(out, row);
}

void commands_print_help(FILE *out, const struct command *command)
{
	if (command)
		print_command(out, command);
	else
		print_overview(out);
	fputs("\nExamples:\n", out);
	for (const struct command *each = commands; each->name; each++)
		if (!command || each == command)
			fputs(each->examples, out);
	fputs("\nTIME is 250ms, 10s, 5m, or a number of seconds.\n"
	      "Exit status: 0 fine, 1 error, 2 usage, 3 hang found.\n",
	      out);
}
