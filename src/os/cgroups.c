#include "os/cgroups.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

// The path in the line of /proc/PID/cgroup whose controllers match; NULL if there is none.
static char *group_of(const char *groups, const char *controllers)
{
	AUTO_FREE char *copy = copy_string(groups ?: "");
	char *rest = copy;
	for (char *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		const char *names = strsep(&line, ":");
		if (line && (*controllers ? name_matches(names, controllers) : !*names))
			return copy_string(line);
	}
	return NULL;
}

bool host_frozen_by(const struct host *host, pid_t pid, char *file, size_t size, const char **word)
{
	static const struct {
		const char *controllers, *mount, *state, *sign, *control, *thawed;
	} freezers[] = {
		{"", "", "cgroup.events", "frozen 1", "cgroup.freeze", "0"},
		{"", "/unified", "cgroup.events", "frozen 1", "cgroup.freeze", "0"},
		{"freezer", "/freezer", "freezer.state", "FROZEN", "freezer.state", "THAWED"},
	};
	AUTO_FREE char *groups = host_read(host, "/proc/%d/cgroup", pid);
	for (size_t i = 0; i < ARRAY_SIZE(freezers); i++) {
		AUTO_FREE char *group = group_of(groups, freezers[i].controllers);
		// The root cannot be frozen, and a group beyond our namespace has no path here.
		if (!group || !group[0] || !group[1] || strstr(group, "/.."))
			continue;
		AUTO_FREE char *state = host_read(host, "/sys/fs/cgroup%s%s/%s", freezers[i].mount,
						  group, freezers[i].state);
		if (!state || !strstr(state, freezers[i].sign))
			continue;
		snprintf(file, size, "/sys/fs/cgroup%s%s/%s", freezers[i].mount, group,
			 freezers[i].control);
		*word = freezers[i].thawed;
		return true;
	}
	return false;
}

bool host_is_halted(const struct host *host, pid_t pid)
{
	struct proc_stat stat;
	char file[1];
	const char *word;
	return host_stat(host, pid, &stat) && stat.state != 'R' &&
	       (stat.state == 'T' || stat.state == 't' ||
		host_frozen_by(host, pid, file, sizeof(file), &word));
}

bool host_shares_traffic_class(const struct host *host, pid_t pid)
{
	static const char *const controllers[] = {"*net_cls*", "*net_prio*"};
	AUTO_FREE char *its = host_read(host, "/proc/%d/cgroup", pid);
	AUTO_FREE char *ours = host_read(host, "/proc/self/cgroup");
	for (size_t i = 0; i < ARRAY_SIZE(controllers); i++) {
		AUTO_FREE char *a = group_of(its, controllers[i]),
			       *b = group_of(ours, controllers[i]);
		if (strcmp(a ?: "", b ?: "") != 0)
			return false;
	}
	return true;
}
