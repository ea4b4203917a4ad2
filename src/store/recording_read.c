// Walks through a recording's blocks, seeks in them, and says how a file ends.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "store/recording.h"
#include "store/recording_replay.h"

struct key_block {
	uint64_t offset, start_us;
};

struct recording {
	struct arena arena;
	const char *name;
	struct recording_info info;
	struct block_reader reader;
	off_t base;	       // where it starts in its file; negative for a pipe
	uint64_t first_offset; // of the block after the info

	struct decoder decoder;
	struct replay replay;
	struct block block;
	struct cursor cursor;
	uint64_t block_offset, key_offset; // the second is 0 before any key block
	size_t block_samples, span_size;
	uint64_t previous_us, at_us; // of the sample that the decoder holds
	bool pending;		     // a seek has decoded it, and it is yet to be returned
	bool ended;
	char *damage;
	void (*edit)(void *context, struct snapshot *snapshot);
	void *edit_context;

	bool indexed;
	VEC(struct key_block) keys;
	uint64_t duration_us;
};

static struct error *read_error(const struct recording *recording)
{
	return error_create(errno, "cannot read %s: %s", recording->name, strerror(errno));
}

static const char *read_info_text(struct recording *recording, struct cursor *cursor)
{
	size_t size;
	const char *text = cursor_sized(cursor, MAX_TEXT_SIZE, &size);
	return size ? arena_format(&recording->arena, "%.*s", (int)size, text) : NULL;
}

static struct error *read_info(struct recording *recording)
{
	struct block block;
	enum block_result result = block_read(&recording->reader, &block);
	if (result == BLOCK_UNREADABLE)
		return read_error(recording);
	if (result == BLOCK_CUT)
		return error_create(EINVAL, "%s " NO_SAMPLE, recording->name);
	if (result == BLOCK_WHOLE && block.kind == BLOCK_INFO) {
		struct cursor cursor = block_unpack(&recording->reader, &block);
		recording->info.time = (double)cursor_number(&cursor) / 1e6;
		recording->info.rate_hz = (double)cursor_number(&cursor) / 1e6;
		recording->info.stop_policy = read_info_text(recording, &cursor);
		recording->info.version = read_info_text(recording, &cursor);
		recording->first_offset = recording->reader.offset;
		if (!cursor.fault)
			return NULL;
	}
	return error_create(EINVAL, "%s " DAMAGED_START, recording->name);
}

static struct error *open_file(struct recording *recording, const char *path)
{
	bool is_stdin = strcmp(path, "-") == 0;
	recording->name = is_stdin ? "standard input" : arena_copy(&recording->arena, path);
	int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			  : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return error_create(errno, "cannot open %s: %s", recording->name, strerror(errno));
	recording->base = lseek(fd, 0, SEEK_CUR);
	recording->reader.file = fdopen(fd, "rb");
	if (!recording->reader.file) {
		struct error *error = read_error(recording);
		close(fd);
		return error;
	}
	if (isatty(fd))
		return error_create(EINVAL, "%s is a terminal: name a recording, or pipe one in",
				    recording->name);
	return NULL;
}

struct error *recording_open(const char *path, struct recording **ret)
{
	struct recording *recording = allocate(1, sizeof(*recording));
	struct error *error = open_file(recording, path);
	error = error ?: block_read_magic(&recording->reader, recording->name);
	error = error ?: read_info(recording);
	if (error)
		recording_close(recording);
	else
		*ret = recording;
	return error;
}

void recording_close(struct recording *recording)
{
	if (!recording)
		return;
	if (recording->reader.file)
		fclose(recording->reader.file);
	block_reader_deinit(&recording->reader);
	replay_reset(&recording->replay);
	decoder_reset(&recording->decoder);
	vec_free(&recording->keys);
	arena_deinit(&recording->arena);
	free(recording->damage);
	free(recording);
}

const struct recording_info *recording_info(const struct recording *recording)
{
	return &recording->info;
}

const char *recording_damage(const struct recording *recording)
{
	return recording->damage;
}

