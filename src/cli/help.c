#include "cli/help.h"

#include "cli/option_table.h"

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

void help_print(FILE *out, const struct command *command)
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
