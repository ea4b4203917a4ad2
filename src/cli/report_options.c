#include "cli/report_options.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "cli/options.h"
#include "cli/values.h"

// Spellings in lower case without punctuation, in the order of each enum.
static const char *const KEYS[] = {
	"syncobj syncobjs syncobject lock locks",
	"thread threads tid",
	"function functions func",
	"line lines sourceline",
	"module modules",
	"process processes pid",
	"stack stacks callstack",
};
static const char *const METRICS[] = {"wait waits waittime", "spin spins spintime", "blame blames",
				      "idleness idlenesss idle", "work works"};
static const char *const FORMATS[] = {"text txt", "json", "csv", "folded collapsed", "html htm"};

static int find_word(const char *word, const char *const *spellings, size_t count)
{
	AUTO_FREE char *plain = copy_string(word);
	char *end = plain;
	for (; *word; word++)
		if (!strchr(" \t\r\n-_", *word))
			*end++ = (char)tolower((unsigned char)*word);
	*end = '\0';
	for (size_t i = 0; *plain && i < count; i++)
		if (name_matches(plain, spellings[i]))
			return (int)i;
	return -1;
}

static struct error *add_keys(struct report_options *report, char *list, const char *separators)
{
	char *rest;
	for (char *word = strtok_r(list, separators, &rest); word;
	     word = strtok_r(NULL, separators, &rest)) {
		int key = find_word(word, KEYS, KEY_COUNT);
		if (key < 0 && !strchr(separators, ' ')) {
			struct error *error = add_keys(report, word, " \t\r\n");
			if (error)
				return error;
			continue;
		}
		if (key < 0)
			return error_create(0,
					    "'%s' is not a key; use sync-obj, thread, function, "
					    "line, module, process or stack",
					    word);
		size_t at = 0;
		while (at < report->key_count && report->keys[at] != (enum group_key)key)
			at++;
		if (at == report->key_count)
			report->keys[report->key_count++] = (enum group_key)key;
	}
	return NULL;
}

struct error *set_group_by(struct options *options, const char *value)
{
	AUTO_FREE char *list = copy_string(value);
	struct error *error = add_keys(&options->report, list, ",/");
	if (!error && !options->report.key_count)
		return error_create(0, "the list is empty; try sync-obj,thread,function");
	return error;
}

static struct error *parse_metric(const char *value, enum metric *ret)
{
	int metric = find_word(value, METRICS, METRIC_COUNT);
	if (metric < 0)
		return error_create(
			0, "'%s' is not a metric; use wait, spin, blame, idleness or work", value);
	*ret = (enum metric)metric;
	return NULL;
}

struct error *set_sort(struct options *options, const char *value)
{
	options->report.sort_given = true;
	return parse_metric(value, &options->report.sort);
}

struct error *set_metric(struct options *options, const char *value)
{
	options->report.metric_given = true;
	return parse_metric(value, &options->report.metric);
}

struct error *set_report_format(struct options *options, const char *value)
{
	int format = find_word(value, FORMATS, ARRAY_SIZE(FORMATS));
	if (format < 0)
		return error_create(0, "'%s' is not a format; use text, json, csv, folded or html",
				    value);
	options->report.format = (enum report_format)format;
	options->report.format_given = true;
	return NULL;
}

struct error *set_from(struct options *options, const char *value)
{
	return parse_time(value, &options->report.from_s);
}

struct error *set_to(struct options *options, const char *value)
{
	struct error *error = parse_time(value, &options->report.to_s);
	if (!error && options->report.to_s == 0)
		return error_create(0, "'%s' leaves nothing to report; give a later time", value);
	return error;
}

struct error *add_thread_filter(struct options *options, const char *value)
{
	if (!*value)
		return error_create(0,
				    "give a thread's name or id, or a pattern such as 'worker*'");
	vec_push(&options->report.threads, value);
	return NULL;
}

struct error *set_top(struct options *options, const char *value)
{
	if (parse_count(value, INT_MAX, &options->report.top))
		return NULL;
	return error_create(0, "'%s' is not a count; give a whole number from 1", value);
}

struct error *check_report_options(const struct options *options)
{
	const struct report_options *report = &options->report;
	if (!report->files.count)
		return error_create(0, "no recording given; make one with 'lockwatch record -p PID "
				       "-o FILE', then run 'lockwatch report FILE'");
	if (report->to_s > 0 && report->to_s <= report->from_s)
		return error_create(0, "--to must be later than --from; both count from the start");
	return NULL;
}

enum report_format chosen_report_format(const struct options *options)
{
	if (options->report.format_given)
		return options->report.format;
	if (options->format == FORMAT_JSON)
		return REPORT_JSON;
	const char *dot = options->output ? strrchr(path_base(options->output), '.') : NULL;
	int format = dot ? find_word(dot + 1, FORMATS, ARRAY_SIZE(FORMATS)) : -1;
	return format < 0 ? REPORT_TEXT : (enum report_format)format;
}
