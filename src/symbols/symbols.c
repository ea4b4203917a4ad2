#include "symbols/symbols.h"

#include <inttypes.h>
#include <string.h>

#include "base/intern.h"
#include "binary/demangle.h"
#include "symbols/fetch.h"
#include "symbols/member_path.h"
#include "symbols/module_names.h"
#include "symbols/perf_map.h"
#include "symbols/runtime.h"
#include "symbols/source_frames.h"

struct frame_list {
	size_t count;
	struct frame frames[MAX_INLINE_DEPTH]; // the cache keeps only those in use
};

struct symbols {
	struct target *target;
	struct file_search search;
	unsigned generation;
	struct module_names **modules; // in step with the target's; NULL until asked about
	size_t module_count;
	struct perf_map perf_map;
	unsigned arrivals;
	struct frame unknown;
};

static void follow_modules(struct symbols *symbols)
{
	struct target *target = symbols->target;
	if (symbols->generation == target->generation &&
	    symbols->module_count == target->modules.count)
		return;
	struct module_names **kept = allocate(target->modules.count + 1, sizeof(*kept));
	for (size_t i = 0; i < symbols->module_count; i++) {
		struct module_names *names = symbols->modules[i];
		const struct module *now =
			names ? target_module(target, names->module.start) : NULL;
		if (now && module_names_describe(names, now))
			kept[now - target->modules.at] = names;
		else
			module_names_destroy(names);
	}
	free(symbols->modules);
	symbols->modules = kept;
	symbols->module_count = target->modules.count;
	symbols->generation = target->generation;
}

struct symbols *symbols_create(struct target *target, const struct symbol_options *options)
{
	struct symbols *symbols = allocate(1, sizeof(*symbols));
	struct symbol_options given = options ? *options : (struct symbol_options){0};
	*symbols = (struct symbols){.target = target, .search = {target, .saved = given.saved}};
	file_search_add_dirs(&symbols->search, given.debug_dirs, given.debug_dir_count);
	return symbols;
}

void symbols_destroy(struct symbols *symbols)
{
	if (!symbols)
		return;
	for (size_t i = 0; i < symbols->module_count; i++)
		module_names_destroy(symbols->modules[i]);
	free(symbols->modules);
	vec_free(&symbols->search.debug_dirs);
	perf_map_deinit(&symbols->perf_map);
	free(symbols);
}

bool symbols_take_arrivals(struct symbols *symbols)
{
	unsigned arrivals = fetch_status().arrivals;
	if (arrivals == symbols->arrivals)
		return false;
	symbols->arrivals = arrivals;
	bool changed = false;
	for (size_t i = 0; i < symbols->module_count; i++) {
		if (!symbols->modules[i] || !module_files_are_outdated(&symbols->modules[i]->files))
			continue;
		module_names_destroy(symbols->modules[i]);
		symbols->modules[i] = NULL;
		changed = true;
	}
	symbols->target->generation += changed;
	return changed;
}

struct module_names *symbols_names_at(struct symbols *symbols, uint64_t address)
{
	follow_modules(symbols);
	const struct module *module = target_module(symbols->target, address);
	if (!module)
		return NULL;
	struct module_names **names = &symbols->modules[module - symbols->target->modules.at];
	if (!*names)
		*names = module_names_create(&symbols->search, module);
	return *names;
}

static struct elf_symbol read_symbol(struct module_names *names, struct target *target,
				     enum question question, uint64_t key)
{
	struct symtab *symtab = module_symtab(names, target);
	uint64_t offset = key - names->module.bias;
	struct elf_symbol symbol;
	bool absolute = false, found;
	if (question == ASK_NAME)
		found = symtab_find(symtab, (const char *)(uintptr_t)key, &symbol, &absolute);
	else if (question == ASK_OBJECT)
		found = symtab_at(symtab, SYMBOL_OBJECT, offset, &symbol);
	else
		found = imports_stub(binary_imports(names->binary), offset, &symbol) ||
			symtab_at(symtab, SYMBOL_FUNCTION, offset, &symbol);
	if (!found)
		return (struct elf_symbol){0};
	symbol.address += absolute ? 0 : names->module.bias;
	return symbol;
}

// Asks the module at an address. key is an address too, or an interned name for ASK_NAME.
static bool ask_symbol(struct symbols *symbols, uint64_t module, enum question question,
		       uint64_t key, struct elf_symbol *ret)
{
	struct module_names *names = symbols_names_at(symbols, module);
	if (!names)
		return false;
	const struct elf_symbol *known = module_recall(names, question, key, 0);
	if (!known) {
		struct elf_symbol found = read_symbol(names, symbols->target, question, key);
		known = module_remember(names, question, key, 0, &found, sizeof(found));
	}
	if (known->name)
		*ret = *known;
	return known->name;
}

bool symbols_function(struct symbols *symbols, uint64_t address, struct elf_symbol *ret)
{
	return ask_symbol(symbols, address, ASK_FUNCTION, address, ret);
}

bool symbols_object(struct symbols *symbols, uint64_t address, struct elf_symbol *ret)
{
	return ask_symbol(symbols, address, ASK_OBJECT, address, ret);
}

static bool find_among(struct symbols *symbols, bool in_program, const char *name,
		       struct elf_symbol *ret)
{
	vec_each (module, &symbols->target->modules)
		if (module->main == in_program &&
		    ask_symbol(symbols, module->start, ASK_NAME, (uintptr_t)name, ret))
			return true;
	return false;
}

