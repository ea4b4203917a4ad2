// A snapshot for people to read. The caller checks the stream for write errors.
#pragma once

#include <stdio.h>

#include "model/snapshot.h"

struct text_style {
	bool colour;
	bool full; // list every thread, lock and frame instead of folding alike ones
};

// The verdict, locks, stacks and warnings.
void report_text(FILE *out, const struct snapshot *snapshot, struct text_style style);

// The wait graph, for Graphviz.
void report_dot(FILE *out, const struct snapshot *snapshot);
