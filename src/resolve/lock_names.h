// Names for locks outside static storage: by type and member, or else by the place that waits.
#pragma once

#include "resolve/builder.h"

void name_locks(struct builder *builder); // once their holders are known
void lock_names_forget(struct resolver *resolver);
