// Which running threads a stop would disturb, judged by what they have done so far. /proc does not
// say which call a running thread is in.
#pragma once

#include "capture/threads.h"

void spare_for_workload(struct live_thread *thread);
// Why a thread in any state must not be stopped just now, or STACK_NOT_MISSING.
enum missing_stack process_forbids_stop(struct live_thread *thread);
