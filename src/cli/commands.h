// The commands, and what they share. A new command is one row of the table in commands.c.
#pragma once

#include <stdio.h>

#include "cli/options.h"

#define LOCKWATCH_VERSION "0.1.0"

enum exit_status { STATUS_OK = 0, STATUS_ERROR = 1, STATUS_USAGE = 2, STATUS_HANG = 3 };

// One bit each, so that an option can name the commands that take it.
enum command_id {
	COMMAND_TOP = 1 << 0,
	COMMAND_DUMP = 1 << 1,
	COMMAND_REPORT = 1 << 2,
	COMMAND_RECORD = 1 << 3,
	COMMAND_WATCH = 1 << 4,
};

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

int command_top(const struct options *options);
int command_dump(const struct options *options);
int command_record(const struct options *options);
int command_report(const struct options *options);
int command_watch(const struct options *options);

// Prints the error on stderr, escaped, and destroys it. Returns STATUS_ERROR.
int command_fail(struct error *error);

struct sampler_options command_sampler_options(const struct options *options);
struct error *command_check_proc(void);
// Makes a sampler from the options, attached to every -p. It must not outlive them.
// launched is the process of -- CMD, or 0.
struct error *command_attach(const struct options *options, pid_t launched, struct sampler **ret);
// For the end of a run: -- CMD cannot be checked at the start, before it has loaded its libraries.
// sampler may be NULL.
void command_print_missed_locks(const struct options *options, const struct sampler *sampler);
struct symbol_options command_symbol_options(const struct options *options);

// Whether to colour what goes to out: only on a terminal, and not under NO_COLOR or TERM=dumb.
bool command_wants_colour(FILE *out);
