// The locks that are in the snapshot because the user asked: --lock and --all-locks.
#pragma once

#include "resolve/builder.h"

void add_requested_locks(struct builder *builder);   // unread
void requested_destroy(struct requested *requested); // accepts NULL

// Fails if one of options.locks is in none of the processes.
struct error *requested_check(struct resolver *resolver);
// Why no pass so far has found options.locks[lock]; NULL if one has, or there has been none.
const char *requested_why_never_found(const struct resolver *resolver, size_t lock);
