#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "scenes.h"
#include "store/recording.h"
#include "store/recording_block.h"
#include "store/recording_format.h"
#include "store/snapshot_json.h"

enum { SAMPLES = 24, STEP_MS = 125, CAST = 6 };

static const struct recording_info info = {1.7e9, 8, "auto", "0.1.0"};

// A recording, and what went into it.
struct run {
	struct bytes file;
	char *json[SAMPLES];
	size_t size_after[SAMPLES];
};

static double time_of(size_t sample)
{
	return (double)(sample + 1) * STEP_MS / 1000;
}

static bool chance(unsigned short *seed, long one_in)
{
	return nrand48(seed) % one_in == 0;
}

// Each thread and lock follows a seed of its own, and stays as it is for as long as that does.
static struct snapshot *random_scene(const unsigned short *seeds, double at_s)
{
	static const char *const words[] = {NULL, "", "a", "b\x1b[2J", "c\xff", "d e f"};
	struct snapshot *snapshot = scene_create();
	snapshot->time = 1.7e9 + at_s;
	snapshot->watched_s = at_s;
	for (size_t i = 0; i < CAST; i++) {
		unsigned short seed[3] = {0, seeds[i], seeds[i]};
		if (chance(seed, 4))
			continue;
		struct actor *thread = scene_thread(snapshot, words[nrand48(seed) % 6],
						    words[2 + nrand48(seed) % 4]);
		thread_identify(thread->thread, 100, (pid_t)(200 + i));
		thread->state = (enum thread_state)(nrand48(seed) % 5);
		thread->doing = words[nrand48(seed) % 6];
		thread->spinning = chance(seed, 2);
		thread->listening = chance(seed, 2);
		thread->parked_s = chance(seed, 3) ? NAN : at_s + (double)(nrand48(seed) % 4);
		thread->thread->cpu_s = at_s / 125 * (double)(nrand48(seed) % 3);
	}
	for (size_t i = 0; i < CAST; i++) {
		unsigned short seed[3] = {0, seeds[CAST + i], seeds[CAST + i]};
		if (chance(seed, 3))
			continue;
		static const struct lock_kind unknown = {.name = "turnstile",
							 .role = ROLE_DEPENDENCY};
		static const struct lock_kind *const kinds[] = {&kind_mutex, &kind_join,
								&kind_condvar, &unknown};
		struct lock *lock =
			scene_lock(snapshot, kinds[nrand48(seed) % 4], words[nrand48(seed) % 6]);
		lock->key = lock->address = 0x1000 + i;
		lock->note = words[nrand48(seed) % 6];
		lock->mutex = chance(seed, 3) ? snapshot->locks.at[0] : NULL;
		lock->unchanged_s = chance(seed, 2) ? at_s : 0;
		vec_each (thread, &snapshot->actors)
			if (chance(seed, 4) && !(*thread)->waits_for)
				lock_add_waiter(lock, *thread);
	}
	snapshot_arrange(snapshot);
	vec_each (lock, &snapshot->locks) {
		unsigned short seed[3] = {1, 1, seeds[CAST + (*lock)->key - 0x1000]};
		vec_each (thread, &snapshot->actors)
			if (chance(seed, 4))
				scene_hold(*lock, *thread)->frame = (int)(nrand48(seed) % 3) - 1;
	}
	if (snapshot->locks.count && snapshot->actors.count && seeds[0] % 2) {
		struct finding finding = {.kind = &finding_stall, .summary = words[seeds[1] % 6]};
		vec_push(&finding.locks, snapshot->locks.at[0]);
		vec_push(&finding.queued, *vec_last(&snapshot->actors));
		vec_push(&snapshot->findings, finding);
	}
	for (int i = 0; i < seeds[2] % 3; i++)
		snapshot_warn(snapshot, "warning %d", seeds[3] + i);
	return snapshot;
}

static struct bytes contents(int fd)
{
	size_t size = (size_t)lseek(fd, 0, SEEK_END);
	struct bytes bytes = {allocate(size + 1, 1), size, size + 1};
	assert_int_equal(pread(fd, bytes.at, size, 0), size);
	return bytes;
}

