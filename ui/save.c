// Saves the snapshot on the screen, in the current directory.
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "store/snapshot_json.h"
#include "ui/actions.h"

enum { MOST_NAMESAKES = 1000 };

// Private, since stacks and names tell much about a program. O_EXCL also refuses a planted link.
static int create_file(const struct snapshot *snapshot, struct cell *name)
{
	struct cell stamp = cell_time(clock_wall(), "%Y%m%d-%H%M%S");
	pid_t pid = snapshot->processes.count ? snapshot->processes.at[0].pid : 0;
	for (int i = 1;; i++) {
		*name = i == 1 ? cell_format("lockwatch-%d-%s.json", pid, stamp.text)
			       : cell_format("lockwatch-%d-%s-%d.json", pid, stamp.text, i);
		int fd = open(name->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (fd >= 0 || errno != EEXIST || i == MOST_NAMESAKES)
			return fd;
	}
}

// Closes fd. Returns an errno value, or 0.
static int write_file(int fd, const struct snapshot *snapshot)
{
	FILE *out = fdopen(fd, "w");
	if (!out) {
		close(fd);
		return ENOMEM;
	}
	snapshot_write_json(out, snapshot);
	int code = fflush(out) || ferror(out) ? errno ?: EIO : 0;
	return fclose(out) && !code ? errno : code;
}

void act_save(struct ui_state *state, long unused)
{
	(void)unused;
	AUTO_FREE char *directory = get_current_dir_name();
	const char *where = directory ?: ".";
	struct cell name;
	int fd = create_file(state->snapshot, &name);
	int code = fd < 0 ? errno : write_file(fd, state->snapshot);
	if (!code) {
		state_say(state, "Saved %s in %s", name.text, where);
		return;
	}
	if (fd >= 0)
		unlink(name.text);
	state_say(state,
		  "Cannot save in %s: %s. Run lockwatch from a directory that it can write to.",
		  where, strerror(code));
}
