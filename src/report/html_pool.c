#include "report/html_pool.h"

#include "base/escape.h"

enum { LONGEST_TEXT = 2048 };

static int index_of(struct html_pool *pool, struct keyed **table, const void *key, size_t size)
{
	return (int)keyed_obtain(table, &pool->arena, key, size)->number - 1;
}

int pool_text(struct html_pool *pool, const char *text)
{
	return text ? index_of(pool, &pool->texts, text, strlen(text)) : POOL_NONE;
}

static int add_call(struct html_pool *pool, int caller, const char *name, const char *place,
		    bool runtime)
{
	int frame[] = {pool_text(pool, name), pool_text(pool, place), runtime};
	int call[] = {caller, index_of(pool, &pool->frames, frame, sizeof(frame))};
	return index_of(pool, &pool->calls, call, sizeof(call));
}

int pool_stack(struct html_pool *pool, const struct stack *stack)
{
	int call = POOL_NONE;
	for (size_t i = stack ? stack->count : 0; i-- > 0;) {
		const struct frame *frame = &stack->frames[i];
		struct frame_text line = frame_line(frame);
		const char *place = *line.text ? line.text : frame->module;
		call = add_call(pool, call, frame_function(frame).text, place, frame->runtime);
	}
	return call;
}

size_t pool_call_count(const struct html_pool *pool)
{
	return HASH_COUNT(pool->calls);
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
	const char *comma = "";
	fprintf(out, ",\n\"%s\":[", name);
	for (const struct keyed *entry = table; entry; entry = entry->hh.next)
		for (size_t at = 0; at < entry->hh.keylen; at += sizeof(int), comma = ",") {
			int number;
			memcpy(&number, entry->key + at, sizeof(number));
			fprintf(out, "%s%d", comma, number);
		}
	fputc(']', out);
}

void pool_write(FILE *out, const struct html_pool *pool)
{
	fputs("\"texts\":[", out);
	for (const struct keyed *entry = pool->texts; entry; entry = entry->hh.next) {
		fputs(entry->number > 1 ? "," : "", out);
		write_text(out, entry->key);
	}
	fputc(']', out);
	write_numbers(out, "frames", pool->frames);
	write_numbers(out, "calls", pool->calls);
}

void pool_deinit(struct html_pool *pool)
{
	HASH_CLEAR(hh, pool->texts);
	HASH_CLEAR(hh, pool->frames);
	HASH_CLEAR(hh, pool->calls);
	arena_deinit(&pool->arena);
}
