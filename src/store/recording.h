// A recording: a run of snapshots, stored as their changes. docs/formats.md describes it.
#pragma once

#include "base/error.h"
#include "model/snapshot.h"

struct recorder;
struct recording;

struct recording_info {
	double time;	// of its start, in seconds since the epoch
	double rate_hz; // that was asked for
	const char *stop_policy;
	const char *version; // of lockwatch
};

// Writes to fd, which stays the caller's. Errors call the file name. The info's strings must last.
struct error *recorder_create(int fd, const char *name, const struct recording_info *info,
			      struct recorder **ret);
// The snapshot stands for the time from the previous one's at_s (or 0) to this at_s. What is more
// than a second old is in the file.
struct error *recorder_add(struct recorder *recorder, const struct snapshot *snapshot, double at_s);
// Writes the rest, marks the file as complete, and frees the recorder whatever the result.
struct error *recorder_finish(struct recorder *recorder);

// To keep only the last keep_s seconds, in a file that can be read too: whenever the recorder has
// too much, call recorder_copy_recent() after each sample with one empty file, until it is done.
// Put that file in the place of the old one, and call recorder_move() before the next sample.
void recorder_keep(struct recorder *recorder, double keep_s);
bool recorder_has_too_much(const struct recorder *recorder);
struct error *recorder_copy_recent(struct recorder *recorder, int fd, bool *ret_done);
void recorder_move(struct recorder *recorder, int fd);
double recorder_kept_s(const struct recorder *recorder);

// Whether a file that starts with these bytes is a recording, of any version.
enum { RECORDING_MAGIC_SIZE = 8 };
bool is_recording(const void *start, size_t size);
bool holds_recording(int fd); // false for a pipe, which cannot be peeked at

struct recorded_sample {
	// NULL at the end. It lasts until the next call, or for as long as the caller retains it.
	struct snapshot *snapshot;
	double at_s, weight_s;
};

struct error *recording_open(const char *path, struct recording **ret); // "-" is standard input
void recording_close(struct recording *recording);			// accepts NULL
const struct recording_info *recording_info(const struct recording *recording);
struct error *recording_next(struct recording *recording, struct recorded_sample *ret);
// Has edit() change each snapshot before recording_next() returns it. Reading is then slower.
void recording_set_editor(struct recording *recording,
			  void (*edit)(void *context, struct snapshot *snapshot), void *context);

// Once the end is reached: how the file ends early and what is lost, or NULL if it is whole.
const char *recording_damage(const struct recording *recording);
// For one that reached its end without giving a sample.
struct error *recording_why_empty(const struct recording *recording);

// These need a file that can seek. The first takes time that grows only with the file's size.
struct error *recording_duration(struct recording *recording, double *ret);
// Makes the next sample the one that covers at_s: the first or the last if there is none.
struct error *recording_seek(struct recording *recording, double at_s);
