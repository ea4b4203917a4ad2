#include "resolve/tasks.h"

#include "locks/families.h"
#include "process/stacks.h"
#include "resolve/interrupted.h"
#include "resolve/listening.h"
#include "runtimes/runtimes.h"
#include "unwind/unwind.h"

enum {
	MOST_TORN = 5,	    // a thread that naps for 20 us tears one copy in four
	MOST_STOPS = 3,	    // in a pass: for its stack, and for the lock that it turns out to try
	MOST_REQUESTS = 12, // and the copy grows three times
	MOST_GUESSES = 16,  // passes spent on a provisional wait
};
static const double ASK_AGAIN_S = 1;	  // for a stop that was refused or unsafe
static const double LONGEST_UNSEEN_S = 1; // for which a polling wait outlives samples with no stack

#define WITHOUT_EVENTS ", and perf events are not in use"
static const char *const why_missing[] = {
	[MISSING_UNTIL_STOPPED] = "it is running, and moved on each time that it was read",
	[MISSING_NO_STOPS] = "it is running, and was sampled without stops (as with --stop=none)",
	[MISSING_FOLLOWED] = "it is running, and only processes named with -p are stopped",
	[MISSING_TRACED] = "it is running, and another tracer has it",
	[MISSING_SPARED] = "it is running, in and out of a call that a stop would cut short",
	[MISSING_BULK_DATA] = "it moves bulk data, which a stop would cut short" WITHOUT_EVENTS,
	[MISSING_IN_KERNEL] = "a stop could cut its work in the kernel short" WITHOUT_EVENTS,
	[MISSING_SANITIZED] = "a stop could make its sanitizer fail" WITHOUT_EVENTS,
	[MISSING_SIGNALS] = "a stop could send an ignored signal to another thread" WITHOUT_EVENTS,
	[MISSING_NO_CALL] =
		"the kernel does not show which call it is in, so a stop is not known to be safe",
	[MISSING_KERNEL_WORKER] =
		"it is a worker of the kernel's, as for io_uring, and runs no code of the program",
	[MISSING_NO_EVENT] = "it is running, and no perf event could be opened for it",
	[MISSING_NO_TURN] = "it got no CPU while we waited, or stayed in the kernel",
	[MISSING_REFUSED] = "it is running, and could not be stopped",
	[MISSING_LATE] = "it did not stop in time: it got no CPU, or is busy in the kernel",
	[MISSING_EXITED] = "the thread has exited",
	[MISSING_FROM_CORE] = "the core has more frames than it has room for",
};

// Returns whether the trace rests on a search for a register.
static bool unwind_sample(struct process_state *process, struct sample *sample, struct trace *ret)
{
	if (sample->frames) {
		*ret = *sample->frames;
		free(sample->frames);
		sample->frames = NULL;
		return false;
	}
	unwind(process->unwinder, &sample->registers, &sample->copy, false, ret);
	// A library may have been loaded since we read the map.
	if (ret->end == TRACE_DAMAGED && process_remap(process, sample->time))
		unwind(process->unwinder, &sample->registers, &sample->copy, false, ret);
	if (ret->end != TRACE_NEEDS_REGISTER)
		return false;
	unwind(process->unwinder, &sample->registers, &sample->copy, true, ret);
	return !sample->at_instant; // for whose brief wait a stop would come too late
}

static char *describe(const struct task *task)
{
	const struct syscall_state *call = &task->sample.call;
	const struct syscall_traits *traits = syscall_traits(call->id);
	if (!task->sample.blocked)
		return NULL;
	if (task->guest.sleeping)
		return copy_string(syscall_traits(CALL_SLEEP)->doing);
	char file[MAX_OPENED_PATH];
	if (task_opened_path(task, file))
		return format_string("blocked opening %s", file);
	AUTO_FREE char *name =
		call->id == CALL_OTHER
			? syscall_name(task->process->target->arch->elf_machine, call->number)
			: NULL;
	bool names_fd = traits->names_fd || syscall_takes_fd(name);
	AUTO_FREE char *doing =
		name ? format_string("blocked in %s%s", name, names_fd ? " on" : "")
		: call->id == CALL_OTHER ? format_string("blocked in system call %ld", call->number)
		: call->id == CALL_IOCTL
			? format_string("blocked in ioctl %#x on", (unsigned)call->args[1])
			: copy_string(traits->doing);
	if (!names_fd)
		return copy_string(doing);
	int fd = (int)call->args[0];
	const struct host *host = task->process->host;
	if (!host || !host_fd_path(host, task->sample.tid, fd, file, sizeof(file)))
		return format_string("%s fd %d", doing, fd);
	return format_string("%s fd %d (%s)", doing, fd, file);
}

