// Decides when to write each block of a recording, and which blocks are too old to keep.
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "store/recording.h"
#include "store/recording_layout.h"

enum {
	BLOCK_US = 1000000,
	CPU_REFRESH_US = 100000,
	FULL_BLOCK_SIZE = 1 << 20,
	// A key block bounds the work of a seek, and the memory at both ends. The next is due after
	// this many bytes and KEY_SPACING times its own.
	LEAST_SPAN_SIZE = 2 << 20,
	KEY_SPACING = 16,
	// What is too old goes in this many steps for each length that is kept.
	KEEP_STEPS = 10,
	KEPT_BLOCK_US = BLOCK_US / 2,
	COPY_SIZE = 256 << 10, // after one sample, so that the next is not late
};

struct place {
	off_t offset;
	uint64_t at_us;
};

struct window {
	uint64_t keep_us, step_us; // 0 keeps everything
	uint64_t origin_us;	   // the file's times count from here
	VEC(struct place) keys;
	// While a copy is being made: where it starts, what it lacks, and where the file last
	// ended.
	struct place first;
	off_t next, end;
	off_t dropped; // how much earlier each block comes in the copy
};

struct recorder {
	char *name;
	int fd;
	struct recording_info info;
	struct window window;
	struct block block; // being filled
	struct bytes content;
	size_t block_samples, span_size, key_size, key_entries;
	struct encoder encoder;
	struct layout layout;
	int failure; // an errno value; nothing is written after one
};

static void write_block(struct recorder *recorder)
{
	struct window *window = &recorder->window;
	struct block block = recorder->block;
	if (window->keep_us && block.kind == BLOCK_KEY)
		vec_push(&window->keys,
			 (struct place){lseek(recorder->fd, 0, SEEK_CUR), block.start_us});
	block.start_us -= window->origin_us;
	block.end_us -= window->origin_us;
	if (!recorder->failure)
		recorder->failure = block_write(recorder->fd, block, &recorder->content);
	recorder->block.kind = BLOCK_CHANGES;
	recorder->block.start_us = recorder->block.end_us;
	recorder->content.count = recorder->block_samples = 0;
}

static struct error *write_error(const struct recorder *recorder, int code)
{
	if (!code)
		return NULL;
	if (code == EBADMSG)
		return error_create(code,
				    "another program has changed %s; to save what it holds, copy "
				    "or move it, and do not truncate it",
				    recorder->name);
	bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;
	return error_create(code, "cannot write %s: %s%s", recorder->name, strerror(code),
			    full ? "; make room, or record to another place" : "");
}

static void recorder_destroy(struct recorder *recorder)
{
	encoder_reset(&recorder->encoder);
	layout_deinit(&recorder->layout);
	vec_free(&recorder->window.keys);
	free(recorder->content.at);
	free(recorder->name);
	free(recorder);
}

static uint64_t millionths(double number)
{
	return number > 0 && number < 1e12 ? (uint64_t)llround(number * 1e6) : 0;
}

static int write_start(int fd, const struct recording_info *info, uint64_t origin_us)
{
	struct bytes content = {0};
	bytes_number(&content, millionths(info->time) + origin_us);
	bytes_number(&content, millionths(info->rate_hz));
	bytes_text(&content, info->stop_policy);
	bytes_text(&content, info->version);
	int code = block_write_magic(fd)
			   ?: block_write(fd, (struct block){.kind = BLOCK_INFO}, &content);
	free(content.at);
	return code;
}

struct error *recorder_create(int fd, const char *name, const struct recording_info *info,
			      struct recorder **ret)
{
	struct recorder *recorder = allocate(1, sizeof(*recorder));
	recorder->name = copy_string(name);
	recorder->fd = fd;
	recorder->encoder.out = &recorder->content;
	recorder->layout.encoder = &recorder->encoder;
	recorder->info = *info;
	recorder->failure = write_start(fd, info, 0);
	struct error *error = write_error(recorder, recorder->failure);
	if (error)
		recorder_destroy(recorder);
	else
		*ret = recorder;
	return error;
}

static bool key_is_due(const struct recorder *recorder)
{
	const struct window *window = &recorder->window;
	if (window->keys.count &&
	    recorder->block.end_us >= vec_last(&window->keys)->at_us + window->step_us)
		return true;
	size_t size = recorder->span_size;
	return !recorder->encoder.sample || size > MAX_SPAN_SIZE - MAX_BLOCK_SIZE ||
	       size > LEAST_SPAN_SIZE + KEY_SPACING * recorder->key_size ||
	       recorder->encoder.entries > (MAX_SPAN_ENTRIES + recorder->key_entries) / 2;
}

