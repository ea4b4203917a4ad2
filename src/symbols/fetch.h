// Debug files from the debuginfod servers in DEBUGINFOD_URLS. Background threads fetch them
// for the whole program, so nothing here but fetch_wait() blocks. Build-ids are interned hex.
#pragma once

#include <stdbool.h>

// Every target has libc, whose debug file is large and names nothing of the user's. So such files
// never stand in line before the program's, and are hardly waited for.
enum fetch_lane { FETCH_PROGRAM, FETCH_RUNTIME, FETCH_LANES };

bool fetch_is_enabled(void);
// Accepts NULL and repeats; does nothing unless enabled.
void fetch_request(const char *build_id, enum fetch_lane lane);
const char *fetch_path(const char *build_id); // NULL until the file has arrived

struct fetch_status {
	unsigned arrivals; // how many files have come
	bool requested, busy;
	bool program_pending; // a file of the program's is still to come
	const char *problem;  // why the program's files cannot be fetched, or NULL
};

struct fetch_status fetch_status(void);

// How long a command that is about to end should wait for a lane's files.
double fetch_patience_s(enum fetch_lane lane);
void fetch_wait(double since); // until idle, or out of patience; on clock_now()'s scale
