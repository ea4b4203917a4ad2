#pragma once

// The one lasting copy of text, so that equal names compare equal as pointers. NULL stays NULL.
// Copies are never freed: intern names of code and data, not text that changes with time.
// Thread-safe.
const char *intern(const char *text);
