#include "cli/option_table.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/values.h"

static void add_pid(struct options *options, pid_t pid)
{
	vec_each (known, &options->pids)
		if (*known == pid)
			return;
	vec_push(&options->pids, pid);
}

// Takes lists as pidof and pgrep print them.
static struct error *set_pids(struct options *options, const char *value)
{
	static const char separators[] = ", \t\r\n";
	AUTO_FREE char *list = copy_string(value);
	char *rest;
	char *word = strtok_r(list, separators, &rest);
	if (!word)
		return error_create(0, "the PID is empty; if it came from pidof or pgrep, no "
				       "process has that name");
	for (; word; word = strtok_r(NULL, separators, &rest)) {
		unsigned long pid;
		if (parse_count(word, INT_MAX, &pid))
			add_pid(options, (pid_t)pid);
		else if (strchr("+-0123456789", *word))
			return error_create(0,
					    "'%s' is not a PID; give a whole number from 1 to %d",
					    word, INT_MAX);
		else
			return error_create(0,
					    "'%s' is not a PID; for a name, use -p \"$(pidof %s)\"",
					    word, word);
	}
	return NULL;
}

static struct error *set_children(struct options *options, const char *value)
{
	(void)value;
	options->children = true;
	options->live_option = "--children";
	return NULL;
}

static struct error *set_stop(struct options *options, const char *value)
{
	for (enum stop_policy policy = STOP_AUTO; policy <= STOP_NONE; policy++) {
		if (strcasecmp(value, stop_policy_name(policy)) == 0) {
			options->stop = policy;
			options->live_option = "--stop";
			return NULL;
		}
	}
	return error_create(0, "'%s' is not a choice; use auto, all or none", value);
}

static struct error *set_settle(struct options *options, const char *value)
{
	options->live_option = "--settle";
	return parse_time(value, &options->settle_s);
}

static struct error *parse_interval(const char *value, double *ret)
{
	struct error *error = parse_time(value, ret);
	if (!error && *ret < 0.001)
		return error_create(0, "'%s' is too short; give 1ms or more", value);
	return error;
}

static struct error *set_delay(struct options *options, const char *value)
{
	return parse_interval(value, &options->delay_s);
}

static struct error *set_duration(struct options *options, const char *value)
{
	return parse_interval(value, &options->duration_s);
}

static struct error *set_rate(struct options *options, const char *value)
{
	char *unit;
	double rate = strtod(value, &unit);
	unit += strspn(unit, " ");
	bool kilo = strcasecmp(unit, "k") == 0 || strcasecmp(unit, "kHz") == 0;
	options->rate_hz = kilo ? rate * 1000 : rate;
	options->rate_given = true;
	options->live_option = "--frequency";
	if ((kilo || !*unit || strcasecmp(unit, "Hz") == 0) && options->rate_hz >= 0.01 &&
	    options->rate_hz <= 10000)
		return NULL;
	return error_create(0, "'%s' is not a rate; give samples a second, from 0.01 to 10000",
			    value);
}

static struct error *set_count(struct options *options, const char *value)
{
	if (parse_count(value, INT_MAX, &options->count))
		return NULL;
	return error_create(0, "'%s' is not a count; give a whole number from 1 to %d", value,
			    INT_MAX);
}

static struct error *set_format(struct options *options, enum output_format format)
{
	if (options->format != FORMAT_TEXT && options->format != format)
		return error_create(0,
				    "choose one of --json and --dot; for both, save the JSON with "
				    "-o FILE and run 'lockwatch dump FILE --dot'");
	options->format = format;
	return NULL;
}

static struct error *set_json(struct options *options, const char *value)
{
	(void)value;
	return set_format(options, FORMAT_JSON);
}

static struct error *set_dot(struct options *options, const char *value)
{
	(void)value;
	return set_format(options, FORMAT_DOT);
}

static struct error *set_full(struct options *options, const char *value)
{
	(void)value;
	options->full = true;
	return NULL;
}

