// A build tool that writes the man page and the shell completions from the tables in src/cli.
#pragma once

#include "cli/commands.h"
#include "cli/run.h"

// The first option at or after row that the command takes, or NULL.
const struct option_row *option_from(const struct option_row *row, const struct command *command);

// Prints text with a backslash before each of the special characters.
void put_escaped(const char *text, const char *special);

// Copies scdoc source from standard input, filling in each line "; generated: PART".
void describe_manual(void);
void describe_bash(void);
void describe_zsh(void);
void describe_fish(void);
