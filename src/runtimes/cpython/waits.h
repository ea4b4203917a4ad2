// What a thread that sleeps inside CPython waits for. These are as in struct runtime.
#pragma once

#include "runtimes/cpython/python.h"

// A wait's layout. Its address is that of the Python object, if there is one.
enum python_wait {
	WAIT_UNKNOWN,
	WAIT_EVENT,
	WAIT_SEMAPHORE,
	WAIT_JOIN,	  // partner is the thread's ident
	WAIT_MODULE_LOCK, // of one module that is being imported
	WAIT_IMPORT_LOCK, // the global one
	WAIT_RLOCK,
	WAIT_FILE,   // partner is where the buffered file keeps its owner
	WAIT_LOCK,   // partner is the semaphore behind it, or 0
	WAIT_SIGNAL, // likewise, by a thread that is not seen to release it
};

bool explain_python_wait(struct python *python, const struct site *site, unsigned frame,
			 struct wait *wait);
bool explain_python_nap(struct python *python, const struct site *site, struct wait *ret);
