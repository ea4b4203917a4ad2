#include "capture/threads.h"

#include <string.h>

#include "base/clock.h"

static char *read_status(const struct live_thread *thread)
{
	return proc_read_all(thread->process->live->task_fd, MAX_PROC_TEXT, "%d/status",
			     thread->tid);
}

static struct live_thread *create_thread(struct live_process *process, pid_t tid)
{
	struct live_thread *thread = allocate(1, sizeof(*thread));
	*thread = (struct live_thread){.process = process,
				       .tid = tid,
				       .inner_tid = tid,
				       .stack_bytes = FIRST_STACK_COPY,
				       .counters_fd = -1,
				       .call_fd = -1};
	if (process->live->target.foreign_ids) {
		AUTO_FREE char *status = read_status(thread);
		thread->inner_tid = status ? proc_inner_id(status) : 0;
	}
	return thread;
}

void thread_close_ring(struct live_thread *thread)
{
	if (!thread->ring)
		return;
	perf_ring_close(thread->ring);
	thread->ring = NULL;
	thread->process->capture->rings--;
	thread->process->capture->descriptors_left += PERF_RING_DESCRIPTORS;
}

void thread_spare(struct live_thread *thread, enum missing_stack why, double seconds)
{
	thread->spared_until = clock_now() + seconds;
	thread->sensitive |= why != MISSING_IN_KERNEL;
	thread->spared_for = why;
}

static void destroy_thread(struct live_thread *thread)
{
	thread_close_ring(thread);
	thread->process->capture->descriptors_left +=
		(thread->counters_fd >= 0) + (thread->call_fd >= 0);
	close_descriptor(&thread->counters_fd);
	close_descriptor(&thread->call_fd);
	free(thread);
}

static int locate_thread(const void *tid, const void *thread)
{
	return COMPARE(*(const pid_t *)tid, (*(struct live_thread *const *)thread)->tid);
}

static int compare_threads(const void *a, const void *b)
{
	return locate_thread(&(*(struct live_thread *const *)a)->tid, b);
}

struct live_thread *threads_find(const struct live_process *process, pid_t tid)
{
	const thread_list *all = &process->threads;
	struct live_thread **found =
		all->count ? bsearch(&tid, all->at, all->count, sizeof(*all->at), locate_thread)
			   : NULL;
	return found ? *found : NULL;
}

size_t threads_add_new(struct live_process *process)
{
	thread_list *threads = &process->threads;
	size_t known = threads->count, next = 0;
	proc_list(process->live->task_fd, &process->tids);
	vec_each (tid, &process->tids) {
		while (next < known && threads->at[next]->tid < *tid)
			next++;
		if (next == known || threads->at[next]->tid != *tid)
			vec_push(threads, create_thread(process, *tid));
	}
	if (known && threads->count > known)
		vec_sort(threads, compare_threads);
	return threads->count - known;
}

void threads_list(struct live_process *process)
{
	threads_add_new(process);
	const pid_list *tids = &process->tids;
	size_t kept = 0, next = 0;
	vec_each (thread, &process->threads) {
		while (next < tids->count && tids->at[next] < (*thread)->tid)
			next++;
		if (next < tids->count && tids->at[next] == (*thread)->tid) {
			process->threads.at[kept++] = *thread;
			continue;
		}
		struct sample exit = thread_begin_sample(*thread);
		exit.state = THREAD_EXITED;
		exit.missing = MISSING_EXITED;
		thread_deliver(*thread, &exit);
		destroy_thread(*thread);
	}
	process->threads.count = kept;
}

void threads_deinit(struct live_process *process)
{
	vec_each (thread, &process->threads)
		destroy_thread(*thread);
	vec_free(&process->threads);
	vec_free(&process->tids);
	free(process->stop_warning);
}

struct sample thread_begin_sample(const struct live_thread *thread)
{
	struct sample sample = {.moment = moment_next(),
				.time = thread->process->capture->now,
				.tid = thread->tid,
				.inner_tid = thread->inner_tid,
				.parked_since = NAN,
				.call.number = -1};
	if (thread->last) {
		memcpy(sample.name, thread->last->name, sizeof(sample.name));
		sample.rt_priority = thread->last->rt_priority;
	}
	return sample;
}