// Then it may have moved on by the time that we read its stack.
static bool may_be_napping(const struct sample *sample)
{
	static const double LONGEST_NAP_S = 0.1;
	return (sample->call.id == CALL_SLEEP || futex_call_of(&sample->call).timed) &&
	       !(sample->time - sample->parked_since > LONGEST_NAP_S);
}

static struct task *derive(struct process_state *process, struct sample *sample)
{
	struct trace trace = {0};
	runtimes_meet_sample(process, sample);
	bool guessed = unwind_sample(process, sample, &trace);
	runtimes_extend_trace(process, sample, &trace);
	vec_trim(&trace.frames);
	if (sample->call.id == CALL_RESTART)
		sample->call.id = restarted_call(&process->code, &trace, sample);
	if (sample->blocked && !sample->stopped && !may_be_napping(sample))
		stack_copy_deinit(&sample->copy); // it is still there, in the target
	struct task *task = process_new_task(process, sample);
	task->trace = trace;
	trace_share_top(&task->trace, &task->sample.registers);
	task->guessed = guessed && !trace.frames.at[0].by_runtime;
	runtimes_read_thread(task);
	task->stack = guest_join(&task->guest, stack_cache_name(process->stacks, &task->trace));
	if (!task->guest.sleeping)
		task->wait = recognise_wait(task);
	if (!sample->blocked)
		find_interrupted_wait(task);
	task->doing = describe(task);
	return task;
}

// For a sample that has the stack of the last.
static struct task *inherit(struct task *last, const struct sample *sample)
{
	struct task *task = process_new_task(last->process, sample);
	task->trace = last->trace;
	trace_share_top(&task->trace, &task->sample.registers);
	task->guest = last->guest;
	task->stack = stack_retain(last->stack);
	task->doing = last->doing;
	task->wait = last->wait;
	task->guessed = last->guessed;
	task->misgiving = last->misgiving;
	task->was_checked = last->was_checked;
	task->holds = last->holds;
	last->trace = (struct trace){0};
	last->guest = (struct guest){0};
	last->holds.at = NULL;
	last->doing = NULL;
	return task;
}

// Whether it has used no more CPU than napping takes, since we last caught it in its polling wait.
static bool has_only_polled(const struct task *last, const struct sample *sample)
{
	static const double SLACK_S = 0.002, NAPPING_SHARE = 0.1;
	double used_s = (double)(sample->counters.run_ns - last->age.seen_run_ns) / 1e9;
	return last->wait.polling &&
	       (last->wait.spinning ||
		used_s < SLACK_S + NAPPING_SHARE * (sample->time - last->age.seen_at));
}

// Whether a thread that shows no polling wait is still in the last one.
static bool is_between_naps(const struct task *last, const struct task *task)
{
	const struct sample *sample = &task->sample;
	if (sample->missing) // the lock will show any progress
		return sample->state == THREAD_RUNNING &&
		       (sample->missing == MISSING_UNTIL_STOPPED ||
			sample->time - last->age.seen_at < LONGEST_UNSEEN_S);
	// An event may lose the red zone, where a leaf keeps the address of the word that it tries.
	if (sample->by_event && task->wait.wants_registers && last->wait.spinning)
		return sample->time - last->age.seen_at < LONGEST_UNSEEN_S;
	// A loop that asks the kernel between naps does so from frames that we cannot foresee.
	if (wait_retries_call(&last->wait) &&
	    (!sample->blocked || sample->state == THREAD_UNINTERRUPTIBLE))
		return sample->time - last->age.seen_at < LONGEST_UNSEEN_S;
	if (last->wait.resumes_in_place || (sample->blocked && sample->call.id != CALL_FUTEX))
		return false;
	// The first frame could be the caller itself, returned from the wait.
	for (size_t i = 1; last->age.caller_pc && i < task->trace.frames.count; i++)
		if (task->trace.frames.at[i].pc == last->age.caller_pc &&
		    task->trace.frames.at[i].sp == last->age.caller_sp)
			return true;
	return false;
}

