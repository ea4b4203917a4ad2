// What the user asked for, and the table of options. A new option is a field and a row.
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "os/proc.h"
#include "profile/profile.h"
#include "sampler/core.h"
#include "sampler/sampler.h"

// One bit each, so that an option can name the commands that take it.
enum command_id {
	COMMAND_TOP = 1 << 0,
	COMMAND_DUMP = 1 << 1,
	COMMAND_REPORT = 1 << 2,
	COMMAND_RECORD = 1 << 3,
	COMMAND_WATCH = 1 << 4,
};

enum { NOT_CHOSEN = -1 };
enum report_format {
	REPORT_TEXT,
	REPORT_JSON,
	REPORT_CSV,
	REPORT_FOLDED,
	REPORT_HTML,
	REPORT_PPROF,
	REPORT_TRACE,
};
enum fail_on { FAIL_ON_HANG, FAIL_ON_STALL };

typedef VEC(const char *) word_list;

struct key_list {
	enum group_key at[KEY_COUNT];
	size_t count;
};

struct report_options {
	word_list files, bases, threads;
	struct key_list keys;
	int format, sort, metric; // an enum report_format and two of enum metric, or NOT_CHOSEN
	double from_s, to_s;
	unsigned long top;
};

struct watch_options {
	double stuck_s, timeout_s; // 0 unless given
	const char *directory;
	unsigned long max_dumps;
	bool once, kill;
	const char *hook; // a shell command, or NULL
	double hook_limit_s;
};

struct options {
	enum command_id command;
	bool help, version;

	pid_list pids;	      // PIDs or TIDs, without repeats
	const char *file;     // a saved snapshot to read instead; "-" is standard input
	word_list more_files; // to merge with it
	char *const *argv;    // of the command after "--", or NULL
	struct core_paths core;
	bool children, all_locks, keeps_argv;
	enum stop_policy stop;
	enum sampler_choice sampler;
	double settle_s;
	word_list debug_dirs, locks;
	int fail_on; // an enum fail_on, or NOT_CHOSEN

	bool json, dot;
	bool full; // text without folding
	bool force;
	const char *output; // NULL or "-" is standard output

	unsigned long count; // of refreshes; 0 is no limit
	double delay_s;	     // between refreshes; above 0
	bool ascii, no_colour, no_mouse;

	double duration_s; // of a recording; 0 is no limit
	double keep_s;	   // likewise
	double rate_hz;	   // 0 unless given

	struct report_options report;
	struct watch_options watch;
};

struct option_row {
	const char *name;  // without the dashes
	char letter;	   // or 0
	unsigned commands; // those that take it, as enum command_id bits
	const char *value; // what its value is called; NULL for a flag, which sets a bool
	const char *help;
	size_t field; // where it goes in struct options
	// An error's message is printed after the option's name.
	struct error *(*parse)(const char *value, void *field);
	bool needs_process; // has no effect on a saved file
};

extern const struct option_row option_table[]; // ends with a NULL name
extern const struct options option_defaults;

void options_deinit(struct options *options);
enum report_format options_report_format(const struct options *options);
