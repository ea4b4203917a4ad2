#include <jansson.h>
#include <string.h>

#include "analysis/findings.h"
#include "analysis/incidents.h"
#include "harness.h"
#include "profile/trends.h"
#include "report/comparison.h"
#include "report/html.h"
#include "report/profile_report.h"
#include "report/viewers.h"
#include "store/snapshot_json.h"
#include "ui/view.h"

enum { MAX_DESCRIBED_ROWS = 32 };

struct capture {
	FILE *out;
	char *text;
	size_t size;
};

static FILE *capture_begin(struct capture *capture)
{
	return capture->out = open_memstream(&capture->text, &capture->size);
}

// None of the target's control characters may get through.
static void capture_end(struct capture *capture)
{
	fclose(capture->out);
	MUST_HOLD(strlen(capture->text) == capture->size && !strpbrk(capture->text, "\x1b\a\b"));
	free(capture->text);
}

static void capture_end_json(struct capture *capture)
{
	fflush(capture->out);
	json_t *root = json_loadb(capture->text, capture->size, JSON_DECODE_INT_AS_REAL, NULL);
	MUST_HOLD(root);
	json_decref(root);
	capture_end(capture);
}

void render_snapshot(const struct snapshot *snapshot)
{
	struct capture capture;
	report_text(capture_begin(&capture), snapshot, (struct text_style){0});
	report_text(capture.out, snapshot, (struct text_style){.full = true});
	report_dot(capture.out, snapshot);
	snapshot_write_json(capture.out, snapshot);
	capture_end(&capture);
}

static void list_view(const struct view *view, const struct scene *scene)
{
	struct table table = view->table;
	view->list(scene, &table);
	for (size_t i = 0; i < table.rows.count && i < MAX_DESCRIBED_ROWS; i++) {
		const void *item = table.rows.at[i].item;
		struct detail detail = {.snapshot = scene->snapshot};
		view->describe(item, &detail);
		detail_clear(&detail);
		for (size_t column = 0; column < table.column_count; column++)
			table.cell(item, column);
	}
	table_deinit(&table);
}

void render_views(struct snapshot *snapshot)
{
	static const struct view *const views[] = {&locks_view, &threads_view, &tree_view,
						   &blame_view};
	struct trends *trends = trends_of(snapshot);
	for (size_t i = 0; i < ARRAY_SIZE(views); i++) {
		struct scene scene = {.snapshot = snapshot, .trends = trends};
		for (size_t k = 0; k < views[i]->option_count; k++)
			scene.choices[k] = (snapshot->actors.count + k * snapshot->locks.count) %
					   views[i]->options[k].value_count;
		list_view(views[i], &scene);
	}
	trends_release(trends);
}

void render_new_findings(struct snapshot *snapshot, unsigned variant)
{
	snapshot_drop_findings(snapshot);
	if (variant % 3 == 2)
		find_hangs_at_rest(snapshot);
	else
		find_hangs(snapshot, variant % 3 * 0.1);
	struct incidents incidents = {.stuck_s = 0.1};
	incidents_find_new(&incidents, snapshot);
	incidents_note(&incidents, snapshot);
	incidents_deinit(&incidents);
	render_snapshot(snapshot);
}

void render_profile(const struct profile *profile, const struct builds *builds, unsigned variant)
{
	struct profile_view view = {.profile = profile,
				    .sort = (enum metric)(variant % METRIC_COUNT),
				    .detailed = variant & 1,
				    .style.full = variant & 2};
	struct capture capture;
	report_profile_text(capture_begin(&capture), &view);
	report_html(capture.out, &view);
	for (unsigned i = 0; i <= variant % 3; i++)
		view.order[view.key_count++] = (enum group_key)((variant + 2 * i) % KEY_COUNT);
	report_profile_text(capture.out, &view);
	report_profile_csv(capture.out, &view);
	report_profile_folded(capture.out, &view);
	capture_end(&capture);
	report_profile_json(capture_begin(&capture), &view);
	capture_end_json(&capture);
	report_pprof(capture_begin(&capture), &view);
	fclose(capture.out);
	free(capture.text);

	if (!profile_summary(profile)->samples)
		return;
	view.base = &(struct baseline){profile, builds, builds};
	report_profile_json(capture_begin(&capture), &view);
	capture_end_json(&capture);
	view.key_count = variant & 4 ? 0 : view.key_count;
	report_comparison_text(capture_begin(&capture), &view);
	capture_end(&capture);
}

void render_tracks(const struct profile *profile, const struct tracks *tracks)
{
	struct capture capture;
	report_trace(capture_begin(&capture), profile, tracks);
	capture_end_json(&capture);
}