// Had it got the lock meanwhile, it would have woken more often, since its first naps are short.
static bool has_only_rechecked(const struct task *last, const struct task *task)
{
	static const double LONG_NAP_S = 0.5;
	const struct sample *before = &last->sample, *now = &task->sample;
	return last->wait.family && last->wait.kind->waiter_rechecks &&
	       futex_call_of(&before->call).timed &&
	       now->time - last->age.parked_since > LONG_NAP_S &&
	       (double)(now->counters.slices - before->counters.slices) <=
		       1 + (now->time - before->time) / LONG_NAP_S;
}

static void date_wait(struct task *task, const struct task *last)
{
	const struct sample *sample = &task->sample;
	struct wait *wait = &task->wait;
	struct wait_age *age = &task->age;
	bool sighted = wait->polling, polled_on = last && has_only_polled(last, sample);
	if (polled_on && !sighted && is_between_naps(last, task))
		*wait = last->wait;
	double read_at = fmax(sample->time, sample->read_at);
	double parked_since = sample->blocked ? sample->parked_since
			      : wait->family  ? INFINITY
					      : NAN;
	if (last &&
	    (sample->continues ||
	     ((polled_on || has_only_rechecked(last, task)) && last->wait.family == wait->family &&
	      last->wait.address == wait->address && last->wait.key == wait->key)))
		*age = last->age;
	else
		*age = (struct wait_age){.since = sample->time,
					 .watched_since = read_at,
					 .parked_since =
						 parked_since > read_at ? read_at : parked_since,
					 .first_run_ns = sample->counters.run_ns};
	age->napped |= sample->blocked;
	if (!sighted || (sample->earlier && age->seen_at > 0))
		return;
	age->seen_at = sample->time;
	age->seen_run_ns = sample->counters.run_ns;
	if (wait->inner_frames < task->trace.frames.count) {
		age->caller_pc = task->trace.frames.at[wait->inner_frames].pc;
		age->caller_sp = task->trace.frames.at[wait->inner_frames].sp;
	}
}

static void carry_requests(struct task *task, const struct task *last)
{
	if (last->sample.time == task->sample.time) {
		task->requests.in_pass = last->requests.in_pass;
		task->requests.stops_in_pass = last->requests.stops_in_pass;
	}
	if (last->sample.time == task->sample.time || task->sample.continues)
		task->requests.stop_asked_at = last->requests.stop_asked_at;
	if (task->sample.continues)
		task->requests.guesses = last->requests.guesses;
}

const struct sample *tasks_take_sample(void *context, struct sample *sample)
{
	struct resolver_process *process = context;
	struct process_state *state = &process->state;
	struct task *last = process_task(state, sample->tid), *task;
	process->resolver->has_new_samples = true;
	if (sample->missing == MISSING_EXITED && sample->tid != state->target->pid) {
		if (last)
			process_retire_task(last);
		return NULL;
	}
	if (sample->missing) {
		runtimes_meet_sample(state, sample);
		task = process_new_task(state, sample);
		runtimes_name_thread(task);
		task->stack = stack_create(NULL, 0, why_missing[sample->missing]);
	} else if (last && sample->continues && !sample->copy.bytes && !sample->frames) {
		task = inherit(last, sample);
	} else {
		task = derive(state, sample);
	}
	// To count it would give the thread a second chance to be seen waiting.
	if (sample->too_late && sample->call.id == CALL_FUTEX && task->wait.family &&
	    task->wait.kind->role == ROLE_LOCK && !task->wait.polling)
		task->wait = (struct wait){0};
	date_wait(task, last);
	if (last)
		carry_requests(task, last);
	task_destroy(last);
	return &task->sample;
}

static void ask(struct task *task, enum need_kind kind, const struct wait *lock)
{
	struct resolver_process *process = resolver_process_of(task);
	task->requests.in_pass++;
	task->requests.stops_in_pass += kind == NEED_STOP;
	vec_push(&process->resolver->needs,
		 (struct need){.kind = kind,
			       .process = process,
			       .tid = task->sample.tid,
			       .address = lock ? lock->address : 0,
			       .size = lock ? wait_image_size(lock) : 0});
}

