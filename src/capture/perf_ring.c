#include "capture/perf_ring.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

enum { RING_BYTES = 64 << 10, SLOW_PERIOD_NS = 250000 };

struct breakpoint {
	uint64_t site;
	bool limited; // to one hit; each refresh would allow one more
	int fd;
};

struct perf_ring {
	const struct arch *arch;
	pid_t tid;
	bool in_kernel, armed;
	int ring_fd;  // an event that counts nothing, and owns the memory
	int event_fd; // only a new event fires at once, so each sample has its own; or -1
	struct breakpoint breakpoints[MAX_WAKE_SITES];
	struct perf_event_mmap_page *page;
	size_t page_size;
};

int perf_open(struct perf_event_attr attributes, pid_t tid, int ring_fd)
{
	attributes.size = sizeof(attributes);
	attributes.disabled = attributes.exclude_hv = attributes.watermark = 1;
	attributes.wakeup_watermark = 1;
	unsigned long shares = ring_fd >= 0 ? PERF_FLAG_FD_OUTPUT | PERF_FLAG_FD_NO_GROUP : 0;
	return (int)syscall(SYS_perf_event_open, &attributes, tid, -1, ring_fd,
			    PERF_FLAG_FD_CLOEXEC | shares);
}

static int open_dummy(pid_t tid, bool in_kernel)
{
	return perf_open((struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
						  .config = PERF_COUNT_SW_DUMMY,
						  .exclude_kernel = !in_kernel},
			 tid, -1);
}

bool perf_access_probe(struct perf_access *access)
{
	if (access->probed)
		return !access->refusal;
	access->probed = true;
	access->anchor_fd = open_dummy(0, true);
	access->in_kernel = access->anchor_fd >= 0;
	if (!access->in_kernel)
		access->anchor_fd = open_dummy(0, false);
	access->refusal = access->anchor_fd < 0 ? errno : 0;
	return !access->refusal;
}

void perf_access_deinit(struct perf_access *access)
{
	if (access->probed)
		close_descriptor(&access->anchor_fd);
}

// The id may have passed to a stranger, but the kernel joins no event to another thread's ring.
static int open_sampling(const struct perf_ring *ring, struct perf_event_attr attributes)
{
	attributes.exclude_kernel = !ring->in_kernel;
	attributes.sample_period = 1;
	attributes.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attributes.sample_regs_user = ring->arch->perf_registers;
	attributes.sample_stack_user = PERF_STACK_BYTES;
	return perf_open(attributes, ring->tid, ring->ring_fd);
}

// If the CPU has no debug register to spare, we do without.
static void open_breakpoint(const struct perf_ring *ring, struct breakpoint *breakpoint,
			    uint64_t site)
{
	close_descriptor(&breakpoint->fd);
	*breakpoint = (struct breakpoint){
		.site = site,
		.fd = open_sampling(ring, (struct perf_event_attr){.type = PERF_TYPE_BREAKPOINT,
								   .bp_type = HW_BREAKPOINT_X,
								   .bp_addr = site,
								   .bp_len = sizeof(long)})};
}

// An event is good for one sample.
static void prepare_events(struct perf_ring *ring)
{
	for (struct breakpoint *it = ring->breakpoints; it < ring->breakpoints + MAX_WAKE_SITES;
	     it++) {
		uint64_t hits = 0;
		if (it->fd >= 0 && ioctl(it->fd, PERF_EVENT_IOC_DISABLE, 0) == 0 &&
		    read(it->fd, &hits, sizeof(hits)) > 0 && hits)
			open_breakpoint(ring, it, it->site);
	}
	close_descriptor(&ring->event_fd);
	ring->armed = false;
	ring->event_fd =
		open_sampling(ring, (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
							     .config = PERF_COUNT_SW_TASK_CLOCK});
}

static void arm_breakpoint(const struct perf_ring *ring, struct breakpoint *breakpoint,
			   uint64_t site)
{
	if (breakpoint->site != site)
		open_breakpoint(ring, breakpoint, site);
	if (breakpoint->fd >= 0)
		ioctl(breakpoint->fd,
		      breakpoint->limited ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_REFRESH,
		      !breakpoint->limited);
	breakpoint->limited = true;
}

