// A core file of any CPU, from its notes to the rendered snapshot.
#include "sampler/core.h"

#include "harness.h"

static void run(const uint8_t *data, size_t size)
{
	AUTO_FILE file = memory_file_create(data, size);
	struct snapshot *snapshot = NULL;
	error_destroy(sample_core(&(struct core_paths){.core = file.path},
				  &(struct sampler_options){.resolving.all_locks = size % 2},
				  &snapshot));
	if (snapshot)
		render_snapshot(snapshot);
	snapshot_release(snapshot);
}

const struct harness core_harness = {"core", run, mutate_in_place};
