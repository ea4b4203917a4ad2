// A profile in the formats of other viewers. The caller checks the stream for write errors.
#pragma once

#include <stdio.h>

#include "profile/tracks.h"
#include "report/profile_report.h"

// pprof's profile.proto, in gzip. Each metric is a sample type, and it opens on view->sort.
void report_pprof(FILE *out, const struct profile_view *view);
// The Trace Event format, as JSON.
void report_trace(FILE *out, const struct profile *profile, const struct tracks *tracks);
