// Saved files that someone has compressed, to send or to keep.
#pragma once

#include <stddef.h>

// For a file that starts so, a sentence such as "is compressed with xz: ..."; otherwise NULL.
const char *packing_advice(const char *start, size_t size);
