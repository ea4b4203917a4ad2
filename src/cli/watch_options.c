#include "cli/watch_options.h"

#include <limits.h>
#include <string.h>

#include "cli/options.h"
#include "cli/values.h"

const struct watch_options watch_defaults = {
	.stuck_s = 10, .directory = ".", .max_dumps = 10, .hook_limit_s = 30};

static struct error *parse_patience(const char *value, double *ret)
{
	struct error *error = parse_time(value, ret);
	if (!error && *ret < 0.01)
		return error_create(0, "'%s' is too short; give 10ms or more", value);
	return error;
}

struct error *set_stuck(struct options *options, const char *value)
{
	return parse_patience(value, &options->watch.stuck_s);
}

struct error *set_dump_directory(struct options *options, const char *value)
{
	if (!*value || strcmp(value, "-") == 0)
		return error_create(0, "a dump is several files; give a directory for them");
	options->watch.directory = value;
	return NULL;
}

struct error *set_max_dumps(struct options *options, const char *value)
{
	if (parse_count(value, INT_MAX, &options->watch.max_dumps))
		return NULL;
	return error_create(0, "'%s' is not a number of dumps; give 1 to %d", value, INT_MAX);
}

struct error *set_once(struct options *options, const char *value)
{
	(void)value;
	options->watch.once = true;
	return NULL;
}

struct error *set_kill(struct options *options, const char *value)
{
	options->watch.kill = true;
	return set_once(options, value);
}

struct error *set_hook(struct options *options, const char *value)
{
	if (!*value)
		return error_create(0, "the command is empty; give one for the shell, in quotes");
	if (options->watch.hook)
		return error_create(0, "there is one hook; join the commands with ';'");
	options->watch.hook = value;
	return NULL;
}

struct error *set_hook_limit(struct options *options, const char *value)
{
	return parse_patience(value, &options->watch.hook_limit_s);
}
