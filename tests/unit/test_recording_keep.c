// A recorder that keeps only its last minute, over a simulated quarter of an hour.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "scenes.h"
#include "store/recording.h"

enum { RATE_HZ = 10, KEEP_S = 60, STEP_S = KEEP_S / 10, NOISE = 1500 };
static const double START = 1.7e9;

// The noise does not compress, so a minute takes several calls to copy.
static void add_sample(struct recorder *recorder, int number)
{
	unsigned short seed[3] = {(unsigned short)number, 1, 2};
	char noise[NOISE + 1] = "";
	for (size_t i = 0; i < NOISE; i++)
		noise[i] = (char)('0' + erand48(seed) * 64);
	struct snapshot *snapshot = scene_create();
	scene_thread(snapshot, noise, "work main");
	snapshot->time = START + (double)number / RATE_HZ;
	snapshot_warn(snapshot, "%d", number);
	assert_null(recorder_add(recorder, snapshot, (double)number / RATE_HZ));
	snapshot_release(snapshot);
}

// As a reader finds it if the recorder is killed now.
static void check_file(int fd, int latest)
{
	AUTO_FREE char *path = format_string("/proc/self/fd/%d", fd);
	struct recording *recording = NULL;
	assert_null(recording_open(path, &recording));
	long last = 0;
	double kept_s = 0;
	for (struct recorded_sample sample;
	     !recording_next(recording, &sample) && sample.snapshot;) {
		long number = strtol(sample.snapshot->warnings.at[0], NULL, 10);
		assert_true(!last || number == last + 1);
		double time = START + (double)number / RATE_HZ;
		assert_true(fabs(recording_info(recording)->time + sample.at_s - time) < 1e-3);
		assert_true(fabs(sample.snapshot->time - time) < 2e-3);
		last = number;
		kept_s = sample.at_s;
	}
	assert_non_null(strstr(recording_damage(recording), "ends early"));
	assert_true(latest - last <= RATE_HZ / 2);
	assert_true(kept_s >= fmin(KEEP_S, (double)last / RATE_HZ) &&
		    kept_s <= KEEP_S + STEP_S + 1);
	recording_close(recording);
}

static void the_file_always_has_the_last_minute_and_little_more(void **state)
{
	(void)state;
	int fd = memfd_create("file", 0), shorter = memfd_create("file", 0);
	struct recorder *recorder = NULL;
	struct recording_info info = {START, RATE_HZ, "auto", "0.1.0"};
	assert_null(recorder_create(fd, "run.lw", &info, &recorder));
	recorder_keep(recorder, KEEP_S);
	int copies = 0, moves = 0;
	for (int number = 1; number <= 900 * RATE_HZ; number++) {
		add_sample(recorder, number);
		bool done = false;
		if (recorder_has_too_much(recorder)) {
			assert_null(recorder_copy_recent(recorder, shorter, &done));
			copies++;
		}
		if (done) {
			close(fd);
			recorder_move(recorder, fd = shorter);
			shorter = memfd_create("file", 0);
			moves++;
		}
		assert_true(lseek(fd, 0, SEEK_CUR) < (KEEP_S + STEP_S) * RATE_HZ * NOISE);
		if (number % 307 == 0)
			check_file(fd, number);
	}
	assert_true(moves > 100 && copies > 2 * moves);
	assert_null(recorder_finish(recorder));
	close(fd);
	close(shorter);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_file_always_has_the_last_minute_and_little_more),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
