#include "symbols/module_names.h"

#include <string.h>

#include "base/text.h"
#include "model/missing_names.h"
#include "symbols/exports.h"
#include "symbols/fetch.h"
#include "symbols/runtime.h"

enum { MAX_ANSWERS = 1 << 15 }; // to each question

struct module_names *module_names_create(const struct file_search *search,
					 const struct module *module)
{
	struct module_names *names = allocate(1, sizeof(*names));
	names->module = *module;
	names->module.first.path = NULL;
	module_files_init(&names->files, search, module);
	names->binary = binary_open(names->files.found);
	return names;
}

void module_names_destroy(struct module_names *names)
{
	if (!names)
		return;
	for (int i = 0; i < QUESTIONS; i++)
		cache_clear(&names->answers[i]);
	symtab_deinit(&names->exports);
	free(names->export_names);
	binary_release(names->binary);
	module_files_deinit(&names->files);
	free(names);
}

bool module_names_describe(const struct module_names *names, const struct module *module)
{
	const struct module *ours = &names->module;
	return ours->start == module->start && ours->end == module->end &&
	       ours->bias == module->bias && ours->path == module->path &&
	       ours->build_id == module->build_id && ours->first.inode == module->first.inode &&
	       ours->first.device == module->first.device;
}

struct symtab *module_symtab(struct module_names *names, struct target *target)
{
	struct symtab *symtab = binary_symtab(names->binary);
	if (symtab->entries.count)
		return symtab;
	if (!names->tried_exports)
		names->export_names = symtab_add_exports(&names->exports, target, &names->module);
	names->tried_exports = true;
	return &names->exports;
}

void module_request_debug_file(const struct module_names *names)
{
	fetch_request(names->files.awaited,
		      is_runtime_module(names->module.name) ? FETCH_RUNTIME : FETCH_PROGRAM);
}

bool module_has_names(const struct module_names *names)
{
	return elf_file_has_symtab(names->files.found.loaded) ||
	       elf_file_has_symtab(names->files.found.debug);
}

struct debug_info *module_debug_info(struct module_names *names)
{
	if (!names)
		return NULL;
	module_request_debug_file(names);
	return binary_debug_info(names->binary);
}

bool module_variable(struct module_names *names, uint64_t address, Dwarf_Die *ret)
{
	struct debug_info *info = module_debug_info(names);
	return info && debug_info_variable(info, address - names->module.bias, ret);
}

const void *module_recall(const struct module_names *names, enum question question, uint64_t first,
			  uint64_t second)
{
	const void *answer = cache_find(&names->answers[question], first, second);
	if (!answer)
		image_catch_faults(); // the caller is about to read the files
	return answer;
}

const void *module_remember(struct module_names *names, enum question question, uint64_t first,
			    uint64_t second, const void *answer, size_t size)
{
	return memcpy(cache_add(&names->answers[question], MAX_ANSWERS, first, second, size),
		      answer, size);
}

static char *places_searched(const struct file_search *search)
{
	char *places = copy_string("beside it");
	vec_each (dir, &search->debug_dirs) {
		char *longer = format_string("%s or in %s", places, *dir);
		free(places);
		places = longer;
	}
	if (!fetch_is_enabled())
		return places;
	AUTO_FREE char *local = places;
	return format_string("%s, nor has debuginfod sent one", local);
}

static bool is_packaged(const struct module *module)
{
	return name_matches(module->path,
			    "/usr/bin/* /usr/sbin/* /usr/lib* /bin/* /sbin/* /lib/* /lib64/*");
}

void module_names_explain(const struct module_names *names, const struct file_search *search,
			  struct snapshot *snapshot)
{
	const struct module *module = &names->module;
	const struct module_files *files = &names->files;
	// With a symbol table, a gap is nothing the user can fill. A stripped libc is the rule, and
	// gets only a footnote in the text report.
	if (!names->lacked_name || module_has_names(names) ||
	    ((files->found.loaded || search->saved) && is_runtime_module(module->name)))
		return;
	AUTO_FREE char *why = files->found.loaded ? format_string("%s" NAMES_STRIPPED, module->path)
						  : format_string(NAMES_UNUSABLE "%s (%s)",
								  module->path, files->problem);
	AUTO_FREE char *places = places_searched(search);
	AUTO_FREE char *where =
		files->mismatch ? format_string("%s belongs to another build", files->mismatch)
				: format_string("there is no debug file %s", places);
	AUTO_FREE char *text = format_string(
		MISSING_NAMES "%s, and %s; %sinstall its debug symbols%s%s%s%s, or give "
			      "their directory with --debug-dir",
		why, where,
		files->found.loaded || search->saved || geteuid() == 0 ? "" : "run as root, ",
		module->build_id ? " (build-id " : "", module->build_id ? module->build_id : "",
		module->build_id ? ")" : "",
		is_packaged(module) ? " from its -dbgsym or -debuginfo package" : "");
	vec_each (warning, &snapshot->warnings)
		if (*warning && strcmp(*warning, text) == 0) // another process has the module too
			return;
	snapshot_warn(snapshot, "%s", text);
}