struct error *recording_why_empty(const struct recording *recording)
{
	if (recording->cursor.fault)
		return error_create(EINVAL, "%s " DAMAGED_START, recording->name);
	if (recording->block.kind != BLOCK_END)
		return error_create(EINVAL, "%s " NO_SAMPLE, recording->name);
	return error_create(EINVAL,
			    "%s has no samples: the recording was over before the first was due; "
			    "record for longer, or with a higher -F",
			    recording->name);
}

// How much of it came before the sample that is being read.
static struct duration_text good_time(const struct recording *recording)
{
	return duration_text((double)recording->previous_us / 1e6);
}

static void end_damaged(struct recording *recording, const char *fault)
{
	recording->ended = true;
	cursor_fail(&recording->cursor, fault);
	recording->damage = format_string(
		"%s is damaged at byte %" PRIu64 " (%s): its first %s can be read, and the rest is "
		"lost; if it is a copy, copy it again",
		recording->name, recording->block_offset, fault, good_time(recording).text);
}

static void end_early(struct recording *recording)
{
	recording->ended = true;
	recording->damage = format_string(
		"%s ends early, after %s: it is still being written, its recorder was killed or "
		"ran out of space, or it was copied in part; whatever came later is missing",
		recording->name, good_time(recording).text);
}

static void end_whole(struct recording *recording)
{
	recording->ended = true;
	if (fgetc(recording->reader.file) != EOF)
		recording->damage = format_string(
			"%s has more data after its end, at byte %" PRIu64 ", which is ignored: to "
			"merge recordings, name each as a file of its own",
			recording->name, recording->reader.offset);
}

static bool has_samples(const struct block *block)
{
	return block->kind == BLOCK_KEY || block->kind == BLOCK_CHANGES;
}

static void enter_block(struct recording *recording)
{
	const struct block *block = &recording->block;
	if (block->kind == BLOCK_KEY) {
		replay_reset(&recording->replay);
		decoder_reset(&recording->decoder);
		recording->key_offset = recording->block_offset;
		recording->span_size = 0;
	}
	recording->span_size += block->size;
	recording->block_samples = 0;
	if (!recording->key_offset || !block->size)
		cursor_fail(&recording->cursor, "samples are missing");
	else if (recording->span_size > MAX_SPAN_SIZE)
		cursor_fail(&recording->cursor,
			    "key blocks are further apart than the format allows");
	else
		recording->cursor = block_unpack(&recording->reader, block);
}

// Damage goes to the cursor.
static struct error *next_block(struct recording *recording)
{
	const struct block *block = &recording->block;
	recording->block_offset = recording->reader.offset;
	enum block_result result = block_read(&recording->reader, &recording->block);
	if (result == BLOCK_UNREADABLE) {
		cursor_fail(&recording->cursor, "it cannot be read");
		return read_error(recording);
	}
	if (result == BLOCK_DAMAGED)
		cursor_fail(&recording->cursor, recording->reader.fault);
	else if (result == BLOCK_CUT)
		end_early(recording);
	else if (block->start_us != recording->at_us)
		cursor_fail(&recording->cursor, "a block is missing or out of place");
	else if (block->kind == BLOCK_END)
		end_whole(recording);
	else if (has_samples(block))
		enter_block(recording);
	return NULL;
}

// Decodes one more sample, unless the recording ends.
static struct error *advance(struct recording *recording)
{
	struct cursor *cursor = &recording->cursor;
	struct error *error = NULL;
	recording->previous_us = recording->at_us;
	while (!recording->ended && !cursor->fault && cursor->at == cursor->end)
		error = next_block(recording);
	if (recording->ended)
		return NULL;
	// These change nothing after a fault.
	decoder_apply(&recording->decoder, cursor, &recording->at_us);
	if (++recording->block_samples > MAX_BLOCK_SAMPLES)
		cursor_fail(cursor, "a block has more samples than the format allows");
	if (recording->at_us > recording->block.end_us ||
	    (cursor->at == cursor->end && recording->at_us != recording->block.end_us))
		cursor_fail(cursor, "a block's samples disagree with its times");
	if (cursor->fault)
		end_damaged(recording, cursor->fault);
	return error;
}

