// The source that never stops a thread. A running one gets a sample with no stack.
#pragma once

#include "capture/threads.h"

// Every thread that this pass has not sampled yet. One that has not run keeps its last sample.
void procfs_sample_all(struct live_process *process);
// One thread. With afresh, its stack is copied even if it has not run. why explains a missing one.
void procfs_sample(struct live_thread *thread, bool afresh, enum missing_stack why);

// Its call and counters alone, for a proof. Not delivered.
struct sample procfs_peek(struct live_thread *thread);

enum stop_return { RETURN_DELIVERED, RETURN_PENDING, RETURN_ELSEWHERE };

// For a sleeper that we stopped: whether it is back in the same call, and if so delivers that.
enum stop_return procfs_sample_returned(struct live_thread *thread);

// These finish and deliver a sample whose counters, and for a sleeper call and stack, are read.
void procfs_deliver_blocked(struct live_thread *thread, struct sample *sample);
void procfs_describe_running(struct live_thread *thread, struct sample *sample);
