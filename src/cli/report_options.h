// The options that only `report` takes.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

enum report_format { REPORT_TEXT, REPORT_JSON, REPORT_CSV, REPORT_FOLDED, REPORT_HTML };

struct report_options {
	VEC(const char *) files, threads;
	enum group_key keys[KEY_COUNT];
	size_t key_count;
	enum report_format format;
	enum metric sort, metric;
	bool format_given, sort_given, metric_given;
	double from_s, to_s;
	unsigned long top;
};

struct options;

struct error *set_group_by(struct options *options, const char *value);
struct error *set_sort(struct options *options, const char *value);
struct error *set_metric(struct options *options, const char *value);
struct error *set_report_format(struct options *options, const char *value);
struct error *set_from(struct options *options, const char *value);
struct error *set_to(struct options *options, const char *value);
struct error *add_thread_filter(struct options *options, const char *value);
struct error *set_top(struct options *options, const char *value);

struct error *check_report_options(const struct options *options);
enum report_format chosen_report_format(const struct options *options);
