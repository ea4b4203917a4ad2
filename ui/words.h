// Short descriptions that several parts of the screen share.
#pragma once

#include "model/snapshot.h"

const char *thread_doing(const struct thread *thread); // follows "is"; never NULL

// frame_name() without template arguments or parameters: "Cache<>::put".
struct frame_text frame_short_name(const struct frame *frame);