struct error *recording_next(struct recording *recording, struct recorded_sample *ret)
{
	*ret = (struct recorded_sample){0};
	struct error *error = recording->pending ? NULL : advance(recording);
	recording->pending = false;
	if (error || recording->ended)
		return error;
	if (recording->edit) // an edited snapshot cannot be updated in place
		replay_reset(&recording->replay);
	const char *fault =
		replay_update(&recording->replay, &recording->decoder, recording->at_us);
	if (fault) {
		end_damaged(recording, fault);
		return NULL;
	}
	ret->snapshot = recording->replay.snapshot;
	if (recording->edit)
		recording->edit(recording->edit_context, ret->snapshot);
	ret->at_s = (double)recording->at_us / 1e6;
	ret->weight_s = (double)(recording->at_us - recording->previous_us) / 1e6;
	return NULL;
}

void recording_set_editor(struct recording *recording,
			  void (*edit)(void *context, struct snapshot *snapshot), void *context)
{
	recording->edit = edit;
	recording->edit_context = context;
}

bool holds_recording(int fd)
{
	char start[RECORDING_MAGIC_SIZE];
	return pread(fd, start, sizeof(start), 0) == sizeof(start) &&
	       is_recording(start, sizeof(start));
}

static struct error *move_to(struct recording *recording, uint64_t offset)
{
	clearerr(recording->reader.file);
	if (fseeko(recording->reader.file, recording->base + (off_t)offset, SEEK_SET) != 0)
		return read_error(recording);
	return NULL;
}

// Finds the key blocks and the end, without unpacking anything or losing our place.
static struct error *build_index(struct recording *recording)
{
	if (recording->indexed)
		return NULL;
	if (recording->base < 0)
		return error_create(ESPIPE, "cannot seek in %s, which is a pipe: save it to a file",
				    recording->name);
	struct block_reader scout = {.file = recording->reader.file,
				     .offset = recording->first_offset};
	recording->keys.count = 0;
	recording->duration_us = 0;
	struct error *error = move_to(recording, scout.offset);
	while (!error) {
		struct block block;
		uint64_t offset = scout.offset;
		enum block_result result = block_read(&scout, &block);
		if (result == BLOCK_UNREADABLE)
			error = read_error(recording);
		if (result != BLOCK_WHOLE || block.kind == BLOCK_END ||
		    block.start_us != recording->duration_us)
			break;
		if (block.kind == BLOCK_KEY)
			vec_push(&recording->keys, (struct key_block){offset, block.start_us});
		if (has_samples(&block))
			recording->duration_us = block.end_us;
	}
	block_reader_deinit(&scout);
	error = error ?: move_to(recording, recording->reader.offset);
	recording->indexed = !error;
	return error;
}

struct error *recording_duration(struct recording *recording, double *ret)
{
	struct error *error = build_index(recording);
	if (!error)
		*ret = (double)recording->duration_us / 1e6;
	return error;
}

static struct error *restart_at(struct recording *recording, struct key_block key)
{
	recording->reader.offset = key.offset;
	recording->at_us = key.start_us;
	recording->key_offset = 0;
	recording->cursor = (struct cursor){0};
	recording->ended = false;
	free(recording->damage);
	recording->damage = NULL;
	return move_to(recording, key.offset);
}

struct error *recording_seek(struct recording *recording, double at_s)
{
	struct error *error = build_index(recording);
	if (error)
		return error;
	uint64_t goal_us =
		(uint64_t)llround(fmin(fmax(at_s * 1e6, 0), (double)recording->duration_us));
	struct key_block key = {recording->first_offset, 0};
	vec_each (later, &recording->keys)
		if (later->start_us < goal_us)
			key = *later;
	if (recording->ended || recording->key_offset != key.offset || recording->at_us >= goal_us)
		error = restart_at(recording, key);
	do
		error = error ?: advance(recording);
	while (!error && !recording->ended && recording->at_us < goal_us);
	recording->pending = !error;
	return error;
}
