// The command line, parsed. A new option is one row of the table in option_table.c.
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "cli/report_options.h"
#include "cli/watch_options.h"
#include "sampler/core.h"
#include "sampler/sampler.h"

enum output_format { FORMAT_TEXT, FORMAT_JSON, FORMAT_DOT };

struct options {
	const struct command *command;
	bool command_named; // rather than the default
	bool help, version;

	VEC(pid_t) pids;   // PIDs or TIDs, without repeats
	const char *file;  // a saved snapshot to read instead; "-" is standard input
	char *const *argv; // of the command after "--", or NULL
	struct core_paths core;
	bool children;
	enum stop_policy stop;
	double settle_s;
	VEC(const char *) debug_dirs;
	bool all_locks;
	VEC(const char *) locks;
	const char *live_option; // the name of one given that only a running process can honour

	enum output_format format;
	bool full;	    // text without folding
	const char *output; // NULL or "-" is standard output

	unsigned long count; // of refreshes; 0 is no limit
	double delay_s;	     // between refreshes; above 0
	bool ascii, no_colour, no_mouse;

	double duration_s; // of a recording; 0 is no limit
	double rate_hz;
	bool rate_given;

	struct report_options report;
	struct watch_options watch;
};

// An error is one of usage. Strings point into argv. Call options_deinit() whatever the result.
struct error *options_parse(int argc, char *const *argv, struct options *ret);
void options_deinit(struct options *options);