static struct run record_run(unsigned short number)
{
	struct run run = {0};
	unsigned short seed[3] = {7, number, number}, seeds[2 * CAST];
	AUTO_CLOSE int fd = memfd_create("recording", 0);
	struct recorder *recorder = NULL;
	assert_null(recorder_create(fd, "run.lwr", &info, &recorder));
	for (size_t i = 0; i < SAMPLES; i++) {
		for (size_t k = 0; k < ARRAY_SIZE(seeds); k++)
			if (i == 0 || chance(seed, 2 + number % 20))
				seeds[k] = (unsigned short)nrand48(seed);
		struct snapshot *snapshot =
			i == 10 ? scene_everything() : random_scene(seeds, time_of(i));
		snapshot->time = 1.7e9 + time_of(i);
		assert_null(recorder_add(recorder, snapshot, time_of(i)));
		run.json[i] = scene_render(snapshot_write_json, snapshot);
		run.size_after[i] = (size_t)lseek(fd, 0, SEEK_CUR);
		snapshot_release(snapshot);
	}
	assert_null(recorder_finish(recorder));
	run.file = contents(fd);
	return run;
}

static void run_deinit(struct run *run)
{
	free(run->file.at);
	for (size_t i = 0; i < SAMPLES; i++)
		free(run->json[i]);
}

static struct error *open_bytes(const void *bytes, size_t size, struct recording **ret)
{
	AUTO_CLOSE int fd = memfd_create("recording", 0);
	assert_int_equal(write(fd, bytes, size), size);
	AUTO_FREE char *path = format_string("/proc/self/fd/%d", fd);
	return recording_open(path, ret);
}

static void assert_json(const struct snapshot *snapshot, const char *expected)
{
	assert_non_null(snapshot);
	AUTO_FREE char *json = scene_render(snapshot_write_json, snapshot);
	assert_string_equal(json, expected);
}

static void assert_says(const char *message, const char *part)
{
	if (!message || !strstr(message, part))
		fail_msg("\"%s\" does not say \"%s\"", message ?: "", part);
}

// Returns how many samples can be read, the last of which must be as it was recorded.
static size_t read_damaged(const struct run *run, size_t size, const char *complaint)
{
	struct recording *recording = NULL;
	struct error *error = open_bytes(run->file.at, size, &recording);
	if (error) {
		error_destroy(error);
		return 0;
	}
	size_t count = 0;
	for (struct recorded_sample sample;; count++) {
		assert_null(recording_next(recording, &sample));
		if (!sample.snapshot)
			break;
	}
	assert_says(recording_damage(recording), complaint);
	if (count) {
		struct recorded_sample last;
		assert_null(recording_seek(recording, INFINITY));
		assert_null(recording_next(recording, &last));
		assert_json(last.snapshot, run->json[count - 1]);
	}
	recording_close(recording);
	return count;
}

static void samples_come_back_in_turn_and_by_seeking(void **state)
{
	(void)state;
	for (unsigned short number = 0; number < 100; number++) {
		struct run run = record_run(number);
		struct recording *recording = NULL;
		struct recorded_sample sample;
		struct snapshot *kept[SAMPLES] = {0};
		unsigned short seed[3] = {3, number, number};
		assert_null(open_bytes(run.file.at, run.file.count, &recording));
		assert_string_equal(recording_info(recording)->stop_policy, "auto");
		for (size_t i = 0; i < SAMPLES; i++) {
			double duration_s = 0;
			assert_null(recording_next(recording, &sample));
			assert_json(sample.snapshot, run.json[i]);
			assert_true(sample.at_s == time_of(i) && sample.weight_s == time_of(0));
			kept[i] = chance(seed, 8) ? snapshot_retain(sample.snapshot) : NULL;
			assert_null(recording_duration(recording, &duration_s));
			assert_true(duration_s == time_of(SAMPLES - 1));
		}
		assert_null(recording_next(recording, &sample));
		assert_null(sample.snapshot);
		assert_null(recording_damage(recording));
		for (int tries = 0; tries < 20; tries++) {
			size_t i = (size_t)nrand48(seed) % SAMPLES;
			assert_null(recording_seek(recording, time_of(i) - (tries % 2) * 0.1));
			assert_null(recording_next(recording, &sample));
			assert_json(sample.snapshot, run.json[i]);
		}
		recording_close(recording);
		for (size_t i = 0; i < SAMPLES; i++) {
			if (kept[i])
				assert_json(kept[i], run.json[i]);
			snapshot_release(kept[i]);
		}
		run_deinit(&run);
	}
}