bool symbols_find(struct symbols *symbols, const struct module *module, const char *name,
		  struct elf_symbol *ret)
{
	name = intern(name);
	if (module)
		return ask_symbol(symbols, module->start, ASK_NAME, (uintptr_t)name, ret);
	return find_among(symbols, true, name, ret) || find_among(symbols, false, name, ret);
}

bool symbols_is_imported(struct symbols *symbols, const struct module *module, const char *name)
{
	struct module_names *names = symbols_names_at(symbols, module->start);
	return names && imports_include(binary_imports(names->binary), name);
}

const char *symbols_import(struct symbols *symbols, uint64_t slot)
{
	struct module_names *names = symbols_names_at(symbols, slot);
	if (!names)
		return NULL;
	const char *const *known = module_recall(names, ASK_IMPORT, slot, 0);
	if (!known) {
		const char *name =
			imports_slot(binary_imports(names->binary), slot - names->module.bias);
		known = module_remember(names, ASK_IMPORT, slot, 0, &name, sizeof(name));
	}
	return *known;
}

static void describe_code(struct symbols *symbols, struct module_names *names, uint64_t pc,
			  uint64_t address, struct frame_list *ret)
{
	struct elf_symbol symbol = {0};
	if (symbols_function(symbols, address, &symbol))
		symbol.address -= names->module.bias;
	ret->count = source_frames(module_debug_info(names), address - names->module.bias, symbol,
				   ret->frames);
	for (struct frame *frame = ret->frames; frame < ret->frames + ret->count; frame++) {
		frame->pc = pc;
		frame->offset = pc - names->module.bias;
		frame->module = names->module.name;
		frame->runtime = is_runtime_frame(frame);
		names->lacked_name |= !frame->function;
	}
	struct frame *real = &ret->frames[ret->count - 1], start[MAX_INLINE_DEPTH];
	if (real->line && symbol.name && frame_region_suffix(real))
		real->region_line = start[source_frames(module_debug_info(names), symbol.address,
							symbol, start) -
					  1]
					    .line;
}

size_t symbols_frames(struct symbols *symbols, uint64_t pc, bool is_return_address,
		      const struct frame **ret)
{
	uint64_t address = pc - is_return_address;
	struct module_names *names = symbols_names_at(symbols, address);
	if (!names) {
		symbols->unknown = (struct frame){
			.pc = pc,
			.function = perf_map_name(&symbols->perf_map, symbols->target, address)};
		*ret = &symbols->unknown;
		return 1;
	}
	const struct frame_list *known = module_recall(names, ASK_FRAMES, pc, is_return_address);
	if (!known) {
		struct frame_list list;
		describe_code(symbols, names, pc, address, &list);
		known = module_remember(names, ASK_FRAMES, pc, is_return_address, &list,
					offsetof(struct frame_list, frames) +
						list.count * sizeof(*list.frames));
	}
	*ret = known->frames;
	return known->count;
}

static const char *name_from_dwarf(struct symbols *symbols, uint64_t start, uint64_t offset,
				   uint64_t size)
{
	Dwarf_Die variable;
	return module_variable(symbols_names_at(symbols, start), start, &variable)
		       ? member_path(&variable, offset, size)
		       : NULL;
}

static const char *describe_data(struct symbols *symbols, struct module_names *names,
				 uint64_t address, uint64_t size)
{
	struct elf_symbol object, original;
	if (!symbols_object(symbols, address, &object)) {
		names->lacked_name = true;
		module_request_debug_file(names);
		return NULL;
	}
	uint64_t offset = address - object.address;
	const char *name = name_from_dwarf(symbols, object.address, offset, size);
	// The loader moves a library's variable into a program that uses it; its DWARF stays
	// behind.
	if (!name && names->module.main &&
	    imports_is_copy(binary_imports(names->binary), address - names->module.bias) &&
	    find_among(symbols, false, object.name, &original) && original.size == object.size)
		name = name_from_dwarf(symbols, original.address, offset, size);
	if (name)
		return name;
	AUTO_FREE char *inside = format_string("%s+0x%" PRIx64, demangle(object.name), offset);
	return offset ? intern(inside) : demangle(object.name);
}

const char *symbols_variable(struct symbols *symbols, uint64_t address, uint64_t size)
{
	struct module_names *names = symbols_names_at(symbols, address);
	if (!names)
		return NULL;
	const char *const *known = module_recall(names, ASK_VARIABLE, address, size);
	if (!known) {
		const char *name = describe_data(symbols, names, address, size);
		known = module_remember(names, ASK_VARIABLE, address, size, &name, sizeof(name));
	}
	return *known;
}

void symbols_fold(struct symbols *symbols, uint64_t address)
{
	struct module_names *names = symbols_names_at(symbols, address);
	if (names)
		names->is_folded = true;
}

void symbols_explain(struct symbols *symbols, struct snapshot *snapshot)
{
	follow_modules(symbols);
	for (size_t i = 0; i < symbols->module_count; i++)
		if (symbols->modules[i] && !symbols->modules[i]->is_folded)
			module_names_explain(symbols->modules[i], &symbols->search, snapshot);
	perf_map_explain(&symbols->perf_map, symbols->target, snapshot);
}
