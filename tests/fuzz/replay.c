// Runs the samples and the inputs that once broke a harness, without libFuzzer. A fault aborts.
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>

#include "base/text.h"
#include "harness.h"

enum { MAX_INPUT = 1 << 20, PATIENCE_S = 120 };

static void replay(const char *name, const char *path)
{
	printf("%s: %s\n", name, path);
	fflush(stdout);
	const struct harness *harness = harness_prepare(name);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_FREE uint8_t *data = allocate(MAX_INPUT, 1);
	ssize_t size = read(fd, data, MAX_INPUT);
	MUST_HOLD(harness && size >= 0 && size < MAX_INPUT);
	data = reallocate(data, (size_t)size, 1); // so that a sanitizer sees a read past the end
	alarm(PATIENCE_S);
	harness->run(data, (size_t)size);
}

int main(void)
{
	replay("recording", "tests/samples/recording-v1.lw");
	replay("snapshot", "tests/samples/snapshot-v1.json");
	glob_t inputs = {0};
	glob("tests/fuzz/regressions/*/*", 0, NULL, &inputs);
	for (size_t i = 0; i < inputs.gl_pathc; i++) {
		AUTO_FREE char *directory = copy_string(inputs.gl_pathv[i]);
		replay(path_base(dirname(directory)), inputs.gl_pathv[i]);
	}
	globfree(&inputs);
	return 0;
}
