// Brings each thread's stack and wait up to date, with as few stops as will do.
#pragma once

#include "capture/stopper.h"
#include "sampler/observed.h"

// Reads every blocked thread through /proc, and leaves the others marked as running.
void capture_blocked(struct sampler *sampler, struct observed *process);
void capture_task(struct sampler *sampler, struct task *task); // just one

// instant.c: sleeps until *when, and sets task->instant for the lively threads. capture_blocked()
// and capture_running() then go by what it saw, until that is forgotten.
struct error *capture_instant(struct sampler *sampler, double *when);
// After those two: a thread that had to be read again may be in a wait that began after the
// instant.
void capture_drop_later_waits(struct observed *process);
void capture_forget_instant(struct sampler *sampler);

// Sets task->instant, as fast as can be.
void task_glance(struct sampler *sampler, struct task *task);
// Copies the stack of a thread that was blocked anew, and checks that it has not moved since.
void task_confirm_glance(struct sampler *sampler, struct task *task);

// The locks to read while a running thread is stopped.
struct glimpses {
	struct glimpse at[MAX_GLIMPSES];
	size_t count;
};

void plan_glimpses(const struct observed *process, struct glimpses *ret);
void task_expect_glimpses(struct task *task, const struct glimpses *plan);
struct stop_request task_stop_request(struct task *task);
stop_visitor copy_stopped; // for such a request

// Then stops the running threads, and any blocked one whose stack lacks a register.
struct error *capture_running(struct sampler *sampler, struct observed *process);

// From a stopper's job: stops all that can be stopped harmlessly, and keeps them stopped. Unless
// the policy is STOP_ALL, that is only the threads that the last picture needed for its proofs.
void capture_frozen(struct sampler *sampler, struct stopper *stopper);

// Stops a blocked thread, once in its wait, for the registers that /proc does not give. False if
// that is not allowed or not harmless.
bool capture_registers(struct sampler *sampler, struct task *task);

// The call that a thread is blocked in at this moment. False if it is running.
bool task_peek_call(struct task *task, struct syscall_state *ret);

// Whether a thread that was blocked has stayed so, without running, since its stack was taken.
bool task_has_stayed(struct sampler *sampler, struct task *task);

// For the two capture files: works out the trace, the wait and the words for a new stack copy.
// False when the copy was too short, and the next will be longer.
bool digest(struct sampler *sampler, struct task *task, const struct stack_copy *copy);
void digest_without_stack(struct sampler *sampler, struct task *task, const char *reason);
bool call_was_interrupted(const struct stopped_state *state); // and the kernel would restart it
bool stop_is_harmless(const struct task *task);
// Whether a stop would make the call, which returns to pc, fail beyond mending.
bool stop_breaks_for_good(const struct task *task, const struct syscall_state *call, uint64_t pc);
// If a stop could harm that call, keeps the thread from being stopped for a while.
void task_spare_if_fragile(struct task *task, const struct syscall_state *call, uint64_t pc);
