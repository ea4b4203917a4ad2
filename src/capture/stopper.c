#include "capture/stopper.h"

#include <errno.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/thread.h"
#include "capture/stop_gate.h"
#include "capture/syscall_restart.h"

// We give up on the threads that remain once none has stopped for this long.
static const double PATIENCE_S = 0.25;
// How often a tracer that is blocked in the kernel is woken to check the clock.
static const double NUDGE_S = 0.05;

struct held_thread {
	pid_t tid;
	int signal; // that it was about to receive
};

struct stopper {
	void (*job)(struct stopper *, void *);
	void *context;
	VEC(struct held_thread) held;
	pthread_t tracer;
	sigset_t callers_mask;
	bool lingers; // until may_release is posted
	sem_t job_done, may_release;
};

struct batch {
	struct stopper *stopper;
	struct stop_request *requests;
	size_t count, awaited;
	stop_visitor *visit;
	bool keep;
	bool saw_exit; // of a whole process, which would answer every wait for "any"
};

static _Thread_local sigjmp_buf *volatile leave_seize;

static void on_nudge(int signal)
{
	(void)signal;
	// PTRACE_SEIZE waits for an exec to finish and is restarted after every signal, while that
	// exec waits for us to collect the threads it killed. Jumping out is the only way back.
	if (leave_seize)
		siglongjmp(*leave_seize, 1);
}

static int seize(pid_t tid)
{
	sigjmp_buf here;
	if (sigsetjmp(here, 0)) {
		leave_seize = NULL;
		return EINTR;
	}
	leave_seize = &here;
	long result = ptrace(PTRACE_SEIZE, tid, NULL, NULL);
	leave_seize = NULL;
	return result == 0 ? 0 : errno;
}

static enum stop_result interrupt(const struct stop_request *request)
{
	if (!live_target_has_thread(request->live, request->tid))
		return STOP_GONE;
	if (!request->is_safe(request->owner))
		return STOP_DECLINED;
	int code = seize(request->tid);
	// The id may have passed to a stranger since we asked, but cannot once it is seized. A
	// seize alone stops nobody, and ends with this thread.
	if (code == ESRCH || !live_target_has_thread(request->live, request->tid))
		return STOP_GONE;
	// A nudge can also land just after the seize succeeded, and then the interrupt works.
	if (code && code != EINTR)
		return STOP_REFUSED;
	if (ptrace(PTRACE_INTERRUPT, request->tid, NULL, NULL) != 0)
		return code ? STOP_TIMED_OUT : STOP_GONE;
	return STOP_PENDING;
}

static void release(struct held_thread thread)
{
	// Detaching, unlike PTRACE_CONT, leaves a job-stopped thread stopped.
	ptrace(PTRACE_DETACH, thread.tid, NULL, (void *)(long)thread.signal);
}

static void handle_stop(struct batch *batch, struct stop_request *request, const siginfo_t *info)
{
	// The stop that arrives may be a signal's rather than ours; it goes back with the thread.
	bool is_event = info->si_status >> 8 == PTRACE_EVENT_STOP;
	int signal = info->si_status & 0x7f;
	struct held_thread thread = {info->si_pid, is_event ? 0 : signal};

	struct live_target *live = (request ?: batch->requests)->live;
	struct stopped_state state;
	bool readable = live->target.arch->read_stopped(thread.tid, &state);
	state.stop_signal = is_event && signal != SIGTRAP ? signal : 0;
	if (readable)
		target_settle_stop(&live->target, &state);
	if (readable && (!is_event || signal == SIGTRAP))
		restart_broken_call(live, thread.tid, thread.signal, &state);
	if (request) {
		request->result = readable ? STOP_DONE : STOP_GONE;
		if (readable)
			batch->visit(request, &state);
	}
	if (!batch->keep || !request) {
		release(thread);
		return;
	}
	vec_push(&batch->stopper->held, thread);
}

// Handles the next stop or exit of a tracee. False if there is none, or a nudge came first.
static bool collect(struct batch *batch, idtype_t type, pid_t tid, int flags)
{
	// We only peek. A signal stop that has been reaped loses its signal if we are killed.
	siginfo_t info = {0};
	flags |= WSTOPPED | WEXITED | WNOWAIT | __WALL | __WNOTHREAD;
	if (waitid(type, (id_t)tid, &info, flags) != 0 && errno == ECHILD && type == P_ALL)
		batch->awaited = 0;
	if (!info.si_pid)
		return false;

	struct stop_request *request = NULL;
	for (size_t i = batch->count; i-- > 0 && !request;)
		if (batch->requests[i].tid == info.si_pid &&
		    batch->requests[i].result == STOP_PENDING)
			request = &batch->requests[i];
	if (request && batch->awaited)
		batch->awaited--;
	if (info.si_code == CLD_TRAPPED) {
		handle_stop(batch, request, &info);
		return true;
	}
	if (request)
		request->result = STOP_GONE;
	// The exit of a whole process is its parent's to collect, and we may be that parent.
	if (request && request->tid == request->live->target.pid)
		batch->saw_exit = true;
	else
		waitid(P_PID, (id_t)info.si_pid, &info, WEXITED | WNOHANG | __WALL);
	return true;
}

