#include "capture/watchpoint.h"

#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>

#include "capture/perf.h"

int watchpoint_open(const struct live_thread *thread, uint64_t address, size_t size)
{
	if (!size || !perf_is_available(thread->process))
		return -1;
	size_t length = HW_BREAKPOINT_LEN_8;
	while (length > size || address % length)
		length /= 2;
	int fd = perf_open((struct perf_event_attr){.type = PERF_TYPE_BREAKPOINT,
						    .bp_type = HW_BREAKPOINT_W,
						    .bp_addr = address,
						    .bp_len = length,
						    .sample_period = 1,
						    .exclude_kernel = 1},
			   thread->tid, -1);
	// The id may have passed to a stranger.
	if (fd >= 0 && (!live_target_has_thread(thread->process->live, thread->tid) ||
			ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) != 0))
		close_descriptor(&fd);
	return fd;
}

bool watchpoint_has_fired(int fd)
{
	uint64_t hits;
	return fd >= 0 && read(fd, &hits, sizeof(hits)) == sizeof(hits) && hits;
}
