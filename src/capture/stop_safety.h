// Which threads a ptrace stop would harm.
#pragma once

#include "capture/threads.h"

// If a stop could harm that call, which returns to pc, keeps the thread from stops for a while.
void thread_spare_if_fragile(struct live_thread *thread, const struct syscall_state *call,
			     uint64_t pc);
// The call that the thread is blocked in now, noted as above. False if it is running.
bool thread_read_call(struct live_thread *thread, struct syscall_state *call,
		      struct registers *registers);

bool stop_is_harmless(const struct live_thread *thread); // as of its last sample
bool stop_is_still_harmless(struct live_thread *thread); // for the last moment before the stop

// Before the first stop, gives the running threads time to show that they are in a transfer.
void scout_running_threads(struct live_process *process);

// Finds out whether another tracer has tid. With refused, a stop has just failed.
void check_for_tracer(struct live_process *process, pid_t tid, bool refused);
