// IBM's XL SMP runtime, by the names of its entry points alone: its layouts are not published.
#include "base/text.h"
#include "locks/openmp/openmp.h"

// Beyond the types of wait, which stand for their entry points.
enum { PASSED_OVER = 64, AT_WORK };

static const struct {
	const char *functions;
	unsigned place;
} entry_points[] = {
	{"xlsmp_DynamicChunkCall*", AT_WORK},
	{"xlsmpBarrier*", OMP_BARRIER},
	{"xlsmpGetDefaultSLock*", OMP_UNNAMED_CRITICAL},
	{"xlsmpGetSLock*", OMP_LOCK},
	// Outside the program's code that it calls, a loop's set-up only waits.
	{"xlsmpSyncWorkShareItem* xlsmpSyncRegionItem* xlsmpWSDoSetup*", OMP_IDLE},
	{"xlsmp*", PASSED_OVER},
};

static uint64_t find_place(struct code *code, uint64_t address)
{
	const struct module *module = target_module(code->target, address);
	struct elf_symbol symbol;
	if (symbols_function(code->symbols, address, &symbol))
		for (size_t i = 0; i < ARRAY_SIZE(entry_points); i++)
			if (symbol_matches(symbol.name, entry_points[i].functions))
				return entry_points[i].place;
	return (module && name_matches(module->name, "libxlsmp*")) || is_system_code(code, address)
		       ? PASSED_OVER
		       : AT_WORK;
}

static bool recognise(const struct site *site, struct wait *ret)
{
	for (unsigned at = 0; at < OMP_MAX_FRAMES; at++) {
		unsigned place = classify_frame(site->task, at, find_place, AT_WORK);
		if (place == AT_WORK)
			return false;
		if (place == PASSED_OVER)
			continue;
		enum omp_wait_type type = (enum omp_wait_type)place;
		omp_wait(site, type, omp_is_lock(type) ? site->futex.address : 0, at + 1, ret);
		if (type == OMP_LOCK && !ret->address)
			ret->name = "XL SMP locks";
		return true;
	}
	return false;
}

// A pthread mutex beneath an entry point says more than we can: it has an owner.
static bool refine(const struct site *site, struct wait *wait)
{
	return wait->kind->role == ROLE_EVENT && recognise(site, wait);
}

static void inspect(const struct wait *wait, const uint8_t *image, struct reading *ret)
{
	(void)image;
	omp_describe(wait, ret);
	reading_detail(ret, "IBM XL");
	ret->more_holders = wait->kind->role != ROLE_EVENT;
}

const struct lock_family xlsmp_waits = {
	.recognise_nameless = recognise,
	.refine = refine,
	.revisit = omp_revisit,
	.read = inspect,
};
