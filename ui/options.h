// What the command line tells the view.
#pragma once

#include <stdbool.h>

enum ui_source { SOURCE_PROCESS, SOURCE_SNAPSHOT, SOURCE_RECORDING };

struct ui_options {
	enum ui_source source;
	const char *file;    // its name, unless it is a process
	double interval_s;   // between snapshots
	bool full;	     // show an interpreter's own frames too
	bool quit_with_feed; // rather than keep the last snapshot until the user quits
};
