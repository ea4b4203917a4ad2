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

static void begin_row(const struct written_row *row)
{
	bytes_number(row->encoder->out, RECORD_ROW + row->table);
	bytes_number(row->encoder->out, row->slot);
}

static void remove_row(struct written_table *table, struct written_row *row)
{
	begin_row(row);
	bytes_number(row->encoder->out, 0);
	if (table->by_identity) {
		HASH_DEL(table->by_identity, row);
		vec_push(&table->spare, row);
	}
	stack_release(row->stack);
	*row = (struct written_row){
		.encoder = row->encoder, .table = row->table, .slot = row->slot};
	table->live--;
}

void encoder_end_sample(struct encoder *encoder)
{
	for (enum table_id id = 0; id < TABLE_COUNT; id++) {
		struct written_table *table = &encoder->tables[id];
		for (size_t i = table->slots.count; i-- > 0 && table->live > table->claimed;)
			if (table->slots.at[i]->live &&
			    table->slots.at[i]->sample != encoder->sample)
				remove_row(table, table->slots.at[i]);
		table->claimed = 0;
		if (table->slots.count > most_rows(id))
			encoder->excess = "processes, threads or locks";
	}
	if (encoder->entries > MAX_SPAN_ENTRIES)
		encoder->excess = "different frames";
}

static struct written_row *add_slot(struct encoder *encoder, struct written_table *table)
{
	struct written_row *row = arena_allocate(&encoder->arena, sizeof(*row));
	row->encoder = encoder;
	row->table = (enum table_id)(table - encoder->tables);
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

static void put_columns(struct written_row *row, uint64_t ages)
{
	const struct encoder *encoder = row->encoder;
	bytes_number(encoder->out, row->changed);
	for (; row->changed; row->changed &= row->changed - 1) {
		int column = __builtin_ctzll(row->changed);
		uint64_t value = row->values[column];
		bytes_number(encoder->out,
			     ages >> column & 1 ? age_to_file(value, encoder->at_us) : value);
	}
}

void commit_row(struct written_row *row)
{
	if (row->announced && !row->changed)
		return;
	row->announced = true;
	row->changed = row->changed ?: 1; // an empty mask would remove the row
	begin_row(row);
	put_columns(row, age_columns(row->table));
}

// If it is new, the caller must write the definition.
static const struct keyed *define(struct encoder *encoder, struct keyed **table, const void *key,
				  size_t size)
{
	const struct keyed *known = keyed_obtain(table, &encoder->arena, key, size);
	encoder->entries += known->is_new;
	return known;
}

static uint32_t text_number(struct encoder *encoder, const char *text)
{
	if (!text)
		return 0;
	const struct keyed *known =
		define(encoder, &encoder->texts, text, strnlen(text, MAX_TEXT_SIZE));
	if (known->is_new) {
		vec_push(&encoder->text_list, known->key);
		bytes_number(encoder->out, RECORD_TEXT);
		bytes_text(encoder->out, text);
	}
	return known->number;
}

void set_text(struct written_row *row, unsigned column, const char *text)
{
	uint64_t before = row->values[column];
	if (!text || !before || strcmp(text, row->encoder->text_list.at[before - 1]) != 0)
		set_number(row, column, text_number(row->encoder, text));
}

static uint32_t frame_number(struct encoder *encoder, const struct frame *frame)
{
	uint64_t flags = frame->inlined * FRAME_INLINED | frame->signal * FRAME_SIGNAL |
			 (uint64_t)frame->runtime * FRAME_RUNTIME |
			 (uint64_t)frame->interpreter * FRAME_INTERPRETER |
			 (uint64_t)frame->language << FRAME_LANGUAGE_SHIFT;
	// Its names are interned, so their addresses will do as a key.
	uint64_t values[] = {
		[FRAME_PC] = frame->pc,
		[FRAME_BIAS] = frame->pc - frame->offset,
		[FRAME_FUNCTION] = (uintptr_t)frame->function,
		[FRAME_MODULE] = (uintptr_t)frame->module,
		[FRAME_FILE] = (uintptr_t)frame->file,
		[FRAME_LINE] = frame->line > 0 ? (uint64_t)frame->line : 0,
		[FRAME_FLAGS] = flags,
		[FRAME_FUNCTION_OFFSET] = frame->function_offset,
		[FRAME_REGION_LINE] = frame->region_line > 0 ? (uint64_t)frame->region_line : 0,
	};
	const struct keyed *known = define(encoder, &encoder->frames, values, sizeof(values));
	if (known->is_new) {
		values[FRAME_FUNCTION] = text_number(encoder, frame->function);
		values[FRAME_MODULE] = text_number(encoder, frame->module);
		values[FRAME_FILE] = text_number(encoder, frame->file);
		struct written_row row = {.encoder = encoder};
		for (unsigned column = 0; column < ARRAY_SIZE(values); column++)
			set_number(&row, column, values[column]);
		bytes_number(encoder->out, RECORD_FRAME);
		put_columns(&row, 0);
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
	numbers[0] = text_number(encoder, stack->cut);
	for (size_t i = 0; i < count; i++)
		numbers[i + 1] = frame_number(encoder, &stack->frames[i]);
	const struct keyed *known =
		define(encoder, &encoder->stacks, numbers, (count + 1) * sizeof(*numbers));
	if (known->is_new) {
		encoder->entries += count;
		bytes_number(encoder->out, RECORD_STACK);
		bytes_number(encoder->out, count);
		for (size_t i = 0; i <= count; i++)
			bytes_number(encoder->out, numbers[i]);
	}
	return known->number;
}

void set_stack(struct written_row *row, unsigned column, struct stack *stack)
{
	if (stack == row->stack)
		return;
	stack_release(row->stack);
	row->stack = stack_retain(stack);
	set_number(row, column, stack ? stack_number(row->encoder, stack) : 0);
}

void set_age(struct written_row *row, unsigned column, double seconds)
{
	uint64_t before = row->values[column], at_us = row->encoder->at_us;
	// Ages are not all read at the instant of their sample. That must not count as a change,
	// while a wait that begins anew must.
	double slack_s = 0.001 + (seconds < 1 ? seconds / 4 : 0.25);
	if (!(seconds > 0 && seconds * 1e3 < (double)MAX_AGE_MS))
		set_number(row, column, seconds == 0 ? AGE_ZERO : AGE_UNKNOWN);
	else if (before < AGE_GROWING || fabs(age_seconds(before, at_us) - seconds) > slack_s)
		set_number(row, column,
			   age_from_file((uint64_t)llround(seconds * 1e3) + AGE_GROWING, at_us));
}
