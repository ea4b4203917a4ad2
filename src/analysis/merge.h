// Makes one snapshot of several, as from the ranks of a job on many hosts.
#pragma once

#include "model/snapshot.h"

struct merger *merger_create(void);
// Takes the only reference to part. Ids that an earlier part has used are changed.
void merger_take(struct merger *merger, struct snapshot *part);
struct snapshot *merger_finish(struct merger *merger); // destroys it
