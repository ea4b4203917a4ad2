// The options of lockwatch watch. The setters are rows of option_table.c.
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct options;

struct watch_options {
	double stuck_s;
	const char *directory;
	unsigned long max_dumps;
	bool once, kill;
	const char *hook; // a shell command, or NULL
	double hook_limit_s;
};

extern const struct watch_options watch_defaults;

struct error *set_stuck(struct options *options, const char *value);
struct error *set_dump_directory(struct options *options, const char *value);
struct error *set_max_dumps(struct options *options, const char *value);
struct error *set_once(struct options *options, const char *value);
struct error *set_kill(struct options *options, const char *value);
struct error *set_hook(struct options *options, const char *value);
struct error *set_hook_limit(struct options *options, const char *value);