struct error *recorder_add(struct recorder *recorder, const struct snapshot *snapshot, double at_s)
{
	if (recorder->failure)
		return write_error(recorder, recorder->failure);
	struct encoder *encoder = &recorder->encoder;
	uint64_t previous_us = recorder->block.end_us, at_us = millionths(at_s);
	if (at_us < previous_us || at_us > MAX_TIME_US)
		at_us = previous_us;
	bool is_key = key_is_due(recorder);
	if (is_key) {
		if (recorder->block_samples)
			write_block(recorder);
		encoder_reset(encoder);
		recorder->block.kind = BLOCK_KEY;
		recorder->span_size = 0;
	}

	size_t size_before = recorder->content.count;
	encoder_begin_sample(encoder, previous_us, at_us);
	layout_snapshot(&recorder->layout, snapshot,
			at_us / CPU_REFRESH_US != previous_us / CPU_REFRESH_US);
	encoder_end_sample(encoder);
	const char *excess = recorder->content.count > MAX_BLOCK_SIZE ? "names" : encoder->excess;
	if (excess) {
		// Leave the sample out, so that the file can still be finished.
		recorder->content.count = size_before;
		encoder_reset(encoder);
		return error_create(E2BIG,
				    "cannot add to %s: a sample has more %s than a recording can "
				    "hold; use 'lockwatch dump' on this process instead",
				    recorder->name, excess);
	}
	recorder->span_size += recorder->content.count - size_before;
	if (is_key) {
		recorder->key_size = recorder->span_size;
		recorder->key_entries = encoder->entries;
	}
	recorder->block.end_us = at_us;
	recorder->block_samples++;

	// The next sample may come late, and until then nothing can be written.
	uint64_t next_us = at_us + 3 * (at_us - previous_us);
	uint64_t block_us = recorder->window.keep_us ? KEPT_BLOCK_US : BLOCK_US;
	if (is_key || next_us >= recorder->block.start_us + block_us ||
	    recorder->block_samples == MAX_BLOCK_SAMPLES ||
	    recorder->content.count > FULL_BLOCK_SIZE)
		write_block(recorder);
	return write_error(recorder, recorder->failure);
}

struct error *recorder_finish(struct recorder *recorder)
{
	if (recorder->block_samples)
		write_block(recorder);
	recorder->block.kind = BLOCK_END;
	write_block(recorder);
	struct error *error = write_error(recorder, recorder->failure);
	recorder_destroy(recorder);
	return error;
}

void recorder_keep(struct recorder *recorder, double keep_s)
{
	struct window *window = &recorder->window;
	window->keep_us = millionths(keep_s);
	window->step_us = MAX(window->keep_us / KEEP_STEPS, (uint64_t)KEPT_BLOCK_US);
}

double recorder_kept_s(const struct recorder *recorder)
{
	return (double)(recorder->block.end_us - recorder->window.origin_us) / 1e6;
}

// The latest key block from which the file still has enough, if that is a step from its start.
static const struct place *new_start(const struct recorder *recorder)
{
	const struct window *window = &recorder->window;
	const struct place *start = NULL;
	vec_each (key, &window->keys) {
		if (key->at_us + window->keep_us > recorder->block.start_us)
			break;
		start = key;
	}
	return start && start->at_us >= window->origin_us + window->step_us ? start : NULL;
}

bool recorder_has_too_much(const struct recorder *recorder)
{
	return new_start(recorder);
}

struct error *recorder_copy_recent(struct recorder *recorder, int fd, bool *ret_done)
{
	struct window *window = &recorder->window;
	off_t end = lseek(recorder->fd, 0, SEEK_CUR);
	int code = 0;
	if (!window->next) {
		window->first = *new_start(recorder);
		window->next = window->first.offset;
		window->end = end;
		code = write_start(fd, &recorder->info, window->first.at_us);
		window->dropped = window->first.offset - lseek(fd, 0, SEEK_CUR);
	}
	// It gains on the file however fast that grows.
	off_t goal = MIN(window->next + COPY_SIZE + 2 * (end - window->end), end);
	window->end = end;
	while (!code && window->next < goal)
		code = block_copy(recorder->fd, &window->next, fd,
				  window->first.at_us - window->origin_us);
	*ret_done = !code && window->next >= end;
	return write_error(recorder, code);
}

void recorder_move(struct recorder *recorder, int fd)
{
	struct window *window = &recorder->window;
	size_t kept = 0;
	vec_each (key, &window->keys)
		if (key->offset >= window->first.offset)
			window->keys.at[kept++] =
				(struct place){key->offset - window->dropped, key->at_us};
	window->keys.count = kept;
	window->origin_us = window->first.at_us;
	window->next = 0;
	recorder->fd = fd;
}
