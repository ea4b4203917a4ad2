#include "store/recording_decode.h"

#include <limits.h>
#include <string.h>

#include "base/intern.h"

void decoder_reset(struct decoder *decoder)
{
	for (size_t i = 0; i < TABLE_COUNT; i++) {
		vec_free(&decoder->tables[i].rows);
		vec_free(&decoder->tables[i].changed);
	}
	vec_each (stack, &decoder->stacks)
		stack_release(*stack);
	vec_free(&decoder->texts);
	vec_free(&decoder->frames);
	vec_free(&decoder->stacks);
	arena_deinit(&decoder->arena);
	decoder->entries = 0;
}

void decoder_forget_changes(struct decoder *decoder)
{
	for (struct read_table *table = decoder->tables; table < decoder->tables + TABLE_COUNT;
	     table++) {
		vec_each (slot, &table->changed)
			table->rows.at[*slot].changed = false;
		table->changed.count = 0;
	}
}

static bool admit(struct decoder *decoder, struct cursor *cursor, size_t entries)
{
	decoder->entries += entries;
	if (decoder->entries > MAX_SPAN_ENTRIES)
		cursor_fail(cursor, "there are more names and frames than the format allows");
	return !cursor->fault;
}

// Returns the mask. Columns from a later release are skipped.
static uint64_t read_columns(struct cursor *cursor, uint64_t *values, uint64_t ages, uint64_t at_us)
{
	uint64_t mask = cursor_number(cursor);
	for (uint64_t left = mask; left; left &= left - 1) {
		int column = __builtin_ctzll(left);
		uint64_t value = cursor_number(cursor);
		if (ages >> column & 1) {
			if (value > MAX_AGE_MS + AGE_GROWING)
				cursor_fail(cursor, "a time is impossible");
			value = age_from_file(value, at_us);
		}
		if (column < MAX_COLUMNS)
			values[column] = value;
	}
	return mask;
}

static void read_text(struct decoder *decoder, struct cursor *cursor)
{
	size_t size;
	const char *bytes = cursor_sized(cursor, MAX_TEXT_SIZE, &size);
	if (!admit(decoder, cursor, 1))
		return;
	char *text = arena_allocate(&decoder->arena, size + 1);
	memcpy(text, bytes, size);
	vec_push(&decoder->texts, (struct read_text){text, NULL});
}

static const char *interned_text(struct decoder *decoder, struct cursor *cursor, uint64_t number)
{
	if (number > decoder->texts.count)
		cursor_fail(cursor, "a name is missing");
	if (!number || cursor->fault)
		return NULL;
	struct read_text *text = &decoder->texts.at[number - 1];
	text->interned = text->interned ?: intern(text->text);
	return text->interned;
}

static void read_frame(struct decoder *decoder, struct cursor *cursor)
{
	uint64_t values[MAX_COLUMNS] = {0};
	read_columns(cursor, values, 0, 0);
	if (values[FRAME_LINE] > INT_MAX || values[FRAME_REGION_LINE] > INT_MAX)
		cursor_fail(cursor, "a line number is impossible");
	uint64_t language = values[FRAME_FLAGS] >> FRAME_LANGUAGE_SHIFT & FRAME_LANGUAGE_MASK;
	struct frame frame = {
		.pc = values[FRAME_PC],
		.offset = values[FRAME_PC] - values[FRAME_BIAS],
		.function_offset = values[FRAME_FUNCTION_OFFSET],
		.function = interned_text(decoder, cursor, values[FRAME_FUNCTION]),
		.module = interned_text(decoder, cursor, values[FRAME_MODULE]),
		.file = interned_text(decoder, cursor, values[FRAME_FILE]),
		.line = (int)values[FRAME_LINE],
		.region_line = (int)values[FRAME_REGION_LINE],
		.inlined = values[FRAME_FLAGS] & FRAME_INLINED,
		.signal = values[FRAME_FLAGS] & FRAME_SIGNAL,
		.runtime = values[FRAME_FLAGS] & FRAME_RUNTIME,
		.interpreter = values[FRAME_FLAGS] & FRAME_INTERPRETER,
		.language = language < LANGUAGE_COUNT ? (uint8_t)language : LANGUAGE_NATIVE,
	};
	if (admit(decoder, cursor, 1))
		vec_push(&decoder->frames, frame);
}

static void read_stack(struct decoder *decoder, struct cursor *cursor)
{
	uint64_t count = cursor_number(cursor);
	const char *cut = interned_text(decoder, cursor, cursor_number(cursor));
	if (count > MAX_STACK_DEPTH)
		cursor_fail(cursor, "a stack is deeper than the format allows");
	if (cursor->fault || !admit(decoder, cursor, (size_t)count + 1))
		return;
	AUTO_FREE struct frame *frames = allocate((size_t)count + 1, sizeof(*frames));
	for (size_t i = 0; i < count; i++) {
		uint64_t index = cursor_number(cursor) - 1;
		if (index >= decoder->frames.count) {
			cursor_fail(cursor, "a frame is missing");
			return;
		}
		frames[i] = decoder->frames.at[index];
	}
	vec_push(&decoder->stacks, stack_create(frames, (size_t)count, cut));
}

static void read_row(struct decoder *decoder, struct cursor *cursor, uint64_t id, uint64_t at_us)
{
	uint64_t slot = cursor_number(cursor);
	if (id >= TABLE_COUNT) {
		read_columns(cursor, (uint64_t[MAX_COLUMNS]){0}, 0, 0);
		return;
	}
	struct read_table *table = &decoder->tables[id];
	if (slot > table->rows.count || slot >= most_rows((enum table_id)id)) {
		cursor_fail(cursor, "a row lies beyond its table");
		return;
	}
	if (slot == table->rows.count)
		vec_push(&table->rows, (struct read_row){0});
	struct read_row *row = &table->rows.at[slot];
	row->live = read_columns(cursor, row->values, age_columns((enum table_id)id), at_us) != 0;
	if (!row->live)
		memset(row->values, 0, sizeof(row->values));
	if (!row->changed)
		vec_push(&table->changed, (size_t)slot);
	row->changed = true;
}

void decoder_apply(struct decoder *decoder, struct cursor *cursor, uint64_t *at_us)
{
	if (cursor_number(cursor) != RECORD_SAMPLE)
		cursor_fail(cursor, "a block does not start with a sample");
	uint64_t passed_us = cursor_number(cursor);
	if (passed_us > MAX_TIME_US - *at_us)
		cursor_fail(cursor, "a time is impossible");
	else
		*at_us += passed_us;
	while (cursor->at != cursor->end && *cursor->at != RECORD_SAMPLE) {
		uint64_t tag = cursor_number(cursor);
		if (tag == RECORD_TEXT)
			read_text(decoder, cursor);
		else if (tag == RECORD_FRAME)
			read_frame(decoder, cursor);
		else if (tag == RECORD_STACK)
			read_stack(decoder, cursor);
		else if (tag >= RECORD_SIZED)
			cursor_sized(cursor, MAX_BLOCK_SIZE, &(size_t){0});
		else if (tag >= RECORD_ROW)
			read_row(decoder, cursor, tag - RECORD_ROW, *at_us);
		else
			cursor_fail(cursor, "a record is of an unknown kind");
	}
}