static struct error *set_output(struct options *options, const char *value)
{
	if (!*value)
		return error_create(0,
				    "the file name is empty; give one, or - for standard output");
	if (options->output && strcmp(options->output, value) != 0)
		return error_create(0, "both '%s' and '%s' are given; choose one", options->output,
				    value);
	options->output = value;
	return NULL;
}

static struct error *add_debug_dir(struct options *options, const char *value)
{
	struct stat status;
	int code = stat(value, &status) ? errno : S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
	if (code)
		return error_create(code, "'%s': %s; give the directory that holds the debug files",
				    value, strerror(code));
	vec_push(&options->debug_dirs, value);
	return NULL;
}

static struct error *set_all_locks(struct options *options, const char *value)
{
	(void)value;
	options->all_locks = true;
	options->live_option = "--all-locks";
	return NULL;
}

static struct error *add_lock(struct options *options, const char *value)
{
	enum { LONGEST = 4096 };
	value += strspn(value, " &");
	if (!*value || strlen(value) > LONGEST)
		return error_create(0, "give a lock's name or address, of 1 to %d bytes", LONGEST);
	vec_push(&options->locks, value);
	options->live_option = "--lock";
	return NULL;
}

static struct error *set_path(const char **path, const char *value)
{
	if (!*value)
		return error_create(0, "the path is empty; give one");
	if (*path && strcmp(*path, value) != 0)
		return error_create(0, "both '%s' and '%s' are given; choose one", *path, value);
	*path = value;
	return NULL;
}

static struct error *set_core(struct options *options, const char *value)
{
	return set_path(&options->core.core, value);
}

static struct error *set_exe(struct options *options, const char *value)
{
	return set_path(&options->core.exe, value);
}

static struct error *set_sysroot(struct options *options, const char *value)
{
	return set_path(&options->core.sysroot, value);
}

static struct error *set_ascii(struct options *options, const char *value)
{
	(void)value;
	options->ascii = true;
	return NULL;
}

static struct error *set_no_colour(struct options *options, const char *value)
{
	(void)value;
	options->no_colour = true;
	return NULL;
}

static struct error *set_no_mouse(struct options *options, const char *value)
{
	(void)value;
	options->no_mouse = true;
	return NULL;
}

static struct error *set_help(struct options *options, const char *value)
{
	(void)value;
	options->help = true;
	return NULL;
}

static struct error *set_version(struct options *options, const char *value)
{
	(void)value;
	options->version = true;
	return NULL;
}

#define ATTACHING (COMMAND_TOP | COMMAND_DUMP | COMMAND_RECORD | COMMAND_WATCH)
#define EVERY UINT_MAX