struct perf_ring *perf_ring_open(const struct perf_access *access, const struct arch *arch,
				 pid_t tid)
{
	struct perf_ring *ring = allocate(1, sizeof(*ring));
	*ring = (struct perf_ring){.arch = arch,
				   .tid = tid,
				   .in_kernel = access->in_kernel,
				   .ring_fd = open_dummy(tid, false),
				   .event_fd = -1,
				   .page = MAP_FAILED,
				   .page_size = (size_t)sysconf(_SC_PAGESIZE)};
	for (size_t i = 0; i < MAX_WAKE_SITES; i++)
		ring->breakpoints[i].fd = -1;
	if (ring->ring_fd >= 0)
		ring->page = mmap(NULL, ring->page_size + RING_BYTES, PROT_READ | PROT_WRITE,
				  MAP_SHARED, ring->ring_fd, 0);
	if (ring->page != MAP_FAILED)
		prepare_events(ring);
	if (ring->event_fd >= 0)
		return ring;
	int code = ring->ring_fd >= 0 && ring->page == MAP_FAILED ? ENOMEM : errno;
	perf_ring_close(ring);
	errno = code;
	return NULL;
}

void perf_ring_close(struct perf_ring *ring)
{
	if (!ring)
		return;
	close_descriptor(&ring->event_fd);
	for (size_t i = 0; i < MAX_WAKE_SITES; i++)
		close_descriptor(&ring->breakpoints[i].fd);
	if (ring->page != MAP_FAILED)
		munmap(ring->page, ring->page_size + RING_BYTES);
	close_descriptor(&ring->ring_fd);
	free(ring);
}

bool perf_ring_arm(struct perf_ring *ring, const uint64_t sites[MAX_WAKE_SITES])
{
	// On aarch64 a call's result has replaced the futex's address by then.
	bool keeps_arguments = ring->arch->syscall_arguments[0] != ring->arch->return_value;
	for (size_t i = 0;
	     !ring->armed && !ring->in_kernel && keeps_arguments && i < MAX_WAKE_SITES; i++)
		if (sites[i])
			arm_breakpoint(ring, &ring->breakpoints[i], sites[i]);
	return ring->armed = ring->armed || ioctl(ring->event_fd, PERF_EVENT_IOC_REFRESH, 1) == 0;
}

bool perf_ring_is_armed(const struct perf_ring *ring)
{
	return ring->armed;
}

bool perf_ring_has_fired(const struct perf_ring *ring)
{
	return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE) != ring->page->data_tail;
}

int perf_ring_fd(const struct perf_ring *ring)
{
	return ring->ring_fd;
}

void perf_ring_slow_down(struct perf_ring *ring)
{
	if (!ring->in_kernel)
		ioctl(ring->event_fd, PERF_EVENT_IOC_PERIOD, &(uint64_t){SLOW_PERIOD_NS});
}

// Returns the position after what it copied.
static uint64_t copy_out(const struct perf_ring *ring, uint64_t at, void *buffer, size_t size)
{
	const uint8_t *data = (const uint8_t *)ring->page + ring->page_size;
	size_t offset = at % RING_BYTES, first = MIN(size, RING_BYTES - offset);
	memcpy(buffer, data + offset, first);
	memcpy((uint8_t *)buffer + first, data, size - first);
	return at + size;
}

// False if the thread had no registers of this program's, as it exited or called exec.
static bool read_record(const struct perf_ring *ring, uint64_t at, struct sample *sample)
{
	const struct arch *arch = ring->arch;
	uint64_t abi, values[MAX_REGISTERS + 1], room, size = 0;
	at = copy_out(ring, at, &abi, sizeof(abi));
	if (abi != (arch->pointer_size == 8 ? PERF_SAMPLE_REGS_ABI_64 : PERF_SAMPLE_REGS_ABI_32))
		return false;
	at = copy_out(ring, at, values,
		      sizeof(*values) * (size_t)__builtin_popcountll(arch->perf_registers));
	at = copy_out(ring, at, &room, sizeof(room));
	if (room)
		copy_out(ring, at + room, &size, sizeof(size));
	size = MIN(size, PERF_STACK_BYTES);
	sample->registers = arch->read_sampled(values);
	sample->stack_bytes = PERF_STACK_BYTES;
	struct stack_copy *copy = &sample->copy;
	copy->start = sample->registers.value[arch->stack_pointer];
	copy->size = size;
	copy->stack_end = copy->start + size;
	copy->bytes = reallocate(copy->bytes, size + 1, 1);
	copy_out(ring, at, copy->bytes, size);
	return true;
}

bool perf_ring_take(struct perf_ring *ring, struct sample *sample)
{
	prepare_events(ring); // first, so that nothing more is written
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	struct perf_event_header header = {.size = 1};
	bool found = false;
	// A second sample can come before the events are off. It finds no room, and leaves a record
	// of the loss ahead of the next sample.
	for (uint64_t at = ring->page->data_tail; at < head && header.size && !found;
	     at += header.size) {
		uint64_t body = copy_out(ring, at, &header, sizeof(header));
		found = header.type == PERF_RECORD_SAMPLE && read_record(ring, body, sample);
	}
	__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_RELEASE);
	return found;
}
