lockwatch(1)

; The build fills in each "generated" line from the tables in src/cli.

# NAME

lockwatch - show who holds and who waits for each lock of a running process

# SYNOPSIS

; generated: synopsis

# DESCRIPTION

*lockwatch* attaches to a Linux process from outside, with no restart or debug
symbols. You need the right to trace it: the same user where Yama allows it, or
root. _TIME_ is *250ms*, *10s*, *1m30s* or a number of seconds.

# COMMANDS

The default is *top*, where *?* lists the keys.

; generated: commands

# SHARED OPTIONS

; generated: shared options

# EXIT STATUS

*0*
	No hang was found, or *lockwatch* cannot tell. A command given after
	*--* supplies its own status instead.

*1*
	An error.

*2*
	Wrong usage.

*3*
	A hang, a stall with *--fail-on stall*, or an incident or timeout that
	ended *watch*.

# EFFECTS ON THE TARGET

Blocked threads are read through /proc, and running ones are sampled with
*perf_event_open*(2). Where those do not suffice, a thread is stopped for
microseconds, unless that would disturb it or *--stop=none* is given. See
_safety.md_.

# ENVIRONMENT

*DEBUGINFOD_URLS*
	Servers to ask for debug files.

*LOCKWATCH_DEBUGINFOD_WAIT*
	How many seconds *dump* waits for those files.

*LOCKWATCH_DEBUG_PATH*
	Directories of debug files to search in place of the system's.

*NO_COLOR*
	Turns colour off.

*TMPDIR*
	Where a compressed core is unpacked, in place of /var/tmp.

# EXAMPLES

; generated: examples

# SEE ALSO

*gdb*(1), *eu-stack*(1), *ptrace*(2)

The manual is installed in _share/doc/lockwatch_; start with _symptoms.md_.