bool task_ask_for_registers(struct task *task)
{
	const struct resolver_process *process = resolver_process_of(task);
	const struct sample *sample = &task->sample;
	double asked_at = task->requests.stop_asked_at;
	if (!process->may_stop || process->resolver->last_round || !sample->blocked ||
	    sample->registers.has_flags ||
	    (asked_at > 0 && process->resolver->now - asked_at < ASK_AGAIN_S) ||
	    (sample->state == THREAD_PARKED && sample->call.id != CALL_READ &&
	     syscall_traits(sample->call.id)->stop != STOP_HARMLESS))
		return false;
	task->requests.stop_asked_at = process->resolver->now;
	ask(task, NEED_STOP, NULL);
	return true;
}

// A thread that is trying a spin lock is waiting only if the lock was held as it was caught.
static bool lacks_its_lock(const struct task *task)
{
	const struct sample *sample = &task->sample;
	bool caught = sample->stopped || (sample->by_event && !sample->earlier);
	return task->wait.resumes_in_place && caught && !sample->blocked &&
	       sample->call.id == CALL_NONE &&
	       !lock_copies_find(&sample->locks, task->wait.address, wait_image_size(&task->wait));
}

static void ask_for_missing(struct task *task)
{
	const struct sample *sample = &task->sample;
	const struct requests *asked = &task->requests;
	bool stopped_in_code = sample->state == THREAD_STOPPED &&
			       (sample->call.id == CALL_NONE || sample->call.id == CALL_YIELD ||
				sample->tid == task->process->target->pid); // for the signal
	if (sample->torn && asked->in_pass < MOST_TORN)
		ask(task, NEED_AGAIN, NULL);
	else if (sample->missing == MISSING_UNTIL_STOPPED && asked->stops_in_pass < MOST_STOPS)
		ask(task, NEED_STOP, NULL);
	else if (task->trace.end == TRACE_BEYOND_COPY && !sample->earlier &&
		 sample->stack_bytes < MAX_STACK_COPY)
		ask(task, NEED_DEEPER, NULL);
	else if (lacks_its_lock(task) && asked->stops_in_pass < MOST_STOPS)
		ask(task, NEED_STOP, &task->wait);
	else if (task->guessed || task->trace.end == TRACE_NEEDS_REGISTER ||
		 task->wait.wants_registers || stopped_in_code)
		task_ask_for_registers(task);
}

void tasks_examine(struct resolver_process *process)
{
	const struct resolver *resolver = process->resolver;
	vec_each (entry, &process->state.tasks) {
		struct task *task = *entry;
		if (task->requests.examined_at == resolver->now)
			continue;
		task->requests.examined_at = resolver->now;
		if (task->sample.time < resolver->now)
			task->requests.in_pass = task->requests.stops_in_pass = 0;
		if (task->wait.provisional && task->age.since < resolver->now &&
		    task->requests.guesses++ < MOST_GUESSES)
			task->wait = recognise_wait(task);
		revisit_wait(task, &task->wait);
		check_seeming_idleness(task);
		if (!resolver->last_round && task->requests.in_pass < MOST_REQUESTS)
			ask_for_missing(task);
	}
}

bool task_has_slept_on(const struct task *task)
{
	static const double LONG_S = 0.1;
	return task->sample.blocked && !task->wait.polling && task->wait.mode == MODE_EXCLUSIVE &&
	       task->wait.kind == &kind_mutex &&
	       resolver_process_of(task)->resolver->now - task->age.since > LONG_S;
}

static void add_lock(lock_copies *locks, const struct wait *wait)
{
	if (wait->family && wait->kind->role == ROLE_LOCK && wait->address &&
	    locks->count < MAX_LOCK_COPIES)
		lock_copies_plan(locks, wait->address, wait_image_size(wait));
}

// A lock that changes hands quickly must be read while its holder is stopped, or the stack would
// show what that thread did after letting go.
lock_copies tasks_locks_to_copy(const struct resolver_process *process)
{
	lock_copies locks = {0};
	vec_each (task, &process->state.tasks)
		if (!task_has_slept_on(*task))
			add_lock(&locks, &(*task)->wait);
	vec_each (recent, &process->recent)
		add_lock(&locks, &recent->wait);
	return locks;
}
