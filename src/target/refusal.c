#include "target/refusal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/stat.h>

#include "os/proc.h"

#define ADD_CAPABILITY                                                                        \
	"start the container with --cap-add SYS_PTRACE (in Kubernetes, add SYS_PTRACE under " \
	"securityContext.capabilities), or run lockwatch on the host"

struct error *refusal_from_facts(const struct refusal_facts *facts)
{
	AUTO_FREE char *lead =
		format_string("cannot read process %d (%s)", facts->pid, facts->name);
	if (facts->yama_scope >= 3)
		return error_create(EPERM,
				    "%s: Yama forbids all tracing (kernel.yama.ptrace_scope is 3), "
				    "and only a reboot with a lower setting undoes that",
				    lead);
	if (facts->have_ptrace_capability)
		return error_create(EPERM,
				    "%s: refused although we have CAP_SYS_PTRACE; run lockwatch "
				    "outside any user namespace, and look for an SELinux or "
				    "AppArmor denial in the audit log",
				    lead);
	if (facts->our_uid == 0)
		return error_create(EPERM,
				    "%s: we are root without CAP_SYS_PTRACE, as is usual in a "
				    "container; " ADD_CAPABILITY,
				    lead);
	if (facts->its_uid != facts->our_uid)
		return error_create(
			EPERM,
			"%s: it belongs to another user (uid %u); run lockwatch as that "
			"user, or with sudo",
			lead, facts->its_uid);
	if (!facts->same_owner || !facts->dumpable || facts->it_has_more_capabilities)
		return error_create(
			EPERM,
			"%s: it has changed its user or group, holds capabilities or is "
			"not dumpable, so reading it takes CAP_SYS_PTRACE; use sudo",
			lead);
	if (facts->yama_scope > 0)
		return error_create(EPERM,
				    "%s: Yama restricts tracing (kernel.yama.ptrace_scope is %d); "
				    "use sudo, or run 'sudo sysctl kernel.yama.ptrace_scope=0'",
				    lead, facts->yama_scope);
	return error_create(EPERM, "%s: permission denied; use sudo, or " ADD_CAPABILITY, lead);
}

static uint64_t capabilities(const char *status, const char *set)
{
	const char *hex = status ? proc_field(status, set) : NULL;
	return hex ? strtoull(hex, NULL, 16) : 0;
}

// The kernel compares the real, effective and saved ids.
static bool ids_all_equal(const char *status, const char *field, unsigned long ours)
{
	const char *at = status ? proc_field(status, field) : NULL;
	for (int i = 0; at && i < 3; i++) {
		char *end;
		at = strtoul(at, &end, 10) == ours ? end : NULL;
	}
	return at;
}

struct error *explain_refusal(pid_t pid, const char *name)
{
	AUTO_FREE char *ours = proc_read_all(AT_FDCWD, MAX_PROC_TEXT, "/proc/self/status");
	AUTO_FREE char *its = proc_read_all(AT_FDCWD, MAX_PROC_TEXT, "/proc/%d/status", pid);
	char text[64];
	// The files of a process that is not dumpable belong to root.
	struct stat memory;
	snprintf(text, sizeof(text), "/proc/%d/mem", pid);
	bool dumpable = stat(text, &memory) == 0 && memory.st_uid == geteuid();
	proc_read(AT_FDCWD, text, sizeof(text), "/proc/sys/kernel/yama/ptrace_scope");
	return refusal_from_facts(&(struct refusal_facts){
		.pid = pid,
		.name = name,
		.our_uid = geteuid(),
		.its_uid = its ? (uid_t)proc_number(its, "Uid", 0) : 0,
		.same_owner = ids_all_equal(its, "Uid", geteuid()) &&
			      ids_all_equal(its, "Gid", getegid()),
		.dumpable = dumpable,
		.have_ptrace_capability = capabilities(ours, "CapEff") >> CAP_SYS_PTRACE & 1,
		.it_has_more_capabilities =
			capabilities(its, "CapPrm") & ~capabilities(ours, "CapPrm"),
		.yama_scope = (int)strtol(text, NULL, 10),
	});
}
