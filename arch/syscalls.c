#include "arch/syscalls.h"

static const struct syscall_traits traits[] = {
	[CALL_NONE] = {"blocked in the kernel, outside any system call", false, STOP_HARMLESS},
	[CALL_OTHER] = {"blocked in a system call", false, STOP_UNSAFE},
	[CALL_RESTART] = {"in a timed wait", false, STOP_HARMLESS},
	[CALL_FUTEX] = {"waiting on a futex", false, STOP_HARMLESS},
	[CALL_SLEEP] = {"sleeping", false, STOP_HARMLESS},
	[CALL_PAUSE] = {"paused until a signal comes", false, STOP_HARMLESS},
	[CALL_POLL] = {"waiting in poll", false, STOP_HARMLESS},
	[CALL_SELECT] = {"waiting in select", false, STOP_HARMLESS},
	[CALL_EPOLL_WAIT] = {"waiting in epoll_wait", false, STOP_BREAKS},
	[CALL_SIGNAL_WAIT] = {"waiting for a signal", false, STOP_BREAKS},
	[CALL_READ] = {"blocked reading", true, STOP_BREAKS},
	[CALL_WRITE] = {"blocked writing to", true, STOP_BREAKS},
	[CALL_RECEIVE] = {"blocked receiving from", true, STOP_BREAKS},
	[CALL_SEND] = {"blocked sending to", true, STOP_BREAKS},
	[CALL_ACCEPT] = {"waiting for a connection on", true, STOP_BREAKS},
	[CALL_CONNECT] = {"blocked connecting", true, STOP_BREAKS},
	[CALL_SPLICE] = {"blocked moving data between descriptors", false, STOP_BREAKS},
	[CALL_OPEN] = {"blocked opening a file", false, STOP_UNSAFE},
	[CALL_SYNC] = {"blocked syncing", true, STOP_UNSAFE},
	[CALL_WAIT4] = {"waiting for a child", false, STOP_HARMLESS},
	[CALL_WAITID] = {"waiting for a child", false, STOP_HARMLESS},
	[CALL_VFORK] = {"waiting for its vfork child to exec or exit", false, STOP_UNSAFE},
	[CALL_CLONE] = {"waiting for its vfork child to exec or exit", false, STOP_UNSAFE},
	[CALL_FLOCK] = {"waiting in flock on", true, STOP_HARMLESS},
	[CALL_FCNTL] = {"waiting in fcntl on", true, STOP_HARMLESS},
	[CALL_SEMOP] = {"waiting on a System V semaphore", false, STOP_BREAKS},
	[CALL_SEMTIMEDOP] = {"waiting on a System V semaphore", false, STOP_BREAKS},
	[CALL_MESSAGE] = {"waiting on a message queue", false, STOP_HARMLESS},
	[CALL_ASYNC_IO] = {"waiting for asynchronous I/O", false, STOP_BREAKS},
	[CALL_YIELD] = {"yielding the CPU", false, STOP_HARMLESS},
	[CALL_EXIT] = {"exiting", false, STOP_UNSAFE},
};

struct syscall_entry syscall_look_up(const struct syscall_entry *table, long number)
{
	if (number >= 0 && number < SYSCALL_NUMBERS && table[number].id)
		return table[number];
	return (struct syscall_entry){number < 0 ? CALL_NONE : CALL_OTHER, PLAIN_CALL};
}

const struct syscall_traits *syscall_traits(enum syscall_id id)
{
	return &traits[id];
}

bool syscall_listens(enum syscall_id id)
{
	return id == CALL_PAUSE || id == CALL_POLL || id == CALL_SELECT || id == CALL_EPOLL_WAIT ||
	       id == CALL_SIGNAL_WAIT || id == CALL_READ || id == CALL_RECEIVE ||
	       id == CALL_ACCEPT || id == CALL_MESSAGE || id == CALL_ASYNC_IO;
}
