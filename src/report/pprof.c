#include <string.h>
#include <zlib.h>

#include "base/escape.h"
#include "model/keyed.h"
#include "profile/finest.h"
#include "report/page.h"
#include "report/viewers.h"
#include "store/recording_block.h"

// The field numbers of profile.proto.
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE,
	PROFILE_MAPPING,
	PROFILE_LOCATION,
	PROFILE_FUNCTION,
	PROFILE_STRING,
	PROFILE_TIME_NS = 9,
	PROFILE_DURATION_NS,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_SAMPLE_TYPE,
};
enum { ID = 1 }; // of a mapping, a location or a function
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT };
enum { MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_INLINES = 10 };
enum { LOCATION_MAPPING = 2, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_NAME = 2, FUNCTION_SYSTEM_NAME, FUNCTION_FILE };
enum { WIRE_NUMBER = 0, WIRE_SIZED = 2 };

// Fields may come in any order, so each entry of a table is written as it is first needed.
struct pprof {
	bool is_full; // every frame
	struct bytes profile;
	struct keyed *strings, *mappings, *locations, *functions;
	struct arena arena;
};

static void add_number(struct bytes *message, unsigned field, uint64_t number)
{
	bytes_number(message, field << 3 | WIRE_NUMBER);
	bytes_number(message, number);
}

static void add_sized(struct bytes *message, unsigned field, const void *data, size_t size)
{
	bytes_number(message, field << 3 | WIRE_SIZED);
	bytes_number(message, size);
	bytes_append(message, data, size);
}

// Frees the part.
static void add_message(struct bytes *message, unsigned field, struct bytes part)
{
	add_sized(message, field, part.at, part.count);
	free(part.at);
}

static struct bytes pair_of(unsigned first_field, uint64_t first, uint64_t second)
{
	struct bytes pair = {0};
	add_number(&pair, first_field, first);
	add_number(&pair, first_field + 1, second);
	return pair;
}

// pprof prints these on a terminal, and they must be UTF-8.
static uint64_t string_index(struct pprof *pprof, const char *text)
{
	text = text ?: "";
	struct keyed *entry = keyed_obtain(&pprof->strings, &pprof->arena, text, strlen(text));
	if (entry->is_new) {
		AUTO_FREE char *safe = escape_terminal(text);
		add_sized(&pprof->profile, PROFILE_STRING, safe, strlen(safe));
	}
	return entry->number - 1;
}

// The id of the table's entry with those fields, which are freed.
static uint64_t entry_id(struct pprof *pprof, struct keyed **table, unsigned field,
			 struct bytes fields)
{
	struct keyed *entry = keyed_obtain(table, &pprof->arena, fields.at, fields.count);
	if (entry->is_new) {
		add_number(&fields, ID, entry->number);
		add_sized(&pprof->profile, field, fields.at, fields.count);
	}
	free(fields.at);
	return entry->number;
}

// Each module starts at 0, so that processes merge wherever they had loaded it.
static uint64_t mapping_id(struct pprof *pprof, const char *module)
{
	struct bytes mapping = {0};
	add_number(&mapping, MAPPING_LIMIT, INT64_MAX);
	add_number(&mapping, MAPPING_FILE, string_index(pprof, module));
	// Or pprof would look for the module, and name its frames anew.
	for (unsigned flag = MAPPING_HAS_FUNCTIONS; flag <= MAPPING_HAS_INLINES; flag++)
		add_number(&mapping, flag, 1);
	return entry_id(pprof, &pprof->mappings, PROFILE_MAPPING, mapping);
}

static struct bytes line_of(struct pprof *pprof, const struct frame *frame)
{
	uint64_t name = string_index(pprof, frame_function(frame).text);
	struct bytes function = pair_of(FUNCTION_NAME, name, name);
	add_number(&function, FUNCTION_FILE, string_index(pprof, frame->file));
	return pair_of(LINE_FUNCTION,
		       entry_id(pprof, &pprof->functions, PROFILE_FUNCTION, function),
		       frame->line > 0 ? (uint64_t)frame->line : 0);
}

// A location is a call with those that were inlined into it.
static void add_frames(struct pprof *pprof, struct bytes *sample, const struct frame *frames,
		       size_t count)
{
	struct bytes location = {0};
	for (size_t i = 0; i < count; i++) {
		const struct frame *frame = &frames[i];
		add_message(&location, LOCATION_LINE, line_of(pprof, frame));
		if (frame->inlined && i + 1 < count)
			continue;
		add_number(&location, LOCATION_MAPPING, mapping_id(pprof, frame->module));
		if (frame->language == LANGUAGE_NATIVE || frame->language == LANGUAGE_GO)
			add_number(&location, LOCATION_ADDRESS, frame->offset);
		add_number(sample, SAMPLE_LOCATION,
			   entry_id(pprof, &pprof->locations, PROFILE_LOCATION, location));
		location = (struct bytes){0};
	}
}

