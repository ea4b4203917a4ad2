#include "arch/syscalls.h"

#include <elf.h>
#include <seccomp.h>

#include "base/memory.h"
#include "base/text.h"

enum { NONE = -1 };

// The numbers are spelled out because the host's headers know only the host's own.
static const struct {
	struct syscall_entry entry;
	int16_t numbers[NUMBERINGS]; // x86-64, aarch64, i386, socketcall
} calls[] = {
	{{CALL_RESTART, NARROW_TIME}, {219, 128, 0, NONE}},	    // restart_syscall
	{{CALL_FUTEX, NARROW_TIME}, {202, 98, 240, NONE}},	    // futex
	{{CALL_FUTEX, PLAIN_CALL}, {NONE, NONE, 422, NONE}},	    // futex_time64
	{{CALL_FUTEX, FUTEX_VECTOR}, {449, 449, 449, NONE}},	    // futex_waitv
	{{CALL_FUTEX, ONE_FUTEX}, {455, 455, 455, NONE}},	    // futex_wait
	{{CALL_SLEEP, NARROW_TIME}, {35, 101, 162, NONE}},	    // nanosleep
	{{CALL_SLEEP, NARROW_TIME}, {230, 115, 267, NONE}},	    // clock_nanosleep
	{{CALL_SLEEP, PLAIN_CALL}, {NONE, NONE, 407, NONE}},	    // clock_nanosleep_time64
	{{CALL_PAUSE, PLAIN_CALL}, {34, NONE, 29, NONE}},	    // pause
	{{CALL_PAUSE, PLAIN_CALL}, {130, 133, 179, NONE}},	    // rt_sigsuspend
	{{CALL_PAUSE, PLAIN_CALL}, {NONE, NONE, 72, NONE}},	    // sigsuspend
	{{CALL_POLL, PLAIN_CALL}, {7, NONE, 168, NONE}},	    // poll
	{{CALL_POLL, NARROW_TIME}, {271, 73, 309, NONE}},	    // ppoll
	{{CALL_POLL, PLAIN_CALL}, {NONE, NONE, 414, NONE}},	    // ppoll_time64
	{{CALL_SELECT, NARROW_TIME}, {23, NONE, 82, NONE}},	    // select
	{{CALL_SELECT, NARROW_TIME}, {270, 72, 308, NONE}},	    // pselect6
	{{CALL_SELECT, NARROW_TIME}, {NONE, NONE, 142, NONE}},	    // _newselect
	{{CALL_SELECT, PLAIN_CALL}, {NONE, NONE, 413, NONE}},	    // pselect6_time64
	{{CALL_EPOLL_WAIT, PLAIN_CALL}, {232, NONE, 256, NONE}},    // epoll_wait
	{{CALL_EPOLL_WAIT, PLAIN_CALL}, {281, 22, 319, NONE}},	    // epoll_pwait
	{{CALL_EPOLL_WAIT, PLAIN_CALL}, {441, 441, 441, NONE}},	    // epoll_pwait2
	{{CALL_SIGNAL_WAIT, NARROW_TIME}, {128, 137, 177, NONE}},   // rt_sigtimedwait
	{{CALL_SIGNAL_WAIT, PLAIN_CALL}, {NONE, NONE, 421, NONE}},  // rt_sigtimedwait_time64
	{{CALL_READ, PLAIN_CALL}, {0, 63, 3, NONE}},		    // read
	{{CALL_READ, PLAIN_CALL}, {19, 65, 145, NONE}},		    // readv
	{{CALL_READ, PLAIN_CALL}, {17, 67, 180, NONE}},		    // pread64
	{{CALL_READ, PLAIN_CALL}, {295, 69, 333, NONE}},	    // preadv
	{{CALL_READ, PLAIN_CALL}, {327, 286, 378, NONE}},	    // preadv2
	{{CALL_WRITE, SIZE_IN_THIRD}, {1, 64, 4, NONE}},	    // write
	{{CALL_WRITE, PLAIN_CALL}, {20, 66, 146, NONE}},	    // writev
	{{CALL_WRITE, PLAIN_CALL}, {18, 68, 181, NONE}},	    // pwrite64
	{{CALL_WRITE, PLAIN_CALL}, {296, 70, 334, NONE}},	    // pwritev
	{{CALL_WRITE, PLAIN_CALL}, {328, 287, 379, NONE}},	    // pwritev2
	{{CALL_RECEIVE, FLAGS_IN_FOURTH}, {45, 207, 371, 12}},	    // recvfrom
	{{CALL_RECEIVE, FLAGS_IN_THIRD}, {47, 212, 372, 17}},	    // recvmsg
	{{CALL_RECEIVE, NARROW_TIME}, {299, 243, 337, 19}},	    // recvmmsg
	{{CALL_RECEIVE, PLAIN_CALL}, {NONE, NONE, 417, NONE}},	    // recvmmsg_time64
	{{CALL_RECEIVE, FLAGS_IN_FOURTH}, {NONE, NONE, NONE, 10}},  // recv
	{{CALL_SEND, SIZE_IN_THIRD}, {44, 206, 369, 11}},	    // sendto
	{{CALL_SEND, PLAIN_CALL}, {46, 211, 370, 16}},		    // sendmsg
	{{CALL_SEND, PLAIN_CALL}, {307, 269, 345, 20}},		    // sendmmsg
	{{CALL_SEND, PLAIN_CALL}, {40, 71, 187, NONE}},		    // sendfile
	{{CALL_SEND, PLAIN_CALL}, {NONE, NONE, 239, NONE}},	    // sendfile64
	{{CALL_SEND, SIZE_IN_THIRD}, {NONE, NONE, NONE, 9}},	    // send
	{{CALL_ACCEPT, PLAIN_CALL}, {43, 202, NONE, 5}},	    // accept
	{{CALL_ACCEPT, PLAIN_CALL}, {288, 242, 364, 18}},	    // accept4
	{{CALL_CONNECT, PLAIN_CALL}, {42, 203, 362, 3}},	    // connect
	{{CALL_SPLICE, PLAIN_CALL}, {275, 76, 313, NONE}},	    // splice
	{{CALL_OPEN, PLAIN_CALL}, {2, NONE, 5, NONE}},		    // open
	{{CALL_OPEN_AT, PLAIN_CALL}, {257, 56, 295, NONE}},	    // openat
	{{CALL_IOCTL, PLAIN_CALL}, {16, 29, 54, NONE}},		    // ioctl
	{{CALL_SYNC, PLAIN_CALL}, {74, 82, 118, NONE}},		    // fsync
	{{CALL_SYNC, PLAIN_CALL}, {75, 83, 148, NONE}},		    // fdatasync
	{{CALL_WAIT4, PLAIN_CALL}, {61, 260, 114, NONE}},	    // wait4
	{{CALL_WAIT4, PLAIN_CALL}, {NONE, NONE, 7, NONE}},	    // waitpid
	{{CALL_WAITID, PLAIN_CALL}, {247, 95, 284, NONE}},	    // waitid
	{{CALL_VFORK, PLAIN_CALL}, {58, NONE, 190, NONE}},	    // vfork
	{{CALL_CLONE, PLAIN_CALL}, {56, 220, 120, NONE}},	    // clone
	{{CALL_CLONE, PLAIN_CALL}, {435, 435, 435, NONE}},	    // clone3
	{{CALL_FLOCK, PLAIN_CALL}, {73, 32, 143, NONE}},	    // flock
	{{CALL_FCNTL, PLAIN_CALL}, {72, 25, 55, NONE}},		    // fcntl
	{{CALL_FCNTL, PLAIN_CALL}, {NONE, NONE, 221, NONE}},	    // fcntl64
	{{CALL_SEMOP, PLAIN_CALL}, {65, 193, NONE, NONE}},	    // semop
	{{CALL_SEMTIMEDOP, PLAIN_CALL}, {220, 192, NONE, NONE}},    // semtimedop
	{{CALL_SEMTIMEDOP, PLAIN_CALL}, {NONE, NONE, 420, NONE}},   // semtimedop_time64
	{{CALL_MESSAGE, PLAIN_CALL}, {70, 188, 401, NONE}},	    // msgrcv
	{{CALL_MESSAGE_SEND, PLAIN_CALL}, {69, 189, 400, NONE}},    // msgsnd
	{{CALL_MESSAGE, NARROW_TIME}, {243, 183, 280, NONE}},	    // mq_timedreceive
	{{CALL_MESSAGE_SEND, NARROW_TIME}, {242, 182, 279, NONE}},  // mq_timedsend
	{{CALL_MESSAGE, PLAIN_CALL}, {NONE, NONE, 419, NONE}},	    // mq_timedreceive_time64
	{{CALL_MESSAGE_SEND, PLAIN_CALL}, {NONE, NONE, 418, NONE}}, // mq_timedsend_time64
	{{CALL_ASYNC_IO, NARROW_TIME}, {208, 4, 247, NONE}},	    // io_getevents
	{{CALL_ASYNC_IO, NARROW_TIME}, {333, 292, 385, NONE}},	    // io_pgetevents
	{{CALL_ASYNC_IO, PLAIN_CALL}, {426, 426, 426, NONE}},	    // io_uring_enter
	{{CALL_ASYNC_IO, PLAIN_CALL}, {NONE, NONE, 416, NONE}},	    // io_pgetevents_time64
	{{CALL_YIELD, PLAIN_CALL}, {24, 124, 158, NONE}},	    // sched_yield
	{{CALL_RANDOM, PLAIN_CALL}, {318, 278, 355, NONE}},	    // getrandom
	{{CALL_EXIT, PLAIN_CALL}, {60, 93, 1, NONE}},		    // exit
	{{CALL_EXIT, PLAIN_CALL}, {231, 94, 252, NONE}},	    // exit_group
};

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
	[CALL_SPLICE] = {"blocked in splice from", true, STOP_BREAKS},
	[CALL_OPEN] = {"blocked opening a file", false, STOP_UNSAFE},
	[CALL_OPEN_AT] = {"blocked opening a file", false, STOP_UNSAFE},
	[CALL_IOCTL] = {"blocked in ioctl on", true, STOP_UNSAFE},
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
	[CALL_MESSAGE_SEND] = {"blocked sending to a full message queue", false, STOP_HARMLESS},
	[CALL_ASYNC_IO] = {"waiting for asynchronous I/O", false, STOP_BREAKS},
	[CALL_YIELD] = {"yielding the CPU", false, STOP_HARMLESS},
	[CALL_RANDOM] = {"waiting for random bytes", false, STOP_HARMLESS},
	[CALL_EXIT] = {"exiting", false, STOP_UNSAFE},
};

struct syscall_entry syscall_look_up(enum syscall_numbering numbering, long number)
{
	for (size_t i = 0; number >= 0 && i < ARRAY_SIZE(calls); i++)
		if (calls[i].numbers[numbering] == number)
			return calls[i].entry;
	return (struct syscall_entry){number < 0 ? CALL_NONE : CALL_OTHER, PLAIN_CALL};
}

char *syscall_name(uint16_t elf_machine, long number)
{
	uint32_t numbering = elf_machine == EM_AARCH64 ? SCMP_ARCH_AARCH64
			     : elf_machine == EM_386   ? SCMP_ARCH_X86
						       : SCMP_ARCH_X86_64;
	return seccomp_syscall_resolve_num_arch(numbering, (int)number);
}

bool syscall_takes_fd(const char *name)
{
	return name_matches(name,
			    "close lseek _llseek fstat fstat64 fstatfs* ftruncate* fallocate "
			    "fadvise64* readahead fchmod fchown* fchdir f*xattr getdents* tee "
			    "vmsplice copy_file_range sync_file_range syncfs shutdown bind "
			    "listen *etsockopt epoll_ctl io_uring_register setns finit_module "
			    "inotify_add_watch inotify_rm_watch");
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
