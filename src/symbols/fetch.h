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
unsigned fetch_arrivals(void);		      // how many files have
bool fetch_was_requested(void);
bool fetch_is_busy(void);
const char *fetch_problem(void); // why the program's files cannot be fetched, or NULL

// How long a command that is about to end should wait for the program's files.
double fetch_patience_s(void);
void fetch_wait(double since); // until idle, or out of patience; on clock_now()'s scale
bool fetch_is_overdue(void);   // after that: whether a file of the program's is still to come
