lockwatch(1)

; The build fills in each "generated" line from the tables in src/cli.

# NAME

lockwatch - show who holds and who waits for each lock of a running process

# SYNOPSIS

; generated: synopsis

# DESCRIPTION

*lockwatch* attaches to a Linux process from outside, with no restart, rebuild,
preload or debug symbols. It unwinds the threads, reads the memory of their
locks, and shows who holds each lock, who waits for it and what the holder is
doing. A holder marked *[inferred]* was deduced, because its lock records none.

You need the right to trace the process: the same user where Yama allows it, or
root.

_TIME_ is *250ms*, *10s*, *5m*, *2h*, *1m30s* or a number of seconds.

# COMMANDS

The default is *top*. In its view, *?* lists the keys and *q* quits. It prints
plain text when its output is not a terminal.

SIGUSR1 asks *watch* for a dump now. Its *--exec* command finds the details in
LOCKWATCH\_REASON, LOCKWATCH\_SUMMARY and other variables; see _watch.md_.

*watch* saves a last dump before it passes on a signal that ends its command.

*watch --kill* kills the target at a hang. At a stall it saves a dump and goes
on, unless *--stuck* or *--fail-on stall* is given. *--fail-on hang* makes both
*--kill* and *--once* go on after any stall.

; generated: commands

# SHARED OPTIONS

; generated: shared options

# OUTPUT FILES

Every output is a new file of mode 0600, renamed into place. Devices, FIFOs,
_/dev/stdout_ and *-* are written directly. A path through a symbolic link that
is neither yours nor root's is refused, as is a file being read. A snapshot,
recording or core is replaced only by its own kind, unless *--force* is given.

# SIGNALS

A command given after *--* gets SIGINT, SIGTERM or SIGHUP once, whether it was
sent to the process group, to *lockwatch* alone or by the terminal. An idle
child named *signal-witness* tells these apart; see _recording.md_.

# EXIT STATUS

*0*
	No hang was found, or *lockwatch* says that it cannot tell. A stall is
	not a hang.

*1*
	An error, including a failed write.

*2*
	Wrong usage.

*3*
	A hang was found, in a process or in a saved file; a stall was, with
	*--fail-on stall*; an incident ended *watch --once* or *watch --kill*;
	or *watch --timeout* ran out.

When *lockwatch* starts a command given after *--*, 0 gives way to that
command's own status.

# EFFECTS ON THE TARGET

Blocked threads are read through /proc, and running threads are sampled with
*perf_event_open*(2). Neither stops a thread.

Where the kernel refuses perf events, and with *--sampler=ptrace*, running
threads are stopped for some microseconds. Threads that a stop would disturb are
spared, and have no stack: those that move bulk data or work mostly in the
kernel, and those of sanitized programs. *--stop=all* stops all threads together,
for one exact snapshot. *--stop=none* never uses *ptrace*(2).

If *lockwatch* is killed during a stop, the kernel resumes the thread. If it gets
SIGSTOP at that instant, the thread waits until it is continued.

A stop can make a call such as *epoll_wait*(2) fail. *lockwatch* then sets the
thread's registers so that the kernel restarts the call, whose timeout begins
again. That is the only write it makes. A thread's first large transfer, of which
its counters give no warning, can return short. The manual's page on safety lists
the rarer effects.

# ENVIRONMENT

*DEBUGINFOD_URLS*
	Servers to ask for debug files. Unless it is set, none is asked. The static
	binary cannot use them.

*LOCKWATCH_DEBUGINFOD_WAIT*
	How many seconds *dump* waits for those files. The default is 5, and 1
	for those of libc and other runtime libraries.

*LOCKWATCH_DEBUG_PATH*
	Directories to search for separate debug files in place of the system's,
	with colons between them.

*NO_COLOR*
	If it is not empty, no colour is used.

*TERM*
	The terminal's type. Without a terminfo entry for it, the view uses a
	built-in description for xterm, screen, tmux and similar terminals.

# EXAMPLES

; generated: examples

# SEE ALSO

*gdb*(1), *eu-stack*(1), *strace*(1), *ptrace*(2)

The full manual is installed in _share/doc/lockwatch_; start with _commands.md_
and _findings.md_.