static void add_stack(struct pprof *pprof, struct bytes *sample, const struct stack *stack)
{
	if (!stack || !stack->count) {
		struct frame_text name =
			stack ? stack_absence(stack) : (struct frame_text){UNKNOWN_HOLDER};
		add_frames(pprof, sample, &(struct frame){.function = name.text}, 1);
		return;
	}
	// Otherwise every wait would end in one futex call, beneath the frames of an interpreter.
	VEC(struct frame) frames = {0};
	for (size_t i = pprof->is_full ? 0 : first_telling_frame(stack); i < stack->count; i++)
		if (pprof->is_full || !stack->frames[i].interpreter || i + 1 == stack->count)
			vec_push(&frames, stack->frames[i]);
	add_frames(pprof, sample, frames.at, frames.count);
	vec_free(&frames);
}

static void add_label(struct pprof *pprof, struct bytes *sample, const char *key, const char *text)
{
	if (!text || !*text)
		return;
	uint64_t key_index = string_index(pprof, key);
	add_message(sample, SAMPLE_LABEL, pair_of(LABEL_KEY, key_index, string_index(pprof, text)));
}

// As text, since pprof takes a number for a size.
static void add_id_label(struct pprof *pprof, struct bytes *sample, const char *key, pid_t id)
{
	char text[16];
	snprintf(text, sizeof(text), "%d", id);
	add_label(pprof, sample, key, id ? text : NULL);
}

static uint64_t nanoseconds(double seconds)
{
	return seconds > 0 ? (uint64_t)llround(fmin(seconds * 1e9, 9e18)) : 0;
}

static void add_sample(struct pprof *pprof, const struct profile_row *row)
{
	struct bytes sample = {0};
	add_stack(pprof, &sample, row->stack);
	for (int metric = 0; metric < METRIC_COUNT; metric++)
		add_number(&sample, SAMPLE_VALUE, nanoseconds(row->metrics[metric].seconds));
	add_label(pprof, &sample, "lock", row->sync_obj);
	add_label(pprof, &sample, "kind", row->kind);
	add_label(pprof, &sample, "thread", row->thread);
	add_id_label(pprof, &sample, "tid", row->tid);
	add_label(pprof, &sample, "process", row->process);
	add_id_label(pprof, &sample, "pid", row->pid);
	add_message(&pprof->profile, PROFILE_SAMPLE, sample);
}

static void add_comment(struct pprof *pprof, const char *text)
{
	add_number(&pprof->profile, PROFILE_COMMENT, string_index(pprof, text));
}

static void add_heading(struct pprof *pprof, const struct profile *profile, enum metric first)
{
	const struct profile_summary *summary = profile_summary(profile);
	string_index(pprof, ""); // must come first
	uint64_t unit = string_index(pprof, "nanoseconds");
	for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
		add_message(&pprof->profile, PROFILE_SAMPLE_TYPE,
			    pair_of(TYPE_NAME, string_index(pprof, metric_name(metric)), unit));
	add_number(&pprof->profile, PROFILE_DEFAULT_SAMPLE_TYPE,
		   string_index(pprof, metric_name(first)));
	add_number(&pprof->profile, PROFILE_TIME_NS, nanoseconds(summary->time));
	add_number(&pprof->profile, PROFILE_DURATION_NS, nanoseconds(summary->duration_s));
	if (profile_doubt(profile))
		add_comment(pprof,
			    arena_format(&pprof->arena, CANNOT_TELL_WAITS, profile_doubt(profile)));
	vec_each (finding, &summary->findings)
		add_comment(pprof, finding->summary);
	vec_each (warning, &summary->warnings)
		add_comment(pprof, *warning);
}

// pprof takes the first mapping for the program's, which has the outermost of its own frames.
static const char *program_module(const struct profile_table *table)
{
	vec_each (row, &table->rows)
		for (size_t i = row->stack ? row->stack->count : 0; i-- > 0;)
			if (!row->stack->frames[i].runtime)
				return row->stack->frames[i].module;
	return NULL;
}

static void write_gzip(FILE *out, const struct bytes *content)
{
	enum { GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8, PIECE = 1 << 14 };
	z_stream stream = {.next_in = content->at};
	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		abort(); // out of memory, as in allocate()
	for (int result = Z_OK; result == Z_OK;) {
		uint8_t packed[PIECE];
		size_t left = content->count - stream.total_in;
		stream.avail_in = left < PIECE ? (uInt)left : PIECE;
		stream.next_out = packed;
		stream.avail_out = PIECE;
		result = deflate(&stream, left <= PIECE ? Z_FINISH : Z_NO_FLUSH);
		fwrite(packed, 1, PIECE - stream.avail_out, out);
	}
	deflateEnd(&stream);
}

void report_pprof(FILE *out, const struct profile_view *view)
{
	struct pprof pprof = {.is_full = view->style.full};
	struct profile_table table;
	profile_finest_rows(view->profile, &table);
	add_heading(&pprof, view->profile, view->sort);
	mapping_id(&pprof, program_module(&table));
	vec_each (row, &table.rows)
		add_sample(&pprof, row);
	write_gzip(out, &pprof.profile);
	profile_table_deinit(&table);
	HASH_CLEAR(hh, pprof.strings);
	HASH_CLEAR(hh, pprof.mappings);
	HASH_CLEAR(hh, pprof.locations);
	HASH_CLEAR(hh, pprof.functions);
	arena_deinit(&pprof.arena);
	free(pprof.profile.at);
}
