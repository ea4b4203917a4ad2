// Runs the code ahead of a goroutine, on every path, to see which locks it takes and releases.
//
// Go code keeps nothing in registers across a call, so the stack has all that a frame knows. The
// methods of package sync are known by name even where they are inlined, and are not entered.
#pragma once

#include "infer/machine.h"
#include "runtimes/go/ledger.h"
#include "runtimes/go/state.h"

typedef VEC(struct ledger) ledger_list;

struct lookahead {
	struct go *go;
	struct world world;
	long steps_left;
	struct refuted refuted;
	bool on_channels; // in place of locks: to send is to take, and to receive is to release
};

// How the paths through one frame end.
struct endings {
	ledger_list returned, lost;
	ledger_list passed; // on the way
};

void endings_deinit(struct endings *endings);

enum { MENTIONS_LOCKS = 1, MENTIONS_POINTERS = 2 }; // the second is for calls through one
unsigned function_mentions(struct go *go, const struct go_site *site);

void run_frame(struct lookahead *ahead, size_t frame, const struct ledger *ledger,
	       struct endings *ret);
// Only the calls that the ledger has as deferred, as if that frame returned now.
void run_deferred(struct lookahead *ahead, size_t frame, const struct ledger *ledger,
		  struct endings *ret);
