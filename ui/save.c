// Saves the snapshot on the screen, in the current directory.
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/new_file.h"
#include "store/snapshot_json.h"
#include "ui/actions.h"

enum { MOST_NAMESAKES = 1000 };

static int give_name(struct new_file *file, const struct snapshot *snapshot)
{
	struct cell stamp = cell_time(clock_wall(), "%Y%m%d-%H%M%S");
	pid_t pid = snapshot->processes.count ? snapshot->processes.at[0].pid : 0;
	int code = EEXIST;
	for (int i = 1; code == EEXIST && i <= MOST_NAMESAKES; i++) {
		struct cell name =
			i == 1 ? cell_format("lockwatch-%d-%s.json", pid, stamp.text)
			       : cell_format("lockwatch-%d-%s-%d.json", pid, stamp.text, i);
		code = new_file_rename(file, name.text, false);
	}
	return code;
}

void act_save(struct ui_state *state, long unused)
{
	(void)unused;
	AUTO_FREE char *directory = get_current_dir_name();
	const char *where = directory ?: ".";
	CLEANUP(new_file_close) struct new_file file;
	int code = new_file_open(AT_FDCWD, &file);
	if (!code) {
		snapshot_write_json(file.out, state->snapshot);
		code = new_file_sync(&file) ?: give_name(&file, state->snapshot);
	}
	if (!code) {
		state_say(state, "Saved %s in %s", file.name, where);
		return;
	}
	state_say(state,
		  "Cannot save in %s: %s. Run lockwatch from a directory that it can write to.",
		  where, strerror(code));
}
