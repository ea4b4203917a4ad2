// Everything that bounds the sampler's loop.
#pragma once

enum {
	// Of needs in one pass. Each thread asks for little, so only a long chain of processes
	// comes near it.
	MAX_ROUNDS = 256,
	MAX_FOLLOWED = 32, // processes that waits lead into: a pipeline, and not the whole host
	MAX_PROBES = 64,   // holders of one pipe that are worth checking for a cycle
	MAX_TREE = 512,	   // processes under --children, each with its descriptors open
	STACK_GROWTH = 8,  // reaches the largest copy in three steps

	FIRST_LOOKS = 2,	   // a wait that one of these shows is watched for the settle time
	PASSES_WHILE_SETTLING = 8, // enough to see a busy lock move, and few enough to go unnoticed
	PASSES_FOR_PROOF = 6, // a signal that wakes one member spoils the proof of a real cycle
	PASSES_BEFORE_HOLDING = 3, // of those; then only stopping the members together will do
	WATCHES_FOR_PROOF = 3,	  // more settle times, for a cycle of pollers that was seen in part
	PASSES_ACROSS_EXEC = 4,	  // a program may exec in a loop
	PASSES_AFTER_POLLING = 2, // the second is for a holder that the first newly inferred
	OPENS_DURING_EXEC = 200,  // with EXEC_PAUSE_S, a second: a large process is slow to go
};

static const double EXEC_PAUSE_S = 0.005;
static const double LONGEST_PAUSE_S = 0.25; // between passes, however long the settle time
static const double POLL_S = 0.25;	// for all locks together: five hand-overs at 20 a second
static const double LONGEST_POLL_S = 1; // half of a long settle time, as one poll may decide a kill
static const double SHORTEST_POLL_S = 0.002; // for each, so that thousands take seconds
static const double TURN_ON_CPU_S = 0.02;    // between two passes, to see who gets no CPU
static const double PATIENCE_S = 0.25;	     // for a running thread to get a CPU
static const double RT_PATIENCE_S = 0.02;    // beside a real-time one, which may never give way
static const double PATIENCE_SHARE =
	0.3;				 // of the time between passes, which keeps a profile's rate
static const double YOUNG_S = 1;	 // for which a process may still be loading its libraries
static const double RECHECK_S = 1;	 // of mappings, and for another tracer
static const double REMAP_REST = 200;	 // times its cost, as the target cannot mmap meanwhile
static const double PROBE_AGAIN_S = 0.1; // a process that was not stuck
static const double OPEN_AGAIN_S = 1;	 // one that explained nothing, or could not be opened
static const double LINGER_S = 2; // a followed process stays, so that the view does not flicker
