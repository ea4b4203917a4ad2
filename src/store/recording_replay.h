// Keeps a snapshot in step with a recording's tables. Whatever it returns is safe to render: every
// reference and index is checked, and both ends of each edge agree.
#pragma once

#include "store/recording_decode.h"

struct replay *replay_create(void);
void replay_destroy(struct replay *replay);
void replay_reset(struct replay *replay); // whenever the decoder is reset

// The snapshot stays ours, and the next call changes it unless someone has retained it. Returns
// NULL and sets *fault if the tables make no sense.
struct snapshot *replay_update(struct replay *replay, struct decoder *decoder, uint64_t at_us,
			       const char **fault);
