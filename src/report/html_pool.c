#include "report/html_pool.h"

#include "base/escape.h"
#include "base/hash.h"
#include "base/text.h"

enum { LONGEST_TEXT = 2048 };

struct pool_entry {
	UT_hash_handle hh;
	int index;
	char key[];
};

static int index_of(struct pool_entry **table, const void *key, size_t size)
{
	struct pool_entry *entry;
	HASH_FIND(hh, *table, key, (unsigned)size, entry);
	if (!entry) {
		entry = allocate(1, sizeof(*entry) + size + 1);
		entry->index = (int)HASH_COUNT(*table);
		memcpy(entry->key, key, size);
		HASH_ADD_KEYPTR(hh, *table, entry->key, (unsigned)size, entry);
	}
	return entry->index;
}

int pool_text(struct html_pool *pool, const char *text)
{
	return text ? index_of(&pool->texts, text, strlen(text)) : POOL_NONE;
}

static int add_call(struct html_pool *pool, int caller, const char *name, const char *place,
		    bool runtime)
{
	int frame[] = {pool_text(pool, name), pool_text(pool, place), runtime};
	int call[] = {caller, index_of(&pool->frames, frame, sizeof(frame))};
	return index_of(&pool->calls, call, sizeof(call));
}

int pool_stack(struct html_pool *pool, const struct stack *stack)
{
	int call = POOL_NONE;
	for (size_t i = stack ? stack->count : 0; i-- > 0;) {
		const struct frame *frame = &stack->frames[i];
		const char *place = frame->module;
		char line[128];
		if (frame->file && frame->line) {
			snprintf(line, sizeof(line), "%.100s:%d", path_base(frame->file),
				 frame->line);
			place = line;
		}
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
static void write_numbers(FILE *out, const char *name, const struct pool_entry *table)
{
	const char *comma = "";
	fprintf(out, ",\n\"%s\":[", name);
	for (const struct pool_entry *entry = table; entry; entry = entry->hh.next)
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
	for (const struct pool_entry *entry = pool->texts; entry; entry = entry->hh.next) {
		fputs(entry->index ? "," : "", out);
		write_text(out, entry->key);
	}
	fputc(']', out);
	write_numbers(out, "frames", pool->frames);
	write_numbers(out, "calls", pool->calls);
}

void pool_deinit(struct html_pool *pool)
{
	hash_destroy(pool->texts, free);
	hash_destroy(pool->frames, free);
	hash_destroy(pool->calls, free);
}
