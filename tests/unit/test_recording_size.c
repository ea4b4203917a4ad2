// What a long recording costs. With the argument "hour", this records a whole one instead of
// scaling up from half a minute, and prints how long each step takes.
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/clock.h"
#include "scenes.h"
#include "store/recording.h"

enum { PARKED = 2000, PLACES = 200, HOUR_SAMPLES = 360000 };

static bool whole_hour;

static struct recorder *start(int fd)
{
	struct recorder *recorder = NULL;
	assert_null(recorder_create(fd, "run.lwr", &(struct recording_info){0}, &recorder));
	return recorder;
}

static struct recording *reopen(int fd)
{
	AUTO_FREE char *path = format_string("/proc/self/fd/%d", fd);
	struct recording *recording = NULL;
	assert_null(recording_open(path, &recording));
	return recording;
}

static void move_to(struct actor *thread, const struct snapshot *places, long place)
{
	stack_release(thread->stack);
	thread->stack = stack_retain(places->actors.at[place]->stack);
}

static void time_reading(int fd)
{
	struct recording *recording = reopen(fd);
	struct recorded_sample sample;
	double slowest = 0;
	for (int at_s = 3600; at_s >= 0; at_s -= 100) {
		double began = clock_now();
		assert_null(recording_seek(recording, at_s));
		assert_null(recording_next(recording, &sample));
		slowest = fmax(slowest, clock_now() - began);
	}
	clock_t began = clock();
	while (sample.snapshot)
		assert_null(recording_next(recording, &sample));
	print_message("slowest seek: %.0f ms; reading: %.1f us of CPU a sample\n", slowest * 1e3,
		      (double)(clock() - began) / HOUR_SAMPLES);
	assert_null(recording_damage(recording));
	recording_close(recording);
}

static void an_hour_of_parked_threads_is_under_10_mib(void **state)
{
	(void)state;
	unsigned short seed[3] = {1};
	struct snapshot *snapshot = scene_create(), *places = scene_create();
	for (int i = 0; i < PLACES; i++)
		scene_thread(places, NULL, arena_format(&places->arena, "step_%d work main", i));
	for (int i = 0; i < PARKED; i++) {
		struct lock *lock = scene_lock(snapshot, &kind_condvar, "Worker::wake");
		lock->key = (uint64_t)nrand48(seed) << 32 | (uint64_t)nrand48(seed);
		const char *name = arena_format(&snapshot->arena, "worker-%d", i);
		lock_add_waiter(lock, scene_thread(snapshot, name, "wait worker"));
	}
	struct actor *busy = scene_thread(snapshot, "busy", "main");
	struct actor *napper = scene_thread(snapshot, "napper", "main");
	busy->state = THREAD_RUNNING;
	busy->parked_s = NAN;

	AUTO_CLOSE int fd = memfd_create("recording", 0);
	struct recorder *recorder = start(fd);
	int samples = whole_hour ? HOUR_SAMPLES : 3000;
	double at_s = 0;
	off_t first_size = 0;
	clock_t began = clock();
	for (int i = 0; i < samples; i++) {
		at_s += 0.005 + 0.01 * erand48(seed);
		double read_at = at_s + 0.02 * erand48(seed);
		snapshot->time = 1.7e9 + read_at;
		snapshot->watched_s = read_at;
		for (size_t k = 0; k < PARKED; k++) {
			snapshot->actors.at[k]->parked_s = 60 + (double)k / 7 + read_at;
			snapshot->actors.at[k]->watched_s = 1 + read_at;
			snapshot->locks.at[k]->unchanged_s = 1 + read_at;
		}
		move_to(busy, places, nrand48(seed) % PLACES);
		busy->thread->cpu_s = at_s;
		bool naps = nrand48(seed) % 2;
		move_to(napper, places, naps ? 0 : nrand48(seed) % PLACES);
		napper->state = naps ? THREAD_PARKED : THREAD_RUNNING;
		napper->doing = naps ? "sleeping" : "running";
		napper->parked_s = naps ? 0.01 * erand48(seed) : NAN;
		napper->thread->cpu_s = at_s / 2;
		assert_null(recorder_add(recorder, snapshot, at_s));
		first_size = first_size ?: lseek(fd, 0, SEEK_CUR);
	}
	assert_null(recorder_finish(recorder));
	off_t size = first_size + (lseek(fd, 0, SEEK_CUR) - first_size) * (HOUR_SAMPLES / samples);
	assert_in_range(size, 1, 10 << 20);
	if (whole_hour) {
		print_message("%.2f MiB; making and writing: %.1f us of CPU a sample\n",
			      (double)size / (1 << 20), (double)(clock() - began) / samples);
		time_reading(fd);
	}
	snapshot_release(snapshot);
	snapshot_release(places);
}

static void note_heap(size_t *peak)
{
	struct mallinfo2 heap = mallinfo2();
	if (heap.uordblks + heap.hblkhd > *peak)
		*peak = heap.uordblks + heap.hblkhd;
}

// Every sample has new threads, locks and names, and there are enough for several key blocks.
static void churn_neither_grows_memory_nor_misleads_a_seek(void **state)
{
	(void)state;
	enum { SAMPLES = 8000, EACH = 10 };
	AUTO_CLOSE int fd = memfd_create("recording", 0);
	struct recorder *recorder = start(fd);
	size_t writing[2] = {0}, reading[2] = {0}; // the peak in each half
	for (int i = 1; i <= SAMPLES; i++) {
		struct snapshot *snapshot = scene_create();
		for (int id = i * EACH; id < (i + 1) * EACH; id++) {
			const char *name = arena_format(&snapshot->arena, "%080d", id);
			struct actor *thread = scene_thread(snapshot, name, "serve");
			struct lock *lock = scene_lock(snapshot, &kind_mutex, name);
			thread_identify(thread->thread, 100, id);
			lock->key = (uint64_t)id;
			scene_hold(lock, thread);
		}
		assert_null(recorder_add(recorder, snapshot, i / 100.0));
		snapshot_release(snapshot);
		if (i % 50 == 0)
			note_heap(&writing[i > SAMPLES / 2]);
	}
	assert_null(recorder_finish(recorder));

	struct recording *recording = reopen(fd);
	struct recorded_sample sample;
	for (int i = 1; i <= SAMPLES; i++) {
		assert_null(recording_next(recording, &sample));
		assert_non_null(sample.snapshot);
		if (i % 50 == 0)
			note_heap(&reading[i > SAMPLES / 2]);
	}
	assert_in_range(writing[1], 0, writing[0] + writing[0] / 4);
	assert_in_range(reading[1], 0, reading[0] + reading[0] / 4);
	for (int i = SAMPLES; i > 0; i -= 397) {
		assert_null(recording_seek(recording, i / 100.0));
		assert_null(recording_next(recording, &sample));
		assert_int_equal(sample.snapshot->actors.at[0]->thread->tid, i * EACH);
	}
	recording_close(recording);
}

int main(int argc, char **argv)
{
	whole_hour = argc > 1 && strcmp(argv[1], "hour") == 0;
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_hour_of_parked_threads_is_under_10_mib),
		cmocka_unit_test(churn_neither_grows_memory_nor_misleads_a_seek),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