static void random_snapshots_come_back_from_json(void **state)
{
	(void)state;
	unsigned short seed[3] = {9}, seeds[2 * CAST];
	for (int tries = 0; tries < 1000; tries++) {
		for (size_t i = 0; i < ARRAY_SIZE(seeds); i++)
			seeds[i] = (unsigned short)nrand48(seed);
		struct snapshot *snapshot = random_scene(seeds, tries), *loaded = NULL;
		AUTO_FREE char *json = scene_render(snapshot_write_json, snapshot);
		AUTO_CLOSE int fd = memfd_create("snapshot", 0);
		assert_int_equal(pwrite(fd, json, strlen(json), 0), strlen(json));
		assert_null(snapshot_read_json(fd, "random.json", &loaded));
		assert_json(loaded, json);
		snapshot_release(snapshot);
		snapshot_release(loaded);
	}
}

static void a_killed_recorder_loses_under_a_second(void **state)
{
	(void)state;
	struct run run = record_run(1);
	for (size_t i = 0; i < SAMPLES; i++)
		assert_in_range(i + 1 - read_damaged(&run, run.size_after[i], "ends early"), 0,
				1000 / STEP_MS - 1);
	run_deinit(&run);
}

static void a_cut_or_a_flipped_bit_anywhere_leaves_what_precedes_it(void **state)
{
	(void)state;
	struct run run = record_run(19);
	size_t count = 0;
	for (size_t size = 0; size < run.file.count; size++) {
		size_t now = read_damaged(&run, size, "ends early");
		assert_in_range(now, count, SAMPLES);
		count = now;
		run.file.at[size] ^= (uint8_t)(1 << size % 8);
		assert_int_equal(read_damaged(&run, run.file.count, "is damaged at byte"), count);
		run.file.at[size] ^= (uint8_t)(1 << size % 8);
	}
	assert_int_equal(count, SAMPLES);
	run_deinit(&run);
}

// Copies a recording with each block of samples edited, under checksums that are right.
static struct recording *open_edited(const struct run *run,
				     void (*edit)(struct bytes *, unsigned short *),
				     unsigned short *seed)
{
	AUTO_CLOSE int fd = memfd_create("recording", 0);
	struct block_reader reader = {.file = fmemopen(run->file.at, run->file.count, "r")};
	assert_null(block_read_magic(&reader, "run.lwr"));
	assert_int_equal(block_write_magic(fd), 0);
	for (struct block block; block_read(&reader, &block) == BLOCK_WHOLE;) {
		struct bytes content = {0};
		bytes_append(&content, block_unpack(&reader, &block).at, block.size);
		if (block.kind == BLOCK_KEY || block.kind == BLOCK_CHANGES)
			edit(&content, seed);
		assert_int_equal(block_write(fd, block, &content), 0);
		block = (struct block){
			.kind = 99, .start_us = block.end_us, .end_us = block.end_us};
		if (reader.offset < run->file.count) // a kind of block from a later release
			assert_int_equal(block_write(fd, block, &content), 0);
		free(content.at);
	}
	fclose(reader.file);
	block_reader_deinit(&reader);
	AUTO_FREE char *path = format_string("/proc/self/fd/%d", fd);
	struct recording *recording = NULL;
	assert_null(recording_open(path, &recording));
	return recording;
}

