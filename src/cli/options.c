#include "cli/options.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/values.h"
#include "os/process_tree.h"

// For find_word(), in the order of each enum.
static const char *const KEYS[] = {"syncobj syncobjs syncobject lock locks",
				   "thread threads tid",
				   "function functions func",
				   "line lines sourceline",
				   "module modules",
				   "process processes pid",
				   "stack stacks callstack",
				   "lockclass lockclasses class",
				   "address addresses addr",
				   "section sections",
				   "region regions",
				   NULL};
static const char *const METRICS[] = {"wait waits waittime",
				      "spin spins spintime",
				      "blame blames",
				      "idleness idlenesss idle",
				      "work works",
				      "blocked",
				      NULL};
static const char *const FORMATS[] = {"text txt", "json",  "csv",   "folded collapsed",
				      "html htm", "pprof", "trace", NULL};
static const char *const VERDICTS[] = {"hang", "stall", NULL};

static struct error *not_a_number(const char *value, const char *what)
{
	return error_create(0, "'%s' is not a %s; give a whole number from 1 to %d", value, what,
			    INT_MAX);
}

// Takes lists as pidof and pgrep print them.
static struct error *add_pids(const char *value, void *field)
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
		if (!strchr("+-0123456789", *word))
			return error_create(0,
					    "'%s' is not a PID; for a name, use -p \"$(pidof %s)\"",
					    word, word);
		if (!parse_count(word, INT_MAX, &pid))
			return not_a_number(word, "PID");
		if (!pid_list_has(field, (pid_t)pid))
			vec_push((pid_list *)field, (pid_t)pid);
	}
	return NULL;
}

static struct error *set_count(const char *value, void *field)
{
	return parse_count(value, INT_MAX, field) ? NULL : not_a_number(value, "count");
}

static struct error *set_time(const char *value, void *field)
{
	return parse_time(value, field);
}

static struct error *parse_time_from(const char *value, double least_s, double *ret)
{
	struct error *error = parse_time(value, ret);
	if (!error && *ret < least_s)
		return error_create(0, "'%s' is too short; give %s or more", value,
				    duration_text(least_s).text);
	return error;
}

static struct error *set_interval(const char *value, void *field)
{
	return parse_time_from(value, 0.001, field);
}

static struct error *set_time_limit(const char *value, void *field)
{
	return parse_time_from(value, 0.01, field);
}

static struct error *set_keep(const char *value, void *field)
{
	return parse_time_from(value, 1, field);
}

static struct error *set_end(const char *value, void *field)
{
	return parse_time_from(value, 1e-6, field);
}

static struct error *set_rate(const char *value, void *field)
{
	char *unit;
	double *rate = field;
	*rate = strtod(value, &unit);
	int prefix = find_word(unit, (const char *const[]){"hz", "k khz", NULL});
	*rate *= prefix == 1 ? 1000 : 1;
	if ((prefix >= 0 || !unit[strspn(unit, " ")]) && *rate >= 0.01 && *rate <= 10000)
		return NULL;
	return error_create(0, "'%s' is not a rate; give samples a second, from 0.01 to 10000",
			    value);
}

static struct error *choose(const char *value, const char *const *words, const char *choices,
			    int *ret)
{
	*ret = find_word(value, words);
	return *ret < 0 ? error_create(0, "'%s' is not a choice; use %s", value, choices) : NULL;
}

static struct error *set_stop(const char *value, void *field)
{
	static const char *const policies[] = {
		[STOP_AUTO] = "auto", [STOP_ALL] = "all", [STOP_NONE] = "none", NULL};
	return choose(value, policies, "auto, all or none", field);
}

static struct error *set_sampler(const char *value, void *field)
{
	static const char *const sources[] = {[SAMPLER_AUTO] = "auto",
					      [SAMPLER_PTRACE] = "ptrace",
					      [SAMPLER_PERF] = "perf",
					      NULL};
	return choose(value, sources, "auto, perf or ptrace", field);
}

static struct error *set_verdict(const char *value, void *field)
{
	return choose(value, VERDICTS, "hang or stall", field);
}

static struct error *set_metric(const char *value, void *field)
{
	return choose(value, METRICS, "wait, spin, blame, idleness, work or blocked", field);
}

