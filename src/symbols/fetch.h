// Debug files from the debuginfod servers in DEBUGINFOD_URLS. One background thread fetches them
// for the whole program, so nothing here but fetch_wait() blocks. Build-ids are interned hex.
#pragma once

#include <stdbool.h>

bool fetch_is_enabled(void);
void fetch_request(const char *build_id); // accepts NULL and repeats; does nothing unless enabled
const char *fetch_path(const char *build_id); // NULL until the file has arrived
unsigned fetch_arrivals(void);		      // how many files have
bool fetch_was_requested(void);
bool fetch_is_busy(void);
const char *fetch_problem(void); // why nothing can be fetched, or NULL

// How long a command that is about to end should wait.
double fetch_patience_s(void);
void fetch_wait(double deadline); // until no longer busy; on clock_now()'s scale
