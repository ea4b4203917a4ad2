#include "report/html_writer.h"

#include <string.h>

#include "base/escape.h"

enum { LONGEST_TEXT = 2048 };
enum frame_sort { FRAME_OWN, FRAME_RUNTIME, FRAME_MISSING };

static int index_of(struct writer *writer, struct keyed **table, const void *key, size_t size)
{
	return (int)keyed_obtain(table, &writer->arena, key, size)->number - 1;
}

int text_index(struct writer *writer, const char *text)
{
	return text ? index_of(writer, &writer->texts, text, strlen(text)) : NONE;
}

static int call_index(struct writer *writer, int caller, const char *name, const char *place,
		      enum frame_sort sort)
{
	int name_index = text_index(writer, name);
	int frame[] = {name_index, text_index(writer, place), (int)sort};
	int call[] = {caller, index_of(writer, &writer->frames, frame, sizeof(frame))};
	return index_of(writer, &writer->calls, call, sizeof(call));
}

static bool is_hidden(const struct writer *writer, const struct frame *frame)
{
	return frame->interpreter && !writer->view->style.full;
}

static int add_calls(struct writer *writer, const struct stack *stack)
{
	if (!stack->count)
		return call_index(writer, NONE, stack_absence(stack).text, NULL, FRAME_MISSING);
	int call = stack->cut ? call_index(writer, NONE, "(stack cut short)", stack->cut,
					   FRAME_MISSING)
			      : NONE;
	for (size_t i = stack->count; i-- > 0;) {
		const struct frame *frame = &stack->frames[i];
		if (is_hidden(writer, frame))
			continue;
		struct frame_text line = frame_line(frame);
		// A frame with no name has its module in place of one.
		const char *place = *line.text ? line.text : frame->function ? frame->module : NULL;
		call = call_index(writer, call, frame_function(frame).text, place,
				  frame->runtime ? FRAME_RUNTIME : FRAME_OWN);
	}
	return call;
}

int stack_index(struct writer *writer, const struct stack *stack)
{
	if (!stack)
		return NONE;
	uintptr_t address = (uintptr_t)stack;
	size_t index = (size_t)index_of(writer, &writer->stacks, &address, sizeof(address));
	if (index == writer->innermost_calls.count)
		vec_push(&writer->innermost_calls, add_calls(writer, stack));
	return writer->innermost_calls.at[index];
}

int frame_depth(const struct writer *writer, const struct stack *stack, const struct frame *frame)
{
	if (!stack || !frame)
		return NONE;
	int depth = 0;
	for (const struct frame *inner = stack->frames; inner < frame; inner++)
		depth += !is_hidden(writer, inner);
	return depth;
}

void write_number(FILE *out, const char *before, double number)
{
	if (isfinite(number))
		fprintf(out, "%s%.6g", before, number);
	else
		fprintf(out, "%snull", before);
}

void write_fields(struct writer *writer, const char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fprintf(writer->out, "%d,", text_index(writer, texts[i]));
}

static int compare_ranks(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;
	return COMPARE(b->seconds, a->seconds) ?: COMPARE(a->row, b->row);
}

void sort_ranks(struct rank *ranks, size_t count)
{
	qsort(ranks, count, sizeof(*ranks), compare_ranks);
}

row_choice choose_rows(const void *rows, size_t count,
		       double (*weight)(const void *rows, size_t row, enum metric metric),
		       size_t limit)
{
	AUTO_FREE struct rank *ranks = allocate(METRIC_COUNT * count + 1, sizeof(*ranks));
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
		for (size_t row = 0; row < count; row++)
			ranks[metric * count + row] = (struct rank){weight(rows, row, metric), row};
		sort_ranks(&ranks[metric * count], count);
	}
	AUTO_FREE bool *is_chosen = allocate(count + 1, sizeof(*is_chosen));
	row_choice chosen = {0};
	for (size_t i = 0; i < count && i < limit; i++)
		for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
			struct rank rank = ranks[metric * count + i];
			if (rank.seconds > 0 && !is_chosen[rank.row]) {
				is_chosen[rank.row] = true;
				vec_push(&chosen, rank.row);
			}
		}
	return chosen;
}

// What a terminal must not see would also hide or reorder text in a browser. Without '<', nothing
// can end the script element that the JSON is in.
static void write_text(FILE *out, const char *text)
{
	char visible[LONGEST_TEXT];
	fputc('"', out);
	for (const char *at = escape_terminal_into(visible, sizeof(visible), text); *at; at++)
		if (strchr("\"\\<>&", *at))
			fprintf(out, "\\u%04x", *at);
		else
			fputc(*at, out);
	fputc('"', out);
}

// The keys are arrays of int, and are written end to end.
static void write_numbers(FILE *out, const char *name, const struct keyed *table)
{
	size_t count = 0;
	fprintf(out, ",\n\"%s\":[", name);
	for (const struct keyed *entry = table; entry; entry = entry->hh.next)
		for (size_t at = 0; at < entry->hh.keylen; at += sizeof(int)) {
			int number;
			memcpy(&number, entry->key + at, sizeof(number));
			fprintf(out, "%s%d", comma(count++), number);
		}
	fputc(']', out);
}

void writer_finish(struct writer *writer)
{
	FILE *out = writer->out;
	fputs(",\n\"texts\":[", out);
	for (const struct keyed *entry = writer->texts; entry; entry = entry->hh.next) {
		fputs(comma(entry->number - 1), out);
		write_text(out, entry->key);
	}
	fputc(']', out);
	write_numbers(out, "frames", writer->frames);
	write_numbers(out, "calls", writer->calls);
	HASH_CLEAR(hh, writer->texts);
	HASH_CLEAR(hh, writer->frames);
	HASH_CLEAR(hh, writer->calls);
	HASH_CLEAR(hh, writer->stacks);
	vec_free(&writer->innermost_calls);
	arena_deinit(&writer->arena);
}
