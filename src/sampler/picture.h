// Makes the snapshot of one look, once the threads have been captured.
#pragma once

#include "locks/families.h"
#include "sampler/observed.h"

// A lock during one look.
struct lock_entry {
	struct lock *lock;
	struct observed *process; // through which we read it
	struct wait wait;
	struct reading reading;
	uint8_t image[MAX_LOCK_IMAGE];
	bool readable;
	bool bygone; // the image is from the look's instant, and the lock has changed since
};

struct picture {
	struct sampler *sampler;
	struct snapshot *snapshot;
	VEC(struct task *) tasks;	  // in step with snapshot->actors
	VEC(struct lock_entry *) entries; // in the snapshot's arena
	struct entry_index *index;
	double taken_at;
	bool frozen; // made during a stop, so no other can be asked for
	long inference_steps;
	int inference_stops;
};

// Reads every lock that is waited for, checks who stayed put meanwhile, and analyses the result.
struct snapshot *picture_take(struct sampler *sampler);

// picture_locks.c
struct lock_entry *picture_lock(struct picture *picture, struct observed *process,
				const struct wait *wait); // finds it, or adds it unread
void picture_read_lock(struct picture *picture, struct lock_entry *entry);
struct reading picture_inspect(const struct lock_entry *entry, const uint8_t *image);
void picture_forget_locks(struct picture *picture);

// holders.c: adds the holder that a claim names, unless it cannot be trusted.
void picture_add_holder(struct picture *picture, struct lock_entry *entry,
			const struct claim *claim, const struct task *witness);
const char *read_thread_name(struct arena *arena, pid_t tid); // of any process; or NULL

// inference.c: adds the holders that the lock does not record, and marks the frames that hold it.
void picture_infer(struct picture *picture, struct lock_entry *entry);

// sought.c: adds the locks that --lock names and --all-locks finds, unread.
void picture_add_sought(struct picture *picture);

// lock_names.c: names the locks on the heap and on stacks, once their holders are known.
void picture_name_locks(struct picture *picture);
void lock_names_forget(struct sampler *sampler);

// sharers.c: once its holders are in, names a lock that the kernel keeps and weighs its proof.
void picture_finish_lock(struct picture *picture, struct lock_entry *entry);

// history.c: sets each lock's unchanged_s from earlier looks.
void picture_apply_history(struct picture *picture);
void history_forget(struct sampler *sampler);
