// A recording, through the profile, every report and the replay.
#include "store/recording.h"

#include <string.h>

#include "harness.h"
#include "profile/tracks.h"
#include "profile/trends.h"
#include "report/counterparts.h"
#include "store/recording_decode.h"

static void analyse_again(void *variant, struct snapshot *snapshot)
{
	render_new_findings(snapshot, *(unsigned *)variant);
}

static void report(struct recording *recording, unsigned variant)
{
	struct profile *profile = profile_create(&(struct profile_options){.timeline = true});
	struct trend_tracker *tracker = trend_tracker_create();
	struct tracks tracks = {0};
	struct builds builds = {0};
	struct recorded_sample sample;
	for (;;) {
		MUST_HOLD(!recording_next(recording, &sample));
		if (!sample.snapshot)
			break;
		profile_add(profile, sample.snapshot, sample.at_s, sample.weight_s);
		tracks_add(&tracks, profile, sample.snapshot, recording_info(recording)->time,
			   sample.at_s, sample.weight_s);
		builds_note(&builds, sample.snapshot);
		trends_add(tracker, sample.snapshot, sample.at_s, sample.weight_s);
	}
	trends_release(trends_take(tracker));
	trend_tracker_destroy(tracker);
	render_profile(profile, &builds, variant);
	render_tracks(profile, &tracks);
	tracks_deinit(&tracks);
	builds_deinit(&builds);
	profile_destroy(profile);
}

static void show_at(struct recording *recording, double at_s)
{
	struct recorded_sample sample;
	MUST_HOLD(!recording_seek(recording, at_s) && !recording_next(recording, &sample));
	if (!sample.snapshot)
		return;
	render_snapshot(sample.snapshot);
	render_views(sample.snapshot);
}

static void run(const uint8_t *data, size_t size)
{
	AUTO_FILE file = memory_file_create(data, size);
	struct recording *recording;
	struct error *error = recording_open(file.path, &recording);
	if (error) {
		error_destroy(error);
		return;
	}
	unsigned variant = (unsigned)size;
	double duration_s = 0;
	report(recording, variant);
	MUST_HOLD(!recording_duration(recording, &duration_s));
	show_at(recording, duration_s);
	recording_set_editor(recording, analyse_again, &variant);
	show_at(recording, duration_s / 2);
	recording_close(recording);
}

// A number, or a change to a row, which may be new. Small values are the ones that refer to things.
static void mutate_content(struct mutation *mutation, struct bytes *content)
{
	enum { GROWTH = 256 };
	if (!content->count || mutation_pick(mutation, 3) == 0) {
		size_t size = content->count;
		bytes_append(content, (uint8_t[GROWTH]){0}, GROWTH);
		content->count = mutation->mutate_bytes(content->at, size, content->count);
	} else if (mutation_pick(mutation, 2)) {
		content->at[mutation_pick(mutation, content->count)] =
			(uint8_t)mutation_pick(mutation, 12);
	} else {
		if (mutation_pick(mutation, 4) == 0) {
			bytes_number(content, RECORD_SAMPLE);
			bytes_number(content, UINT64_C(1) << mutation_pick(mutation, 48));
		}
		bytes_number(content, RECORD_ROW + mutation_pick(mutation, TABLE_COUNT));
		bytes_number(content, mutation_pick(mutation, 6));
		bytes_number(content, 1U << mutation_pick(mutation, MAX_COLUMNS));
		bytes_number(content, mutation_pick(mutation, 2)
					      ? mutation_pick(mutation, 8)
					      : mutation_pick(mutation, 512)
							<< mutation_pick(mutation, 56));
	}
}

static void mend_times(struct block *block, struct decoder *decoder, const struct bytes *content,
		       uint64_t *at_us)
{
	block->start_us = *at_us;
	if (block->kind == BLOCK_KEY)
		decoder_reset(decoder);
	struct cursor cursor = {content->at, content->at + content->count, NULL};
	while ((block->kind == BLOCK_KEY || block->kind == BLOCK_CHANGES) && cursor.at < cursor.end)
		decoder_apply(decoder, &cursor, at_us);
	block->end_us = *at_us;
}

// Changes what is inside the blocks, and then gives them the right times, packing and checksums.
static bool mutate(struct mutation *mutation)
{
	if (!is_recording(mutation->data, mutation->size))
		return false;
	AUTO_FILE out = memory_file_create(NULL, 0);
	struct block_reader reader = {.file = fmemopen(mutation->data, mutation->size, "r")};
	struct decoder decoder = {0};
	error_destroy(block_read_magic(&reader, "input"));
	block_write_magic(out.fd);
	uint64_t at_us = 0;
	size_t chosen = mutation_pick(mutation, mutation->size), from = 0;
	bool changed = false;
	for (struct block block; block_read(&reader, &block) == BLOCK_WHOLE; from = reader.offset) {
		struct bytes content = {0};
		struct cursor cursor = block_unpack(&reader, &block);
		bytes_append(&content, cursor.at, (size_t)(cursor.end - cursor.at));
		if (chosen >= from && chosen < reader.offset) {
			mutate_content(mutation, &content);
			changed = true;
		}
		mend_times(&block, &decoder, &content, &at_us);
		block_write(out.fd, block, &content);
		free(content.at);
	}
	fclose(reader.file);
	decoder_reset(&decoder);
	block_reader_deinit(&reader);
	ssize_t size = changed ? pread(out.fd, mutation->data, mutation->capacity, 0) : 0;
	mutation->size = size > 0 ? (size_t)size : mutation->size;
	return size > 0;
}

const struct harness recording_harness = {"recording", run, mutate};
