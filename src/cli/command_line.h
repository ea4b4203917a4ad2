// Turns the words of the command line into a command and its options.
#pragma once

#include "cli/commands.h"

struct command_line {
	const struct command *command;
	bool command_named;	    // rather than the default
	const char *process_option; // the name of one given that only a running process can honour
	struct options options;
};

// An error is one of usage. Strings point into argv. Call options_deinit() whatever the result.
struct error *command_line_parse(int argc, char *const *argv, struct command_line *ret);
