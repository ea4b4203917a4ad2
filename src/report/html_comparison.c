// The part of the HTML page's JSON that compares the profile with its base.
#include "report/comparison_text.h"
#include "report/html_writer.h"

enum { MAX_ROWS = 500 }; // for each metric

static const struct {
	const char *name;
	enum group_key key;
} TABLES[] = {{"locks", KEY_LOCK_CLASS}, {"functions", KEY_FUNCTION}, {"sections", KEY_SECTION}};

static void write_change(struct writer *writer, const struct compared_row *row, enum metric metric,
			 const char *words)
{
	FILE *out = writer->out;
	const struct difference *difference = &row->differences[metric];
	fprintf(out, "[\"%s\",%d", change_name(difference->change), text_index(writer, words));
	write_number(out, ",", row->base.metrics[metric].seconds);
	write_number(out, ",", row->now.metrics[metric].seconds);
	write_number(out, ",", difference->low_s);
	write_number(out, ",", difference->high_s);
	fputc(']', out);
}

static void write_totals(struct writer *writer)
{
	const struct profile_view *view = writer->view;
	struct comparison totals;
	struct page page;
	compare_profiles(view->profile, view->base, 0, view->sort, &totals);
	page_init(&page, writer->out, &(struct snapshot){0}, view->style);
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		fputs(metric ? "," : ",\"totals\":[", writer->out);
		write_change(writer, totals.rows.at, metric,
			     phrase_total(&page, totals.rows.at, metric, view->filtered));
	}
	fputc(']', writer->out);
	page_deinit(&page);
	comparison_deinit(&totals);
}

static void write_row(struct writer *writer, const struct compared_row *row, enum group_key key)
{
	const char *texts[] = {row->now.kind, row->names[KEY_LOCK_CLASS],
			       row->base_names[KEY_LOCK_CLASS], row->names[key],
			       row->base_names[key]};
	fputc('[', writer->out);
	write_fields(writer, texts, ARRAY_SIZE(texts));
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		fputs(comma(metric), writer->out);
		if (row->now.metrics[metric].samples || row->base.metrics[metric].samples)
			write_change(writer, row, metric, phrase_change(row, metric));
		else
			fputc('0', writer->out);
	}
	fputc(']', writer->out);
}

// No difference is larger than its row's larger side.
static double row_weight(const void *rows, size_t index, enum metric metric)
{
	const struct compared_row *row = (const struct compared_row *)rows + index;
	return fmax(row->now.metrics[metric].seconds, row->base.metrics[metric].seconds);
}

static void write_table(struct writer *writer, const char *name, enum group_key key)
{
	const struct profile_view *view = writer->view;
	struct comparison table;
	compare_profiles(view->profile, view->base, 1U << KEY_LOCK_CLASS | 1U << key, view->sort,
			 &table);
	row_choice chosen = choose_rows(table.rows.at, table.rows.count, row_weight, MAX_ROWS);
	fprintf(writer->out, "\n\"%s\":{\"count\":%zu,\"rows\":[", name, table.rows.count);
	for (size_t i = 0; i < chosen.count; i++) {
		fputs(comma(i), writer->out);
		write_row(writer, &table.rows.at[chosen.at[i]], key);
	}
	fputs("]}", writer->out);
	vec_free(&chosen);
	comparison_deinit(&table);
}

void write_comparison(struct writer *writer)
{
	write_number(writer->out, ",\n\"comparison\":{\"scale\":",
		     comparison_scale(writer->view->profile, writer->view->base));
	write_totals(writer);
	for (size_t i = 0; i < ARRAY_SIZE(TABLES); i++) {
		fputs(i ? "," : ",\"tables\":{", writer->out);
		write_table(writer, TABLES[i].name, TABLES[i].key);
	}
	fputs("}}", writer->out);
}