static void corrupt(struct bytes *content, unsigned short *seed)
{
	while (chance(seed, 3))
		content->at[(size_t)nrand48(seed) % content->count] =
			(uint8_t)(nrand48(seed) % (chance(seed, 4) ? 256 : 16));
}

static void nonsense_under_a_good_checksum_is_safe(void **state)
{
	(void)state;
	struct run run = record_run(3);
	unsigned short seed[3] = {5};
	size_t refused = 0;
	for (int tries = 0; tries < 1500; tries++) {
		struct recording *recording = open_edited(&run, corrupt, seed);
		struct recorded_sample sample;
		if (chance(seed, 4))
			assert_null(recording_seek(recording, 1.5));
		while (!recording_next(recording, &sample) && sample.snapshot) {
			vec_each (lock, &sample.snapshot->locks)
				vec_each (waiter, &(*lock)->waiters)
					assert_ptr_equal(waiter->actor->waits_for, *lock);
			free(scene_render(snapshot_write_json, sample.snapshot));
		}
		refused += recording_damage(recording) != NULL;
		recording_close(recording);
	}
	assert_in_range(refused, 300, 1400);
	run_deinit(&run);
}

// NOLINTNEXTLINE(readability-non-const-parameter): it is passed to open_edited()
static void add_novelties(struct bytes *content, unsigned short *seed)
{
	(void)seed;
	// A column, a table and a record.
	const uint64_t numbers[] = {RECORD_ROW,	  0, 1 << 30, 7, RECORD_ROW + 40, 9, 3, 1, 2,
				    RECORD_SIZED, 2, 0,	      0};
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		bytes_number(content, numbers[i]);
}

static void what_later_releases_add_is_skipped(void **state)
{
	(void)state;
	struct run run = record_run(4);
	struct recording *recording = open_edited(&run, add_novelties, NULL);
	for (size_t i = 0; i < SAMPLES; i++) {
		struct recorded_sample sample;
		assert_null(recording_next(recording, &sample));
		assert_json(sample.snapshot, run.json[i]);
	}
	recording_close(recording);
	run_deinit(&run);
}

static void other_files_are_named_for_what_they_are(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{"", "is empty"},
		{"hello, world\n", "not a lockwatch recording"},
		{"\xef\xbb\xbf{\"format\": \"lockwatch-snapshot\"}", "lockwatch dump"},
		{"\x1f\x8b\x08", "gunzip"},
		{"\x04\x22\x4d\x18", "unlz4"},
		{"\x89LW", "ends before"},
		{"\x89LWR\n\x1a\n\1....", "binary mode"},
		{"\x89LWR\r\r\n\x1a\r\n\1..", "binary mode"},
		{"\xef\xbf\xbdLWR\r\n\x1a\n\1.", "binary mode"},
		{RECORDING_MAGIC "\2\1\1\1", "newer lockwatch"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct recording *recording = NULL;
		struct error *error = open_bytes(cases[i][0], strlen(cases[i][0]), &recording);
		assert_says(error ? error->message : NULL, cases[i][1]);
		error_destroy(error);
	}
}

static void a_full_disk_is_reported(void **state)
{
	(void)state;
	AUTO_CLOSE int fd = open("/dev/full", O_WRONLY);
	struct recorder *recorder = NULL;
	struct error *error = recorder_create(fd, "run.lwr", &info, &recorder);
	assert_says(error ? error->message : NULL, "make room");
	error_destroy(error);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_come_back_in_turn_and_by_seeking),
		cmocka_unit_test(random_snapshots_come_back_from_json),
		cmocka_unit_test(a_killed_recorder_loses_under_a_second),
		cmocka_unit_test(a_cut_or_a_flipped_bit_anywhere_leaves_what_precedes_it),
		cmocka_unit_test(nonsense_under_a_good_checksum_is_safe),
		cmocka_unit_test(what_later_releases_add_is_skipped),
		cmocka_unit_test(other_files_are_named_for_what_they_are),
		cmocka_unit_test(a_full_disk_is_reported),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
