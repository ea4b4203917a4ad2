#include "capture/perf.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "capture/procfs.h"
#include "capture/stop_safety.h"

enum { MAX_RINGS = 1024 }; // 68 MiB of locked memory, where no limit comes first
static const double FIRST_CHECK_S = 0.0002;

bool perf_is_available(struct live_process *process)
{
	return process->wants_perf && !process->perf_refusal &&
	       perf_access_probe(&process->capture->perf);
}

static bool is_ending(const struct live_thread *thread)
{
	struct proc_stat stat;
	return !proc_read_stat(thread->process->live->task_fd, thread->tid, &stat) || stat.exiting;
}

static bool open_ring(struct live_thread *thread)
{
	struct live_process *process = thread->process;
	struct capture *capture = process->capture;
	errno = EMFILE;
	if (capture->rings < MAX_RINGS && capture->descriptors_left + SPARE_FOR_RINGS > 0)
		thread->ring =
			perf_ring_open(&capture->perf, process->live->target.arch, thread->tid);
	if (!thread->ring) {
		// What the kernel says of a thread that ends varies, and is no refusal.
		int code = errno;
		errno = is_ending(thread) ? ESRCH : code;
		return false;
	}
	capture->rings++;
	capture->descriptors_left -= PERF_RING_DESCRIPTORS;
	if (live_target_has_thread(process->live, thread->tid))
		return true;
	thread_close_ring(thread); // the id has passed to a stranger
	errno = ESRCH;
	return false;
}

static bool is_shortage(int code)
{
	return code == ENOMEM || code == EMFILE || code == ENFILE;
}

static bool provide_ring(struct live_thread *thread)
{
	struct live_process *process = thread->process;
	if (thread->ring || open_ring(thread))
		return true;
	if (is_shortage(errno) && process->rings_reclaimed_at < process->capture->now) {
		process->rings_reclaimed_at = process->capture->now;
		vec_each (other, &process->threads)
			if ((*other)->ring && !perf_ring_is_armed((*other)->ring))
				thread_close_ring(*other);
		if (open_ring(thread))
			return true;
	} else if (!is_shortage(errno) && errno != ESRCH) {
		process->perf_refusal = errno;
	}
	process->short_of_rings |= is_shortage(errno);
	return false;
}

static bool is_asleep(struct live_thread *thread)
{
	struct syscall_state call;
	struct registers registers;
	return !perf_ring_has_fired(thread->ring) && thread_read_call(thread, &call, &registers) &&
	       !perf_ring_has_fired(thread->ring);
}

// The kernel leaves it out. It is still good if the thread has not left the frame above it.
static void add_red_zone(struct stack_copy *copy, struct target *target)
{
	enum { COMPARED = 32, LARGEST = 128 };
	uint8_t now[LARGEST + COMPARED];
	size_t size = target->arch->red_zone;
	if (!size || size > LARGEST || copy->size < COMPARED ||
	    !target_read(target, copy->start - size, now, size + COMPARED) ||
	    memcmp(now + size, copy->bytes, COMPARED) != 0)
		return;
	copy->bytes = reallocate(copy->bytes, copy->size + size, 1);
	memmove(copy->bytes + size, copy->bytes, copy->size);
	memcpy(copy->bytes, now, size);
	copy->start -= size;
	copy->size += size;
}

// The kernel's copy ends at a page that is not mapped in, as in a large buffer that was never
// touched. What lies beyond has changed since. Reading it maps it in for the next sample.
static bool take_fired(struct live_thread *thread, struct sample *sample)
{
	if (!perf_ring_has_fired(thread->ring) || !perf_ring_take(thread->ring, sample))
		return false;
	struct target *target = &thread->process->live->target;
	struct stack_copy *copy = &sample->copy;
	const struct mapping *stack = target_mapping(target, copy->start);
	if (stack && copy->size < PERF_STACK_BYTES && copy->stack_end < stack->end) {
		struct stack_copy whole = {0};
		stack_copy_take(&whole, target, copy->start, PERF_STACK_BYTES);
		stack_copy_deinit(&whole);
	}
	copy->stack_end = stack ? stack->end : UINT64_MAX;
	add_red_zone(copy, target);
	return true;
}