const struct option_row option_table[] = {
	{"pid", 'p', ATTACHING, "PID", set_pids,
	 "the process; repeat it, or give a list: -p 12,34"},
	{"children", 0, ATTACHING, NULL, set_children, "also take its descendants, now and later"},
	{"stop", 0, ATTACHING, "WHICH", set_stop,
	 "threads to stop: auto (running ones), all or none"},
	{"settle", 0, ATTACHING, "TIME", set_settle,
	 "time to see that a wait is stuck (1s; dump 250ms)"},
	{"all-locks", 0, ATTACHING, NULL, set_all_locks,
	 "also find held locks that nobody waits for"},
	{"lock", 0, ATTACHING, "LOCK", add_lock,
	 "follow this lock, by name or address; repeatable"},
	{"debug-dir", 0, ATTACHING | COMMAND_REPORT, "DIR", add_debug_dir,
	 "also look here for debug files"},
	{"count", 'n', COMMAND_TOP, "COUNT", set_count, "exit after this many refreshes"},
	{"delay", 'd', COMMAND_TOP, "TIME", set_delay, "time between refreshes (500ms)"},
	{"frequency", 'F', COMMAND_TOP, "HZ", set_rate,
	 "samples a second (20, or fewer to save CPU)"},
	{"ascii", 0, COMMAND_TOP, NULL, set_ascii, "draw with ASCII characters only"},
	{"no-color", 0, COMMAND_TOP, NULL, set_no_colour, "draw without colour"},
	{"no-mouse", 0, COMMAND_TOP, NULL, set_no_mouse, "leave the mouse to the terminal"},
	{"duration", 'd', COMMAND_RECORD, "TIME", set_duration, "stop recording after this long"},
	{"frequency", 'F', COMMAND_RECORD, "HZ", set_rate, "samples a second (100)"},
	{"output", 'o', COMMAND_RECORD, "FILE", set_output,
	 "write to FILE; %p is the PID, %h the host"},
	{"core", 0, COMMAND_DUMP, "CORE", set_core, "read a core file, the kernel's or gcore's"},
	{"exe", 0, COMMAND_DUMP, "EXE", set_exe, "the core's program, if it has moved"},
	{"sysroot", 0, COMMAND_DUMP, "DIR", set_sysroot, "look for the core's files under DIR"},
	{"json", 0, COMMAND_DUMP, NULL, set_json, "write the snapshot as JSON"},
	{"dot", 0, COMMAND_DUMP, NULL, set_dot, "write the wait graph for Graphviz"},
	{"full", 0, COMMAND_DUMP, NULL, set_full, "list every thread, lock and frame in the text"},
	{"output", 'o', COMMAND_DUMP, "FILE", set_output, "write to FILE; - is standard output"},
	{"group-by", 0, COMMAND_REPORT, "KEYS", set_group_by,
	 "sync-obj,thread,function,line,module,process,stack"},
	{"sort", 0, COMMAND_REPORT, "METRIC", set_sort,
	 "wait (default), spin, blame, idleness or work"},
	{"format", 0, COMMAND_REPORT, "FORMAT", set_report_format,
	 "text, json, csv, folded or html (by -o's extension)"},
	{"metric", 0, COMMAND_REPORT, "METRIC", set_metric,
	 "what folded stacks and flame graphs show"},
	{"from", 0, COMMAND_REPORT, "TIME", set_from, "skip this much of each recording"},
	{"to", 0, COMMAND_REPORT, "TIME", set_to, "stop this long after its start"},
	{"thread", 0, COMMAND_REPORT, "THREAD", add_thread_filter,
	 "only this thread: name, pattern or id; repeatable"},
	{"lock", 0, COMMAND_REPORT, "LOCK", add_lock,
	 "only this lock, with more stacks; repeatable"},
	{"top", 0, COMMAND_REPORT, "N", set_top, "only the first N rows or locks"},
	{"json", 0, COMMAND_REPORT, NULL, set_json, "the same as --format json"},
	{"full", 0, COMMAND_REPORT, NULL, set_full,
	 "list every row and frame, and shorten no name"},
	{"output", 'o', COMMAND_REPORT, "FILE", set_output, "write to FILE; - is standard output"},
	{"stuck", 0, COMMAND_WATCH, "TIME", set_stuck,
	 "a lock stuck this long is an incident (10s)"},
	{"output", 'o', COMMAND_WATCH, "DIR", set_dump_directory, "write dumps into DIR (.)"},
	{"max-dumps", 0, COMMAND_WATCH, "N", set_max_dumps, "save only the first N incidents (10)"},
	{"once", 0, COMMAND_WATCH, NULL, set_once, "end after the first incident, with status 3"},
	{"kill", 0, COMMAND_WATCH, NULL, set_kill, "the same, and kill the target"},
	{"exec", 0, COMMAND_WATCH, "SHELL-CMD", set_hook,
	 "run this after each dump; see $LOCKWATCH_TEXT"},
	{"exec-limit", 0, COMMAND_WATCH, "TIME", set_hook_limit, "kill it after this long (30s)"},
	{"help", 'h', EVERY, NULL, set_help, "show this help"},
	{"version", 'V', EVERY, NULL, set_version, "show the version"},
	{0},
};
