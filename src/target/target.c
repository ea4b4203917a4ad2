#include "target/target.h"

#include <linux/futex.h>

#include "base/text.h"

void target_destroy(struct target *target)
{
	if (!target)
		return;
	vec_free(&target->mappings);
	vec_free(&target->modules);
	arena_deinit(&target->paths);
	arena_deinit(&target->invocation);
	vec_free(&target->argv);
	target->ops->destroy(target);
}

size_t target_read_some(struct target *target, uint64_t address, void *buffer, size_t size)
{
	return size && address + size > address ? target->ops->read(target, address, buffer, size)
						: 0;
}

bool target_read(struct target *target, uint64_t address, void *buffer, size_t size)
{
	return target_read_some(target, address, buffer, size) == size;
}

bool target_read_u32(struct target *target, uint64_t address, uint32_t *ret)
{
	return target_read(target, address, ret, sizeof(*ret));
}

bool target_read_pointer(struct target *target, uint64_t address, uint64_t *ret)
{
	*ret = 0;
	return target_read(target, address, ret, target->arch->pointer_size);
}

static void read_first_futex(struct target *target, struct syscall_state *call)
{
	struct {
		uint64_t expected, address;
		uint32_t flags;
	} first;
	if (!target_read(target, call->args_at, &first, sizeof(first)))
		return;
	call->args[0] = first.address;
	call->args[1] |= first.flags & FUTEX_PRIVATE_FLAG;
	call->args[2] = first.expected;
	call->args_at = 0;
}

void target_settle_call(struct target *target, struct syscall_state *call)
{
	if (call->args_at && call->detail == FUTEX_VECTOR) {
		read_first_futex(target, call);
		return;
	}
	// The shortest such call takes three. What follows them is not its own, and may change.
	uint32_t words[4];
	size_t count = call->detail == FLAGS_IN_FOURTH ? 4 : 3;
	if (!call->args_at || !target_read(target, call->args_at, words, count * sizeof(*words)))
		return;
	for (size_t i = 0; i < count; i++)
		call->args[i] = words[i];
	call->args_at = 0;
}

void target_settle_stop(struct target *target, struct stopped_state *state)
{
	uint8_t around[2 * CALL_REACH];
	if (target->arch->recall_call &&
	    target_read(target, state->registers.pc - CALL_REACH, around, sizeof(around)))
		target->arch->recall_call(around, state);
	target_settle_call(target, &state->call);
}

static int locate_in_mapping(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct mapping *mapping = item;
	return address < mapping->start ? -1 : address >= mapping->end;
}

const struct mapping *target_mapping(const struct target *target, uint64_t address)
{
	if (!target->mappings.count)
		return NULL;
	return bsearch(&address, target->mappings.at, target->mappings.count,
		       sizeof(struct mapping), locate_in_mapping);
}

// A module can lie in the gap between another's segments, as the vDSO does in the loader's on
// aarch64.
const struct module *target_module(const struct target *target, uint64_t address)
{
	enum { MAX_NESTED = 4 };
	size_t low = 0;
	for (size_t high = target->modules.count; low < high;) {
		size_t middle = (low + high) / 2;
		if (target->modules.at[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	for (size_t i = low; i-- > 0 && low - i <= MAX_NESTED;)
		if (address < target->modules.at[i].end)
			return &target->modules.at[i];
	return NULL;
}

const struct module *target_module_named(const struct target *target, const char *patterns)
{
	vec_each (module, &target->modules)
		if (name_matches(module->name, patterns))
			return module;
	return NULL;
}

int target_open_module(struct target *target, const struct module *module)
{
	return target->ops->open_module(target, module);
}

int target_open_path(struct target *target, const char *path)
{
	return target->ops->open_path(target, path);
}
