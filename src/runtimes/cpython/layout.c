#include "runtimes/cpython/layout.h"

#include <string.h>

#include "base/intern.h"
#include "base/text.h"
#include "locks/family.h"

// From 3.13, _PyRuntime starts with _Py_DebugOffsets. This marks a place in that table.
enum { LISTED = 1 << 24 };

static const struct layout layouts[] = {
#include "runtimes/cpython/layouts.def"
};

enum { RELEASE_CANDIDATE = 0xc0, RELEASE_LEVEL = 0xf0 };

static bool exports(struct process_state *process, const struct module *module, const char *name)
{
	return symbols_find(process->symbols, module, name, &(struct elf_symbol){0});
}

// As PY_VERSION_HEX. Before 3.11 only the functions that each version added tell.
static uint32_t version_of(struct process_state *process, const struct module *module)
{
	struct elf_symbol symbol;
	if (symbols_find(process->symbols, module, "Py_Version", &symbol))
		return number_at(process, symbol.address);
	return exports(process, module, "PyIter_Send")	   ? 0x030a00f0
	       : exports(process, module, "PyCMethod_New") ? 0x030900f0
							   : 0x030800f0;
}

static bool resolve_listed(const struct process_state *process, uint64_t runtime,
			   struct layout *layout)
{
	for (uint32_t *field = layout->at; field < layout->at + FIELD_COUNT; field++) {
		uint64_t offset =
			*field < LISTED ? *field : pointer_at(process, runtime + *field - LISTED);
		if (offset >= LISTED)
			return false;
		*field = (uint32_t)offset;
	}
	return !layout->at[STATE_TID] || layout->at[STATE_TID] == layout->at[STATE_IDENT] + 8;
}

// A build with Py_TRACE_REFS has longer headers.
static bool fits_objects(struct process_state *process, const struct module *module,
			 const struct layout *layout)
{
	struct elf_symbol type;
	char name[sizeof("type")];
	return symbols_find(process->symbols, module, "PyType_Type", &type) &&
	       target_read(process->target,
			   pointer_at(process, type.address + layout->at[TYPE_NAME]), name,
			   sizeof(name)) &&
	       memcmp(name, "type", sizeof(name)) == 0;
}

const char *layout_find(struct process_state *process, const struct module *module,
			uint64_t runtime, struct layout *ret)
{
	struct {
		char cookie[8];
		uint64_t version, free_threaded;
	} table = {0};
	uint32_t version = version_of(process, module);
	bool has_table = target_read(process->target, runtime, &table, sizeof(table)) &&
			 memcmp(table.cookie, "xdebugpy", sizeof(table.cookie)) == 0;
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		*ret = layouts[i];
		if (version >> 16 != (0x300 | (uint32_t)ret->minor) ||
		    (version & RELEASE_LEVEL) < RELEASE_CANDIDATE ||
		    ret->free_threaded != (has_table && table.free_threaded))
			continue;
		if ((has_table || ret->minor < 13) && resolve_listed(process, runtime, ret) &&
		    fits_objects(process, module, ret))
			return NULL;
		*ret = (struct layout){0};
		return "this build's structures are not laid out as its version's are";
	}
	*ret = (struct layout){0};
	if (version >> 16 == 0x308) {
		// Enough for the GIL's holder.
		ret->at[STATE_IDENT] = layouts->at[STATE_IDENT];
		ret->at[STATE_FRAME] = layouts->at[STATE_FRAME];
		return "its version is older than 3.9";
	}
	AUTO_FREE char *why = format_string(
		"version %u.%u%s is not one that it knows", version >> 24, version >> 16 & 0xff,
		(version & RELEASE_LEVEL) < RELEASE_CANDIDATE ? ", before its release," : "");
	return intern(why);
}
