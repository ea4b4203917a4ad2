// The system calls in which threads wait, under names that hold for every CPU.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum syscall_id {
	CALL_NONE, // not in a system call
	CALL_OTHER,
	CALL_RESTART, // a timed call that some ptrace stop interrupted; its number is lost
	CALL_FUTEX,
	CALL_SLEEP,
	CALL_PAUSE,
	CALL_POLL,
	CALL_SELECT,
	CALL_EPOLL_WAIT,
	CALL_SIGNAL_WAIT,
	CALL_READ,
	CALL_WRITE,
	CALL_RECEIVE,
	CALL_SEND,
	CALL_ACCEPT,
	CALL_CONNECT,
	CALL_SPLICE,
	CALL_OPEN,
	CALL_OPEN_AT,
	CALL_IOCTL,
	CALL_SYNC,
	CALL_WAIT4,
	CALL_WAITID,
	CALL_VFORK,
	CALL_CLONE,
	CALL_FLOCK,
	CALL_FCNTL,
	CALL_SEMOP,
	CALL_SEMTIMEDOP,
	CALL_MESSAGE,
	CALL_MESSAGE_SEND,
	CALL_ASYNC_IO,
	CALL_YIELD,
	CALL_RANDOM,
	CALL_EXIT,
};

// What sets a call apart from others with the same id. NARROW_TIME holds only on a 32-bit CPU.
enum syscall_detail {
	PLAIN_CALL,
	SIZE_IN_THIRD,
	FLAGS_IN_THIRD,
	FLAGS_IN_FOURTH,
	NARROW_TIME,
	ONE_FUTEX,
	FUTEX_VECTOR
};

struct syscall_entry {
	uint8_t id, detail;
};

// Each CPU numbers the calls in its own way, and so does i386's socketcall.
enum syscall_numbering { BY_X86_64, BY_AARCH64, BY_I386, BY_SOCKETCALL, NUMBERINGS };

struct syscall_entry syscall_look_up(enum syscall_numbering numbering, long number);

// "ioctl", for any call; the caller frees it. NULL for one that is newer than libseccomp.
char *syscall_name(uint16_t elf_machine, long number);
bool syscall_takes_fd(const char *name); // as its first argument

// What a ptrace stop does to a thread that is blocked in the call.
enum stop_effect {
	STOP_UNSAFE,   // we do not know that it is harmless
	STOP_HARMLESS, // the kernel resumes the call
	// It may fail with EINTR, having done nothing, so it can be restarted. That restarts its
	// timeout too, and a partial transfer returns short instead.
	STOP_BREAKS,
};

struct syscall_traits {
	const char *doing; // follows "is"
	bool names_fd;	   // the first argument is a descriptor, which completes the phrase
	enum stop_effect stop;
};

const struct syscall_traits *syscall_traits(enum syscall_id id);

// Whether a thread that sleeps in the call is waiting for something from outside.
bool syscall_listens(enum syscall_id id);
