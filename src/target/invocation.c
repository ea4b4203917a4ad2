#include "target/invocation.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum { MAX_BYTES = 128 << 10, MAX_WORDS = 1024 };

// Passes each string of a file that ends them with NULs.
static void read_strings(struct live_target *live, const char *name,
			 void (*take)(struct target *target, const char *text))
{
	char path[32];
	snprintf(path, sizeof(path), "%d/%s", live->reader, name);
	AUTO_CLOSE int fd = openat(live->task_fd, path, O_RDONLY | O_CLOEXEC);
	AUTO_FREE char *text = reallocate(NULL, MAX_BYTES + 1, 1);
	ssize_t length = fd < 0 ? 0 : read(fd, text, MAX_BYTES);
	text[length > 0 ? length : 0] = '\0';
	// A program that sets its title pads it.
	while (length > 1 && !text[length - 1] && !text[length - 2] &&
	       !text[length > 2 ? length - 3 : 0])
		length--;
	for (const char *at = text; at < text + length; at += strlen(at) + 1)
		take(&live->target, at);
}

static void take_word(struct target *target, const char *word)
{
	if (target->argv.count < MAX_WORDS)
		vec_push(&target->argv, arena_copy(&target->invocation, word));
}

void live_target_read_command(struct live_target *live)
{
	char path[32], directory[PATH_MAX] = "";
	read_strings(live, "cmdline", take_word);
	snprintf(path, sizeof(path), "%d/cwd", live->reader);
	if (readlinkat(live->task_fd, path, directory, sizeof(directory) - 1) > 0)
		live->target.directory = arena_copy(&live->target.invocation, directory);
}

static void take_variable(struct target *target, const char *variable)
{
	if (!strchr("OPS", *variable))
		return;
	long number = strtol(strchrnul(variable, '=') + (strchr(variable, '=') != NULL), NULL, 10);
	if (number < 0 || number >= INT_MAX)
		return;
	// MPI's own count wins over Slurm's, which is of whatever srun started.
	if (name_matches(variable, "OMPI_COMM_WORLD_RANK=* PMIX_RANK=* PMI_RANK=*") ||
	    (target->rank < 0 && starts_with(variable, "SLURM_PROCID=")))
		target->rank = (int)number;
	if (name_matches(variable, "OMPI_COMM_WORLD_SIZE=* PMI_SIZE=*") ||
	    (!target->ranks && starts_with(variable, "SLURM_STEP_NUM_TASKS=")))
		target->ranks = (int)number;
}

void live_target_read_rank(struct live_target *live)
{
	struct target *target = &live->target;
	target->rank = -1;
	read_strings(live, "environ", take_variable);
	if (target->rank < 0 || target->rank >= target->ranks)
		target->rank = target->ranks = 0;
}