bool perf_request(perf_requests *requests, struct live_thread *thread, struct sample *sample)
{
	if (!perf_is_available(thread->process) || !provide_ring(thread))
		return false;
	// What an earlier pass gave up on will serve if the thread is late again.
	sample->armed_at = thread->armed_at;
	sample->earlier = take_fired(thread, sample);
	if (!perf_ring_is_armed(thread->ring))
		thread->armed_at = sample->time;
	if (!perf_ring_arm(thread->ring, thread->process->wake_sites)) {
		thread_close_ring(thread);
		stack_copy_deinit(&sample->copy);
		sample->earlier = false;
		return false;
	}
	lock_copies_read(&sample->locks, &thread->process->live->target);
	vec_push(requests, (struct perf_request){thread, *sample, is_asleep(thread)});
	return true;
}

static bool is_pending(const struct perf_request *request)
{
	return !request->fell_asleep && !perf_ring_has_fired(request->thread->ring);
}

void perf_await(perf_requests *requests, double patience_s)
{
	if (!requests->count)
		return;
	const struct capture *capture = requests->at->thread->process->capture;
	AUTO_FREE struct pollfd *fds = allocate(requests->count, sizeof(*fds));
	double begun = clock_now(), end = begun + patience_s;
	// Only an event that may not sample the kernel can miss its thread's going to sleep.
	double check_at = capture->perf.in_kernel ? INFINITY : begun + FIRST_CHECK_S;
	for (double now; (now = clock_now()) < end;) {
		nfds_t count = 0;
		for (size_t i = 0; i < requests->count; i++) {
			struct perf_request *request = &requests->at[i];
			if (now >= check_at && is_pending(request)) {
				perf_ring_slow_down(request->thread->ring);
				request->fell_asleep = is_asleep(request->thread);
			}
			bool exited = fds[i].revents & POLLHUP;
			request->fell_asleep |= exited && is_pending(request);
			fds[i] = (struct pollfd){
				is_pending(request) ? perf_ring_fd(request->thread->ring) : -1,
				POLLIN, 0};
			count += fds[i].fd >= 0;
		}
		if (!count)
			break;
		if (now >= check_at)
			check_at = now + 4 * (now - begun);
		struct timespec timeout = clock_timespec(fmin(end, check_at) - now);
		ppoll(fds, requests->count, &timeout, NULL);
	}
}

// The kernel gives no call, and x86 has lost its number. The resolver finds that in the code.
static struct syscall_state call_at(struct code *code, const struct registers *registers)
{
	const struct arch *arch = code->arch;
	bool keeps_number = arch->syscall_number != arch->return_value;
	if (code_decode(code, registers->pc - (keeps_number ? 4 : 2)).op != INSN_SYSCALL)
		return (struct syscall_state){.number = -1};
	struct syscall_state call = {.id = CALL_RESTART, .narrow_time = arch->pointer_size == 4};
	for (int i = 0; i < MAX_ARGUMENTS; i++)
		call.args[i] = registers->value[arch->syscall_arguments[i]];
	if (keeps_number)
		call = arch_call(arch, (long)registers->value[arch->syscall_number], registers);
	// Its result may have replaced the first argument.
	if (call.id == CALL_FUTEX && !target_mapping(code->target, call.args[0]))
		call.id = CALL_OTHER;
	return call;
}

static void deliver(struct perf_request *request)
{
	struct live_thread *thread = request->thread;
	struct sample *sample = &request->sample;
	const struct sample *last = thread->last;
	if (request->fell_asleep) {
		perf_ring_take(thread->ring, sample);
		sample_deinit(sample);
		thread->woke_at = sample->at_instant ? sample->time : thread->woke_at;
		procfs_sample(thread, false, thread->process->running);
		return;
	}
	if (sample->at_instant)
		procfs_describe_running(thread, sample);
	bool fresh = take_fired(thread, sample);
	sample->by_event = true;
	sample->earlier &= !fresh;
	if (!fresh)
		vec_free(&sample->locks);
	if (fresh || sample->earlier) {
		sample->call = call_at(thread->process->code, &sample->registers);
	} else if (last->by_event && !last->missing) {
		sample->earlier = sample->continues = true;
		sample->registers = last->registers;
		sample->call = last->call;
		sample->armed_at = last->earlier ? last->armed_at : last->time;
	} else {
		sample->missing = MISSING_NO_TURN;
	}
	thread_deliver(thread, sample);
}

void perf_deliver(perf_requests *requests)
{
	vec_each (request, requests)
		deliver(request);
	vec_free(requests);
}