static struct error *set_format(const char *value, void *field)
{
	return choose(value, FORMATS, "text, json, csv, folded, html, pprof or trace", field);
}

// A space may be part of a key, as in "sync obj", or stand between two.
static struct error *add_split_keys(struct key_list *keys, char *list, const char *separators)
{
	char *rest;
	for (char *word = strtok_r(list, separators, &rest); word;
	     word = strtok_r(NULL, separators, &rest)) {
		int key;
		struct error *error = choose(word, KEYS,
					     "sync-obj, lock-class, address, section, region, "
					     "thread, function, line, module, process or stack",
					     &key);
		if (error && !strchr(separators, ' ')) {
			error_destroy(error);
			error = add_split_keys(keys, word, " \t\r\n");
		}
		if (error)
			return error;
		size_t at = 0;
		while (at < keys->count && (int)keys->at[at] != key)
			at++;
		if (key >= 0 && at == keys->count)
			keys->at[keys->count++] = (enum group_key)key;
	}
	return NULL;
}

static struct error *add_keys(const char *value, void *field)
{
	struct key_list *keys = field;
	AUTO_FREE char *list = copy_string(value);
	struct error *error = add_split_keys(keys, list, ",/");
	if (!error && !keys->count)
		return error_create(0, "the list is empty; try sync-obj,thread,function");
	return error;
}

static struct error *set_path(const char *value, void *field)
{
	const char **path = field;
	if (!*value)
		return error_create(0, "the path is empty; give one");
	if (*path && strcmp(*path, value) != 0)
		return error_create(0, "both '%s' and '%s' are given; choose one", *path, value);
	*path = value;
	return NULL;
}

static struct error *add_path(const char *value, void *field)
{
	const char *path = NULL;
	struct error *error = set_path(value, &path);
	if (!error)
		vec_push((word_list *)field, path);
	return error;
}

static struct error *set_directory(const char *value, void *field)
{
	if (!*value || strcmp(value, "-") == 0)
		return error_create(0, "a dump is several files; give a directory for them");
	*(const char **)field = value;
	return NULL;
}

static struct error *set_hook(const char *value, void *field)
{
	const char **hook = field;
	if (!*value)
		return error_create(0, "the command is empty; give one for the shell, in quotes");
	if (*hook)
		return error_create(0, "there is one hook; join the commands with ';'");
	*hook = value;
	return NULL;
}

static struct error *add_debug_dir(const char *value, void *field)
{
	struct stat status;
	int code = stat(value, &status) ? errno : S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
	if (code)
		return error_create(code, "'%s': %s; give the directory that holds the debug files",
				    value, strerror(code));
	vec_push((word_list *)field, value);
	return NULL;
}

static struct error *add_lock(const char *value, void *field)
{
	enum { LONGEST = 4096 };
	value += strspn(value, " &");
	if (!*value || strlen(value) > LONGEST)
		return error_create(0, "give a lock's name or address, of 1 to %d bytes", LONGEST);
	vec_push((word_list *)field, value);
	return NULL;
}

static struct error *add_thread(const char *value, void *field)
{
	if (!*value)
		return error_create(0,
				    "give a thread's name or id, or a pattern such as 'worker*'");
	vec_push((word_list *)field, value);
	return NULL;
}

#define ATTACHING (COMMAND_TOP | COMMAND_DUMP | COMMAND_RECORD | COMMAND_WATCH)
#define EVERY UINT_MAX
#define FLAG(name) .field = offsetof(struct options, name)
#define VALUE(name, parser) FLAG(name), .parse = (parser)

