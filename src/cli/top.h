// What top's two halves share: top.c watches a process, and replay.c shows a file.
#pragma once

#include "cli/options.h"

struct error *top_open_screen(const struct options *options);
struct error *top_print(const struct options *options, const struct snapshot *snapshot);
int top_replay(const struct options *options); // returns the exit status
