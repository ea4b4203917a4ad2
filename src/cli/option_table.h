// Every option, for the parser and for --help. A new option is one row.
#pragma once

#include "cli/options.h"

struct option_row {
	const char *name;  // without the dashes
	char letter;	   // or 0
	unsigned commands; // those that take it, as enum command_id bits
	const char *value; // what its value is called, or NULL when it takes none
	// An error's message is printed after the option's name.
	struct error *(*apply)(struct options *options, const char *value);
	const char *help;
};

extern const struct option_row option_table[]; // ends with a NULL name