const struct option_row option_table[] = {
	{"pid", 'p', ATTACHING, "PID", "the process; repeat it, or give a list: -p 12,34",
	 VALUE(pids, add_pids)},
	{"children", 0, ATTACHING, NULL, "also take its descendants, now and later", FLAG(children),
	 .needs_process = true},
	{"stop", 0, ATTACHING, "WHICH", "threads to stop: auto (few, where safe), all or none",
	 VALUE(stop, set_stop), .needs_process = true},
	{"sampler", 0, ATTACHING, "SOURCE", "of running threads: auto, perf or ptrace",
	 VALUE(sampler, set_sampler), .needs_process = true},
	{"settle", 0, ATTACHING, "TIME", "time to see that a wait is stuck (1s; dump 250ms)",
	 VALUE(settle_s, set_time), .needs_process = true},
	{"all-locks", 0, ATTACHING, NULL, "also find held locks that nobody waits for",
	 FLAG(all_locks), .needs_process = true},
	{"lock", 0, ATTACHING, "LOCK", "follow this lock, by name or address; repeatable",
	 VALUE(locks, add_lock), .needs_process = true},
	{"argv", 0, ATTACHING, NULL, "also keep each command line and directory", FLAG(keeps_argv),
	 .needs_process = true},
	{"fail-on", 0, ATTACHING, "LEVEL", "the least that gives status 3: hang (default) or stall",
	 VALUE(fail_on, set_verdict)},
	{"debug-dir", 0, ATTACHING | COMMAND_REPORT, "DIR", "also look here for debug files",
	 VALUE(debug_dirs, add_debug_dir)},
	{"force", 0, COMMAND_DUMP | COMMAND_RECORD | COMMAND_REPORT, NULL,
	 "let -o replace a file of another kind, such as a core", FLAG(force)},
	{"count", 'n', COMMAND_TOP, "COUNT", "exit after this many refreshes",
	 VALUE(count, set_count)},
	{"delay", 'd', COMMAND_TOP, "TIME", "time between refreshes (500ms)",
	 VALUE(delay_s, set_interval)},
	{"frequency", 'F', COMMAND_TOP, "HZ", "samples a second (20, or fewer to save CPU)",
	 VALUE(rate_hz, set_rate), .needs_process = true},
	{"ascii", 0, COMMAND_TOP, NULL, "draw with ASCII characters only", FLAG(ascii)},
	{"no-color", 0, COMMAND_TOP, NULL, "draw without colour", FLAG(no_colour)},
	{"no-mouse", 0, COMMAND_TOP, NULL, "leave the mouse to the terminal", FLAG(no_mouse)},
	{"duration", 'd', COMMAND_RECORD, "TIME", "stop recording after this long",
	 VALUE(duration_s, set_interval)},
	{"keep", 0, COMMAND_RECORD, "TIME", "keep only the last TIME, to record for ever",
	 VALUE(keep_s, set_keep)},
	{"frequency", 'F', COMMAND_RECORD, "HZ", "samples a second (100)",
	 VALUE(rate_hz, set_rate)},
	{"output", 'o', COMMAND_RECORD, "FILE", "write to FILE; %p is the PID, %h the host",
	 VALUE(output, set_path)},
	{"core", 0, COMMAND_DUMP, "CORE", "read a core file, the kernel's or gcore's",
	 VALUE(core.core, set_path)},
	{"exe", 0, COMMAND_DUMP, "EXE", "the core's program, if it has moved",
	 VALUE(core.exe, set_path)},
	{"sysroot", 0, COMMAND_DUMP, "DIR", "look for the core's files under DIR",
	 VALUE(core.sysroot, set_path)},
	{"json", 0, COMMAND_DUMP, NULL, "write the snapshot as JSON", FLAG(json)},
	{"dot", 0, COMMAND_DUMP, NULL, "write the wait graph for Graphviz", FLAG(dot)},
	{"full", 0, COMMAND_DUMP | COMMAND_TOP, NULL, "list every thread, lock and frame",
	 FLAG(full)},
	{"output", 'o', COMMAND_DUMP, "FILE", "write to FILE; - is standard output",
	 VALUE(output, set_path)},
	{"base", 0, COMMAND_REPORT, "FILE", "compare with this earlier recording; repeatable",
	 VALUE(report.bases, add_path)},
	{"group-by", 0, COMMAND_REPORT, "KEYS",
	 "sync-obj,lock-class,section,region,thread,function,...", VALUE(report.keys, add_keys)},
	{"sort", 0, COMMAND_REPORT, "METRIC",
	 "wait (default), spin, blame, idleness, work, blocked", VALUE(report.sort, set_metric)},
	{"format", 0, COMMAND_REPORT, "FORMAT", "text, json, csv, folded, html, pprof or trace",
	 VALUE(report.format, set_format)},
	{"metric", 0, COMMAND_REPORT, "METRIC", "what folded stacks and flame graphs show",
	 VALUE(report.metric, set_metric)},
	{"from", 0, COMMAND_REPORT, "TIME", "skip this much of each recording",
	 VALUE(report.from_s, set_time)},
	{"to", 0, COMMAND_REPORT, "TIME", "stop this long after its start",
	 VALUE(report.to_s, set_end)},
	{"thread", 0, COMMAND_REPORT, "THREAD", "only this thread: name, pattern or id; repeatable",
	 VALUE(report.threads, add_thread)},
	{"lock", 0, COMMAND_REPORT, "LOCK", "only this lock, with more stacks; repeatable",
	 VALUE(locks, add_lock)},
	{"top", 0, COMMAND_REPORT, "N", "only the first N rows or locks",
	 VALUE(report.top, set_count)},
	{"json", 0, COMMAND_REPORT, NULL, "the same as --format json", FLAG(json)},
	{"full", 0, COMMAND_REPORT, NULL, "list every row and frame, and shorten no name",
	 FLAG(full)},
	{"output", 'o', COMMAND_REPORT, "FILE", "write to FILE; - is standard output",
	 VALUE(output, set_path)},
	{"stuck", 0, COMMAND_WATCH, "TIME", "a lock stuck this long is an incident (10s)",
	 VALUE(watch.stuck_s, set_time_limit)},
	{"timeout", 0, COMMAND_WATCH, "TIME", "then save a dump, and end with status 3",
	 VALUE(watch.timeout_s, set_time_limit)},
	{"output", 'o', COMMAND_WATCH, "DIR", "write dumps into DIR (.)",
	 VALUE(watch.directory, set_directory)},
	{"max-dumps", 0, COMMAND_WATCH, "N", "save only the first N incidents (10)",
	 VALUE(watch.max_dumps, set_count)},
	{"once", 0, COMMAND_WATCH, NULL, "end after the first incident, with status 3",
	 FLAG(watch.once)},
	{"kill", 0, COMMAND_WATCH, NULL, "kill the target at a hang, or a stall if --stuck is set",
	 FLAG(watch.kill)},
	{"exec", 0, COMMAND_WATCH, "SHELL-CMD", "run this after each dump; see $LOCKWATCH_TEXT",
	 VALUE(watch.hook, set_hook)},
	{"exec-limit", 0, COMMAND_WATCH, "TIME", "kill it after this long (30s)",
	 VALUE(watch.hook_limit_s, set_time_limit)},
	{"help", 'h', EVERY, NULL, "show this help", FLAG(help)},
	{"version", 'V', EVERY, NULL, "show the version", FLAG(version)},
	{0},
};

