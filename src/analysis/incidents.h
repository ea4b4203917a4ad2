// Tells, from one snapshot to the next, a new hang or stuck lock from one that goes on.
#pragma once

#include "model/snapshot.h"

struct incidents {
	double stuck_s; // a stall is an incident once it has lasted this long
	double noted_s; // when the latest snapshot was noted
	struct incident_mark *marks;
};

// The worst finding that is an incident and continues none noted so far, or NULL.
const struct finding *incidents_find_new(const struct incidents *incidents,
					 const struct snapshot *snapshot);
// Notes every incident in the snapshot as known.
void incidents_note(struct incidents *incidents, const struct snapshot *snapshot);
// Says that the target may have been stopped, as by gcore. That restarts every wait, which is no
// progress. A stop that a snapshot shows needs no telling.
void incidents_excuse(struct incidents *incidents);
void incidents_deinit(struct incidents *incidents);
