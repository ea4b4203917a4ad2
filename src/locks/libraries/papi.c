// Names for the elements of PAPI's array of locks. They are spin locks of one or four bytes, or
// pthread mutexes, so other families do the rest.
#include "base/intern.h"
#include "infer/explore.h"
#include "infer/frames.h"
#include "locks/family.h"

enum { MAX_LOCKS = 64, STEPS = 300 };

static const char *const NAMES[] = {
	"USR1",		  "USR2",	 "INTERNAL_LOCK",  "MULTIPLEX_LOCK", "THREADS_LOCK",
	"HIGHLEVEL_LOCK", "MEMORY_LOCK", "COMPONENT_LOCK", "GLOBAL_LOCK",    "CPUS_LOCK",
	"NAMELIB_LOCK", // then one for each component
};

static enum action on_effect(struct explorer *explorer, struct machine *machine,
			     const struct effect *effect)
{
	(void)machine;
	return effect->writes && value_is(effect->write.address, explorer->world.word) ? STOP_FOUND
										       : GO_ON;
}

static enum action on_call(struct explorer *explorer, struct machine *machine, struct callee callee)
{
	if (value_is(machine_argument(machine, 0), explorer->world.word))
		return STOP_FOUND;
	return callee.address ? GO_ON : SKIP_CALL;
}

// The shared library does not export the array, so we ask which lock PAPI_unlock(index) releases.
static bool unlock_releases(const struct task *task, uint64_t unlock, unsigned index,
			    const struct wait *wait)
{
	static const struct question question = {
		.on_effect = on_effect, .on_call = on_call, .distrusts_shared = true};
	struct explorer explorer;
	struct machine machine;
	explorer_init(&explorer, &question, task, STEPS);
	explorer.world.word = wait->address;
	explorer.world.word_size = wait->size;
	machine_start(&machine, &explorer.world, 0);
	machine.pc = unlock;
	machine_set_argument(&machine, 0, value_of(index));
	struct outcome outcome = explore(&explorer, &machine, STEPS);
	outcome_deinit(&outcome);
	return outcome.found;
}

// MAX_LOCKS for a lock that is not PAPI's.
static uint64_t index_of(const struct site *site, const struct module *module,
			 const struct wait *wait)
{
	struct symbols *symbols = site->process->symbols;
	struct elf_symbol symbol;
	if (symbols_find(symbols, module, "_papi_hwd_lock_data", &symbol)) {
		uint64_t offset = wait->address - symbol.address;
		return offset < symbol.size ? offset / wait->size : MAX_LOCKS;
	}
	if (!symbols_find(symbols, module, "PAPI_unlock", &symbol))
		return MAX_LOCKS;
	unsigned index = 0;
	while (index < MAX_LOCKS && !unlock_releases(site->task, symbol.address, index, wait))
		index++;
	return index;
}

static const char *name_of(uint64_t index)
{
	if (index >= MAX_LOCKS)
		return NULL;
	AUTO_FREE char *name =
		index < ARRAY_SIZE(NAMES)
			? format_string("PAPI %s", NAMES[index])
			: format_string("PAPI component %zu", (size_t)index - ARRAY_SIZE(NAMES));
	return intern(name);
}

// Always false: the wait stays with its family.
static bool add_name(const struct site *site, struct wait *wait)
{
	static const char question;
	struct code *code = &site->process->code;
	if ((wait->family != &any_spinlock && wait->family != &glibc_mutex) || !wait->size)
		return false;
	const struct module *module = target_module(code->target, wait->address);
	uint64_t name = 0;
	if (module && !code_recall(code, &question, wait->address, &name))
		name = code_remember(code, &question, wait->address,
				     (uintptr_t)name_of(index_of(site, module, wait)));
	if (name)
		wait->name = (const char *)name;
	return false;
}

const struct lock_family papi_names = {.refine = add_name};