const struct options option_defaults = {
	.fail_on = NOT_CHOSEN,
	.delay_s = 0.5,
	.report = {.format = NOT_CHOSEN, .sort = NOT_CHOSEN, .metric = NOT_CHOSEN},
	.watch = {.directory = ".", .max_dumps = 10, .hook_limit_s = 30},
};

void options_deinit(struct options *options)
{
	vec_free(&options->pids);
	vec_free(&options->debug_dirs);
	vec_free(&options->locks);
	vec_free(&options->more_files);
	vec_free(&options->report.files);
	vec_free(&options->report.bases);
	vec_free(&options->report.threads);
}

// The first of two extensions counts only in "run.pb.gz" and "run.trace.json".
static int format_of_name(const char *name)
{
	if (name_matches(name, "*.pb.gz"))
		return REPORT_PPROF;
	if (name_matches(name, "*.trace.json"))
		return REPORT_TRACE;
	const char *dot = strrchr(name, '.');
	return dot ? find_word(dot + 1, FORMATS) : NOT_CHOSEN;
}

enum report_format options_report_format(const struct options *options)
{
	int format = options->report.format;
	if (format == NOT_CHOSEN && options->json)
		return REPORT_JSON;
	if (format == NOT_CHOSEN && options->output)
		format = format_of_name(path_base(options->output));
	return format < 0 ? REPORT_TEXT : (enum report_format)format;
}
