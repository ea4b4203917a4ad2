#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/error.h"

// Starts a thread with every signal blocked, so that only the main thread can be suspended or
// ended by one, at a moment of its choosing.
struct error *thread_start(void *(*run)(void *), void *argument, pthread_t *ret);

// False if the thread is still running after that many seconds.
bool thread_join_within(pthread_t thread, double seconds);
