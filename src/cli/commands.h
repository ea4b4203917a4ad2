// The commands, and their help. A new command is one row of the table in commands.c.
#pragma once

#include <stdio.h>

#include "cli/options.h"

struct command {
	const char *name;
	enum command_id id;
	int (*run)(const struct options *options); // returns the exit status
	bool reads_file;			   // takes a FILE in place of -p
	bool launches;				   // takes -- CMD in place of -p
	double settle_s;			   // the default
	const char *usage, *summary, *examples;
};

extern const struct command commands[]; // the default first; ends with a NULL name

void commands_print_help(FILE *out, const struct command *command); // NULL for them all
