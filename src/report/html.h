// A profile as one HTML page that needs no network. docs/profiling.md describes it.
#pragma once

#include <stdio.h>

#include "report/profile_report.h"

// The flame graph and the tables open on view->sort. The timeline needs profile_options.timeline.
// The caller checks the stream for write errors.
void report_html(FILE *out, const struct profile_view *view);
