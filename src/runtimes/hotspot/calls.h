// What a thread's Java frames say that it is doing.
#pragma once

#include "runtimes/hotspot/threads.h"

// Patterns are as name_matches takes them.
bool thread_is_in(const struct java_thread *thread, const char *patterns); // its innermost method
// One of the JDK's methods that the program's innermost frame has called.
bool thread_has_called(const struct java_thread *thread, const char *patterns);
bool thread_is_under(const struct java_thread *thread, const char *patterns); // any frame

// The kind of a wait for a result that those methods make, or else the one given.
const struct lock_kind *thread_awaited_kind(const struct java_thread *thread,
					    const struct lock_kind *otherwise);
