#include "store/recording_encode.h"

#include <string.h>

void encoder_reset(struct encoder *encoder)
{
	for (struct written_table *table = encoder->tables; table < encoder->tables + TABLE_COUNT;
	     table++) {
		HASH_CLEAR(hh, table->by_identity);
		vec_each (row, &table->slots)
			stack_release((*row)->stack);
		vec_free(&table->slots);
		vec_free(&table->spare);
	}
	HASH_CLEAR(hh, encoder->texts);
	HASH_CLEAR(hh, encoder->frames);
	HASH_CLEAR(hh, encoder->stacks);
	vec_free(&encoder->text_list);
	arena_deinit(&encoder->arena);
	*encoder = (struct encoder){.out = encoder->out};
}

void encoder_begin_sample(struct encoder *encoder, uint64_t previous_us, uint64_t at_us)
{
	encoder->sample++;
	encoder->at_us = at_us;
	bytes_number(encoder->out, RECORD_SAMPLE);
	bytes_number(encoder->out, at_us - previous_us);
}

static void begin_row(struct encoder *encoder, enum table_id table, const struct written_row *row)
{
	bytes_number(encoder->out, RECORD_ROW + table);
	bytes_number(encoder->out, row->slot);
}

static void remove_row(struct encoder *encoder, enum table_id id, struct written_row *row)
{
	struct written_table *table = &encoder->tables[id];
	begin_row(encoder, id, row);
	bytes_number(encoder->out, 0);
	if (table->by_identity) {
		HASH_DEL(table->by_identity, row);
		vec_push(&table->spare, row);
	}
	stack_release(row->stack);
	*row = (struct written_row){.slot = row->slot};
	table->live--;
}

void encoder_end_sample(struct encoder *encoder)
{
	for (enum table_id id = 0; id < TABLE_COUNT; id++) {
		struct written_table *table = &encoder->tables[id];
		for (size_t i = table->slots.count; i-- > 0 && table->live > table->claimed;)
			if (table->slots.at[i]->live &&
			    table->slots.at[i]->sample != encoder->sample)
				remove_row(encoder, id, table->slots.at[i]);
		table->claimed = 0;
		if (table->slots.count > (id == TABLE_PROCESSES ? MAX_PROCESS_ROWS : MAX_ROWS))
			encoder->excess = "processes, threads or locks";
	}
	if (encoder->entries > MAX_SPAN_ENTRIES)
		encoder->excess = "different frames";
}

static struct written_row *add_slot(struct encoder *encoder, struct written_table *table)
{
	struct written_row *row = arena_allocate(&encoder->arena, sizeof(*row));
	row->slot = table->slots.count;
	vec_push(&table->slots, row);
	return row;
}

static struct written_row *claim(const struct encoder *encoder, struct written_table *table,
				 struct written_row *row)
{
	table->live += !row->live;
	table->claimed++;
	row->live = true;
	row->sample = encoder->sample;
	return row;
}

struct written_row *encoder_next_row(struct encoder *encoder, enum table_id id)
{
	struct written_table *table = &encoder->tables[id];
	return claim(encoder, table,
		     table->claimed < table->slots.count ? table->slots.at[table->claimed]
							 : add_slot(encoder, table));
}

struct written_row *encoder_row_for(struct encoder *encoder, enum table_id id, uint64_t identity)
{
	struct written_table *table = &encoder->tables[id];
	struct written_row *row = table->latest ? table->latest->follower : NULL;
	if (!row || !row->live || row->identity != identity)
		HASH_FIND(hh, table->by_identity, &identity, sizeof(identity), row);
	while (row && row->sample == encoder->sample) {
		identity = hash_mix(identity, table->claimed) + 1;
		HASH_FIND(hh, table->by_identity, &identity, sizeof(identity), row);
	}
	if (!row) {
		row = table->spare.count ? table->spare.at[--table->spare.count]
					 : add_slot(encoder, table);
		row->identity = identity;
		HASH_ADD(hh, table->by_identity, identity, sizeof(identity), row);
	}
	if (table->latest)
		table->latest->follower = row;
	table->latest = row;
	return claim(encoder, table, row);
}

static uint64_t differences(const uint64_t *before, const uint64_t *values)
{
	uint64_t mask = 0;
	for (unsigned i = 0; i < MAX_COLUMNS; i++)
		mask |= (uint64_t)(before[i] != values[i]) << i;
	return mask;
}

static void put_columns(struct encoder *encoder, uint64_t mask, uint64_t ages,
			const uint64_t *values)
{
	bytes_number(encoder->out, mask);
	for (unsigned i = 0; i < MAX_COLUMNS; i++)
		if (mask >> i & 1)
			bytes_number(encoder->out, ages >> i & 1
							   ? age_to_file(values[i], encoder->at_us)
							   : values[i]);
}