static void await_any(struct batch *batch)
{
	for (double deadline = clock_now() + PATIENCE_S; batch->awaited && !batch->saw_exit;) {
		if (collect(batch, P_ALL, 0, 0))
			deadline = clock_now() + PATIENCE_S;
		else if (clock_now() > deadline && !collect(batch, P_ALL, 0, WNOHANG))
			break;
	}
}

// Threads that are kept stopped would answer every wait for "any", so ask for each by name.
static void await_each(struct batch *batch)
{
	struct stop_request *all = batch->requests;
	double deadline = clock_now() + PATIENCE_S;
	for (struct stop_request *request = all; request < all + batch->count; request++) {
		struct batch one = {batch->stopper, request,	 1,    1,
				    batch->visit,   batch->keep, false};
		while (request->result == STOP_PENDING) {
			bool late = clock_now() > deadline;
			if (!collect(&one, P_PID, request->tid, late ? WNOHANG : 0) &&
			    (late || errno == ECHILD))
				break;
		}
	}
}

static void await_all(struct batch *batch)
{
	if (!batch->keep)
		await_any(batch);
	// Threads of the other processes may still need their calls restarted.
	if (batch->keep || batch->saw_exit)
		await_each(batch);
	for (size_t i = 0; i < batch->count; i++)
		if (batch->requests[i].result == STOP_PENDING)
			batch->requests[i].result = STOP_TIMED_OUT;
}

void stopper_stop(struct stopper *stopper, struct stop_request *requests, size_t count,
		  stop_visitor *visit, bool keep)
{
	struct batch batch = {stopper, requests, 0, 0, visit, keep, false};
	while (batch.count < count) {
		struct stop_request *request = &requests[batch.count++];
		request->result = interrupt(request);
		batch.awaited += request->result == STOP_PENDING;
		// Nobody stays stopped while we work down the list.
		while (!keep && batch.awaited && !batch.saw_exit && batch.count < count &&
		       collect(&batch, P_ALL, 0, WNOHANG))
			;
	}
	await_all(&batch);
}

void stopper_stop_together(struct stopper *stopper, struct stop_request *requests, size_t count,
			   stop_visitor *visit, void (*meanwhile)(void *context))
{
	struct batch batch = {stopper, requests, count, 0, visit, false, false};
	for (size_t i = 0; i < count; i++) {
		requests[i].result = interrupt(&requests[i]);
		batch.awaited += requests[i].result == STOP_PENDING;
	}
	meanwhile(stopper->context);
	await_all(&batch);
}

static void *tracer_main(void *argument)
{
	struct stopper *stopper = argument;
	sigset_t nudge;
	sigemptyset(&nudge);
	sigaddset(&nudge, SIGRTMIN);
	pthread_sigmask(SIG_UNBLOCK, &nudge, NULL);
	stopper->job(stopper, stopper->context);
	if (stopper->lingers) {
		sem_post(&stopper->job_done);
		while (sem_wait(&stopper->may_release) != 0)
			; // a late nudge
	}
	vec_each (thread, &stopper->held)
		release(*thread);
	return NULL;
}

static void install_nudge_handler(void)
{
	sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = on_nudge, .sa_flags = SA_NODEFER},
		  NULL);
}

static void finish(struct stopper *stopper)
{
	stop_gate_open();
	pthread_sigmask(SIG_SETMASK, &stopper->callers_mask, NULL);
	vec_free(&stopper->held);
	free(stopper);
}

static struct error *start(struct stopper plan, struct stopper **ret)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, install_nudge_handler);
	struct stopper *stopper = allocate(1, sizeof(*stopper));
	*stopper = plan;
	sem_init(&stopper->job_done, 0, 0);
	sem_init(&stopper->may_release, 0, 0);

	// Suspended in the middle of a stop, we would leave the thread frozen.
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &stopper->callers_mask);
	stop_gate_close();
	struct error *error = thread_start(tracer_main, stopper, &stopper->tracer);
	if (error)
		finish(stopper);
	*ret = error ? NULL : stopper;
	return error;
}

void stopper_release(struct stopper *stopper)
{
	if (!stopper)
		return;
	sem_post(&stopper->may_release);
	while (!thread_join_within(stopper->tracer, NUDGE_S))
		pthread_kill(stopper->tracer, SIGRTMIN);
	finish(stopper);
}

struct error *stopper_run(void (*job)(struct stopper *stopper, void *context), void *context)
{
	struct stopper *stopper;
	struct error *error = start((struct stopper){.job = job, .context = context}, &stopper);
	stopper_release(stopper);
	return error;
}

struct error *stopper_hold(void (*job)(struct stopper *stopper, void *context), void *context,
			   struct stopper **ret)
{
	struct error *error =
		start((struct stopper){.job = job, .context = context, .lingers = true}, ret);
	while (!error) {
		struct timespec deadline = clock_timespec(clock_now() + NUDGE_S);
		if (sem_clockwait(&(*ret)->job_done, CLOCK_MONOTONIC, &deadline) == 0)
			break;
		pthread_kill((*ret)->tracer, SIGRTMIN);
	}
	return error;
}
