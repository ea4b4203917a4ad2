// Tells threads that are held up from those that wait for want of work. Both sleep on the same
// condition variables, so it goes by how long their waits last and what else they do.
#pragma once

#include "profile/cells.h"

struct blockages *blockages_find(const struct profile *profile);
void blockages_destroy(struct blockages *blockages); // accepts NULL
enum blockage blockage_of(const struct blockages *blockages, const struct cell *cell);