void encoder_set(struct encoder *encoder, enum table_id table, struct written_row *row,
		 const uint64_t values[MAX_COLUMNS])
{
	if (row->announced && memcmp(row->values, values, sizeof(row->values)) == 0)
		return;
	begin_row(encoder, table, row);
	// An empty mask would remove the row.
	put_columns(encoder, differences(row->values, values) ?: 1, age_columns(table), values);
	memcpy(row->values, values, sizeof(row->values));
	row->announced = true;
}

// Numbers start at 1. Sets *is_new if the caller must write the definition.
static const struct keyed *define(struct encoder *encoder, struct keyed **table, const void *key,
				  size_t size, bool *is_new)
{
	unsigned before = HASH_COUNT(*table);
	const struct keyed *found = keyed_obtain(table, &encoder->arena, key, size);
	*is_new = found->number > before;
	encoder->entries += *is_new;
	return found;
}

uint64_t encoder_text(struct encoder *encoder, const char *text, uint64_t before)
{
	if (!text)
		return 0;
	if (before && strcmp(text, encoder->text_list.at[before - 1]) == 0)
		return before;
	bool is_new;
	const struct keyed *known =
		define(encoder, &encoder->texts, text, strnlen(text, MAX_TEXT_SIZE), &is_new);
	if (is_new) {
		vec_push(&encoder->text_list, known->key);
		bytes_number(encoder->out, RECORD_TEXT);
		bytes_text(encoder->out, text);
	}
	return known->number;
}

static uint32_t frame_number(struct encoder *encoder, const struct frame *frame)
{
	uint64_t flags = frame->inlined * FRAME_INLINED | frame->signal * FRAME_SIGNAL |
			 (uint64_t)frame->runtime * FRAME_RUNTIME;
	uint64_t line = frame->line > 0 ? (uint64_t)frame->line : 0;
	// Its names are interned, so their addresses will do.
	const uint64_t key[] = {frame->pc,
				frame->offset,
				frame->function_offset,
				(uintptr_t)frame->function,
				(uintptr_t)frame->module,
				(uintptr_t)frame->file,
				line << 8 | flags};
	bool is_new;
	const struct keyed *known = define(encoder, &encoder->frames, key, sizeof(key), &is_new);
	if (is_new) {
		uint64_t values[MAX_COLUMNS] = {
			[FRAME_PC] = frame->pc,
			[FRAME_BIAS] = frame->pc - frame->offset,
			[FRAME_LINE] = line,
			[FRAME_FLAGS] = flags,
			[FRAME_FUNCTION_OFFSET] = frame->function_offset,
		};
		values[FRAME_FUNCTION] = encoder_text(encoder, frame->function, 0);
		values[FRAME_MODULE] = encoder_text(encoder, frame->module, 0);
		values[FRAME_FILE] = encoder_text(encoder, frame->file, 0);
		bytes_number(encoder->out, RECORD_FRAME);
		put_columns(encoder, differences((const uint64_t[MAX_COLUMNS]){0}, values), 0,
			    values);
	}
	return known->number;
}

static uint64_t stack_number(struct encoder *encoder, const struct stack *stack)
{
	size_t count = stack->count;
	if (count > MAX_STACK_DEPTH) {
		encoder->excess = "frames in one stack";
		return 0;
	}
	AUTO_FREE uint32_t *numbers = allocate(count + 1, sizeof(*numbers));
	numbers[0] = (uint32_t)encoder_text(encoder, stack->cut, 0);
	for (size_t i = 0; i < count; i++)
		numbers[i + 1] = frame_number(encoder, &stack->frames[i]);
	bool is_new;
	const struct keyed *known =
		define(encoder, &encoder->stacks, numbers, (count + 1) * sizeof(*numbers), &is_new);
	if (is_new) {
		encoder->entries += count;
		bytes_number(encoder->out, RECORD_STACK);
		bytes_number(encoder->out, count);
		for (size_t i = 0; i <= count; i++)
			bytes_number(encoder->out, numbers[i]);
	}
	return known->number;
}

uint64_t encoder_stack(struct encoder *encoder, struct stack *stack, struct written_row *row,
		       unsigned column)
{
	if (stack == row->stack)
		return row->values[column];
	stack_release(row->stack);
	row->stack = stack_retain(stack);
	return stack ? stack_number(encoder, stack) : 0;
}

uint64_t encoder_age(const struct encoder *encoder, double seconds, uint64_t before)
{
	if (!(seconds > 0 && seconds * 1e3 < (double)MAX_AGE_MS))
		return seconds == 0 ? AGE_ZERO : AGE_UNKNOWN;
	// Ages are not all read at the instant of their sample. That must not count as a change,
	// while a wait that begins anew must.
	double slack_s = 0.001 + (seconds < 1 ? seconds / 4 : 0.25);
	if (before >= AGE_GROWING && fabs(age_seconds(before, encoder->at_us) - seconds) <= slack_s)
		return before;
	return age_from_file((uint64_t)llround(seconds * 1e3) + AGE_GROWING, encoder->at_us);
}
