// A pipe that hands out tokens, as make's jobserver does: every process that shares it has both
// ends.
#pragma once

#include "locks/kernel/kernel_wait.h"

// Whether it is such a pipe, and nobody is at work who could give a token back.
bool pipe_is_out_of_tokens(const struct wait *wait, const struct reading *reading,
			   const opening_list *openings);
