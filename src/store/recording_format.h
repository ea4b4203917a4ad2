// The numbers that the writer and the reader of a recording share. Once released, none may change:
// docs/formats.md says how to add to them.
#pragma once

#include <math.h>
#include <stdint.h>

#define RECORDING_MAGIC "\x89LWR\r\n\x1a\n"

enum {
	RECORDING_VERSION = 1,
	MAX_BLOCK_SIZE = 64 << 20,
	MAX_BLOCK_SAMPLES = 1024,
	MAX_TEXT_SIZE = 64 << 10,
	MAX_STACK_DEPTH = 64 << 10,
	MAX_ROWS = 256 << 10, // in each table
	MAX_PROCESS_ROWS = 4096,
	// From one key block to the next:
	MAX_SPAN_SIZE = 192 << 20,
	MAX_SPAN_ENTRIES = 4 << 20, // texts, frames, stacks and the frames in stacks, together
};

#define MAX_TIME_US UINT64_C(1000000000000000)
#define MAX_AGE_MS UINT64_C(1000000000000000)

enum record_tag {
	RECORD_SAMPLE,
	RECORD_TEXT,
	RECORD_FRAME,
	RECORD_STACK,
	RECORD_ROW = 8,	   // plus the table
	RECORD_SIZED = 64, // and above: for later releases
};

enum table_id {
	TABLE_SNAPSHOT,
	TABLE_PROCESSES,
	TABLE_MODULES,
	TABLE_THREADS,
	TABLE_LOCKS,
	TABLE_HOLDERS,
	TABLE_FINDINGS,
	TABLE_MEMBERS,
	TABLE_WARNINGS,
	TABLE_UNSEEN,
	TABLE_ARGUMENTS,
	TABLE_COUNT,
};

// Columns. Those that change most come first, where their mask takes one byte.
enum { MAX_COLUMNS = 18 };
enum {
	FRAME_PC,
	FRAME_BIAS,
	FRAME_FUNCTION,
	FRAME_MODULE,
	FRAME_FILE,
	FRAME_LINE,
	FRAME_FLAGS,
	FRAME_FUNCTION_OFFSET,
	FRAME_REGION_LINE,
};
enum { SNAP_TIME, SNAP_WATCHED, SNAP_HOST, SNAP_ARCH, SNAP_SAMPLER, SNAP_FLAGS };
enum {
	PROCESS_PID,
	PROCESS_PARENT,
	PROCESS_NAME,
	PROCESS_FLAGS,
	PROCESS_DIRECTORY,
	PROCESS_RANK,
	PROCESS_RANKS
};
enum { MODULE_PROCESS, MODULE_NAME, MODULE_PATH, MODULE_BUILD_ID, MODULE_BIAS };
enum {
	TASK_STACK,
	TASK_FLAGS,
	TASK_DOING,
	TASK_WAITS_FOR,
	TASK_PARKED,
	TASK_WATCHED,
	TASK_CPU,
	TASK_PROCESS,
	TASK_TID,
	TASK_NS_TID,
	TASK_NAME,
	TASK_RT_PRIORITY,
	TASK_NOUN, // of a coroutine, which has these five and no tid
	TASK_RUNTIME,
	TASK_ID,
	TASK_ON_TID,
	TASK_WAIT_REASON,
	TASK_WRAPPERS,
};
enum {
	SYNC_FLAGS,
	SYNC_UNCHANGED,
	SYNC_NOTE,
	SYNC_KIND,
	SYNC_DETAIL,
	SYNC_NAME,
	SYNC_MUTEX,
	SYNC_PID,
	SYNC_ADDRESS,
	SYNC_KEY,
};
enum {
	HOLDER_THREAD,
	HOLDER_FLAGS,
	HOLDER_FRAME,
	HOLDER_REASON,
	HOLDER_LOCK,
	HOLDER_POSITION,
	HOLDER_TID,
	HOLDER_PID,
	HOLDER_NAME,
	HOLDER_LAST_STACK,
};
enum { FOUND_KIND, FOUND_FLAGS, FOUND_ROOT, FOUND_SUMMARY, FOUND_NEXT, FOUND_CAUSE };
enum { MEMBER_FINDING, MEMBER_LIST, MEMBER_ROW };
enum { WARNING_TEXT };
enum { UNSEEN_WHAT, UNSEEN_NEXT, UNSEEN_SORT, UNSEEN_PID };
enum { ARGUMENT_PROCESS, ARGUMENT_TEXT };

enum member_list { LIST_THREADS, LIST_LOCKS, LIST_QUEUED };

// The bits of the flags columns.
enum {
	FRAME_INLINED = 1,
	FRAME_SIGNAL = 2,
	FRAME_RUNTIME = 4,
	FRAME_INTERPRETER = 8,
	FRAME_LANGUAGE_SHIFT = 4,
	FRAME_LANGUAGE_MASK = 15,
};
enum { SNAP_JUDGED = 1 };
enum { PROCESS_FOLLOWED = 1 };
enum {
	TASK_STATE_MASK = 7,
	TASK_STEADY = 8,
	TASK_SPINNING = 16,
	TASK_TIMED = 32,
	TASK_LISTENING = 64,
	TASK_SHARED = 128,
	TASK_STARVED = 256,
};
enum {
	SYNC_STATE_MASK = 3,
	SYNC_ROLE_SHIFT = 2,
	SYNC_ROLE_MASK = 3,
	SYNC_ANY_HOLDER = 16,
	SYNC_MORE_HOLDERS = 32,
	SYNC_NAMESAKE = 64,
	SYNC_REQUESTED = 128,
};
enum { HOLDER_CURRENT = 1, HOLDER_INFERRED = 2, HOLDER_SHARED = 4, HOLDER_GONE = 8 };
enum { FOUND_INFERRED = 1 };

static inline size_t most_rows(enum table_id table)
{
	return table == TABLE_PROCESSES ? MAX_PROCESS_ROWS : MAX_ROWS;
}

// A bit for each column of the table that holds an age: a time that grows with the clock.
static inline uint64_t age_columns(enum table_id table)
{
	return table == TABLE_SNAPSHOT	? 1 << SNAP_TIME | 1 << SNAP_WATCHED
	       : table == TABLE_THREADS ? 1 << TASK_PARKED | 1 << TASK_WATCHED
	       : table == TABLE_LOCKS	? 1 << SYNC_UNCHANGED
					: 0;
}

// The file has an age in milliseconds as of its sample, plus AGE_GROWING. In memory it is the
// moment at which it was 0, in microseconds plus AGE_BIAS, and so does not change.
enum { AGE_UNKNOWN, AGE_ZERO, AGE_GROWING };
#define AGE_BIAS (UINT64_C(1) << 62)

static inline uint64_t age_from_file(uint64_t stored, uint64_t at_us)
{
	return stored < AGE_GROWING ? stored : AGE_BIAS + at_us - (stored - AGE_GROWING) * 1000;
}

static inline uint64_t age_to_file(uint64_t age, uint64_t at_us)
{
	return age < AGE_GROWING ? age : (AGE_BIAS + at_us - age) / 1000 + AGE_GROWING;
}

static inline double age_seconds(uint64_t age, uint64_t at_us)
{
	if (age < AGE_GROWING)
		return age == AGE_ZERO ? 0 : NAN;
	return (double)(int64_t)(AGE_BIAS + at_us - age) * 1e-6;
}