void thread_deliver(struct live_thread *thread, struct sample *sample)
{
	const struct sample_sink *sink = &thread->process->sink;
	// It has the registers of the thread that started it, for life.
	if (thread->kernel_worker && sample->state != THREAD_EXITED) {
		sample_deinit(sample);
		sample->call = (struct syscall_state){.number = -1};
		sample->missing = MISSING_KERNEL_WORKER;
		sample->torn = false;
	}
	sample->read_at = clock_now();
	sample->thread_count = thread->process->tids.count;
	sample->too_late |= thread->woke_at == sample->time && sample->call.id == CALL_FUTEX;
	thread->last = sink->take(sink->context, sample);
}

void thread_note_movement(struct live_thread *thread)
{
	struct capture *capture = thread->process->capture;
	thread->moved_at = capture->now;
	if (thread->call_fd >= 0 || thread->seen_at == 0 || capture->descriptors_left <= 0)
		return;
	thread->call_fd = proc_open_of(thread->process->live->task_fd, thread->tid, "syscall");
	capture->descriptors_left -= thread->call_fd >= 0;
}

bool call_read(struct live_target *live, int fd, pid_t tid, struct syscall_state *call,
	       struct registers *registers)
{
	char text[256];
	ssize_t length = fd >= 0 ? pread(fd, text, sizeof(text) - 1, 0) : -1;
	if (length > 0)
		text[length] = '\0';
	else
		length = proc_read_of(live->task_fd, tid, "syscall", text, sizeof(text));
	if (length <= 0 || !proc_parse_syscall(text, live->target.arch, call, registers))
		return false;
	target_settle_call(&live->target, call);
	return true;
}

int counters_open(const struct live_target *live, pid_t tid)
{
	return proc_open_of(live->task_fd, tid, "schedstat");
}

bool counters_read(int fd, struct counters *ret)
{
	char text[96], *at = text;
	ssize_t length = fd >= 0 ? pread(fd, text, sizeof(text) - 1, 0) : -1;
	if (length <= 0)
		return false;
	text[length] = '\0';
	ret->run_ns = strtoull(at, &at, 10);
	ret->queued_ns = strtoull(at, &at, 10);
	ret->slices = strtoull(at, &at, 10);
	ret->lacks_times = false;
	return ret->slices != 0;
}

// For kernels that keep no schedstat. These counts move only as a thread leaves the CPU.
static bool read_switches(const struct live_thread *thread, struct counters *ret)
{
	AUTO_FREE char *status = read_status(thread);
	const char *state = status ? proc_field(status, "State") : NULL;
	if (!state)
		return false;
	*ret = (struct counters){
		.run_ns = *state == 'R' ? moment_next() : 0,
		.slices = (uint64_t)(proc_number(status, "voluntary_ctxt_switches", 0) +
				     proc_number(status, "nonvoluntary_ctxt_switches", 0)),
		.lacks_times = true};
	return true;
}

bool thread_read_counters(struct live_thread *thread, struct counters *ret)
{
	struct capture *capture = thread->process->capture;
	if (thread->counters_fd < 0) {
		thread->counters_fd = counters_open(thread->process->live, thread->tid);
		capture->descriptors_left -= thread->counters_fd >= 0;
	}
	bool counted = counters_read(thread->counters_fd, ret);
	// A file that fails is opened afresh: in an exec, another thread takes the main one's id.
	if (thread->counters_fd >= 0 && (!counted || capture->descriptors_left < 0)) {
		close(thread->counters_fd);
		thread->counters_fd = -1;
		capture->descriptors_left++;
	}
	return counted || read_switches(thread, ret);
}

uint64_t thread_count_sleeps(const struct live_thread *thread)
{
	AUTO_FREE char *status = read_status(thread);
	return status ? (uint64_t)proc_number(status, "voluntary_ctxt_switches", 0) : 0;
}
