// Gathers locks into classes: those of one array, one member of a struct, or one taking site.
#pragma once

#include "profile/cells.h"

struct lock_classes *lock_classes_find(const struct profile *profile);
void lock_classes_destroy(struct lock_classes *classes); // accepts NULL
// NULL for a cell without a lock.
const char *lock_class_name(struct lock_classes *classes, const struct cell *cell);
