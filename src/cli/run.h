// What the commands share while they run.
#pragma once

#include <stdio.h>

#include "cli/options.h"

#define LOCKWATCH_VERSION "0.1.0"

enum exit_status { STATUS_OK = 0, STATUS_ERROR = 1, STATUS_USAGE = 2, STATUS_HANG = 3 };

// Each is in the file of its name, and returns the exit status.
int command_top(const struct options *options);
int command_replay(const struct options *options); // top, given a file
int command_dump(const struct options *options);
int command_record(const struct options *options);
int command_report(const struct options *options);
int command_watch(const struct options *options);

// Prints a line on stderr, escaped, after "lockwatch: ".
void command_say(const char *format, ...) PRINTF_LIKE(1, 2);
// Says the error, if there is one, and destroys it. Returns STATUS_ERROR then, and else status.
int command_status(struct error *error, int status);
// Whether it shows what --fail-on names, or worse.
bool command_fails_on(const struct options *options, const struct snapshot *snapshot);

struct symbol_options command_symbol_options(const struct options *options);
struct sampler_options command_sampler_options(const struct options *options);
struct error *command_check_proc(void);
// Makes a sampler from the options, attached to every -p. It must not outlive them.
// launched is the process of -- CMD, or 0.
struct error *command_attach(const struct options *options, pid_t launched, struct sampler **ret);
// For the end of a run: -- CMD cannot be checked at the start, before it has loaded its libraries.
// sampler may be NULL.
void command_print_missed_locks(const struct options *options, const struct sampler *sampler);

// Whether to colour what goes to out: only on a terminal, and not under NO_COLOR or TERM=dumb.
bool command_wants_colour(FILE *out);
void command_print_text(FILE *out, const struct options *options, const struct snapshot *snapshot);
struct error *command_open_screen(const struct options *options);
