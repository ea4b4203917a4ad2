// Where the waits of the named processes lead, and so which others belong in a snapshot.
#pragma once

#include "resolve/context.h"

void chains_ask_for_holders(struct resolver *resolver, const struct snapshot *snapshot);
// The processes without which the snapshot would explain less. There may be repeats.
pid_list chains_explaining(const struct resolver *resolver, const struct snapshot *snapshot);
// Whether only a search of the host stands between a cycle and its proof.
bool chains_need_sweep(const struct resolver *resolver, struct snapshot *snapshot);
