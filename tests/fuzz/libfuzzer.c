// libFuzzer's entry points. FUZZ_HARNESS chooses the harness.
#include "harness.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static const struct harness *harness;

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer's signature
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc;
	harness = harness_prepare(getenv("FUZZ_HARNESS"));
	if (harness)
		return 0;
	fprintf(stderr, "%s: set FUZZ_HARNESS to one of those in docs/contributing/testing.md\n",
		**argv);
	exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	harness->run(data, size);
	return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
	struct mutation mutation = {data, size, capacity, seed, LLVMFuzzerMutate};
	if (harness->mutate && mutation_pick(&mutation, 8) && harness->mutate(&mutation))
		return mutation.size;
	return LLVMFuzzerMutate(data, size, capacity);
}
