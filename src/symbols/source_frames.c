#include "symbols/source_frames.h"

#include <limits.h>
#include <string.h>

#include "base/intern.h"
#include "base/text.h"
#include "binary/demangle.h"

// The path as the compiler was given it: relative, if it lies under the build directory.
static const char *source_path(Dwarf_Die *unit, const char *path)
{
	if (!path || strnlen(path, PATH_MAX) == PATH_MAX)
		return NULL;
	Dwarf_Attribute attribute;
	const char *dir = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
	if (dir && dir[0] == '/' && starts_with(path, dir) && path[strlen(dir)] == '/')
		path += strlen(dir) + 1;
	while (starts_with(path, "./"))
		path += 2;
	return intern(path);
}

static void place_at_pc(struct frame *frame, Dwarf_Die *unit, uint64_t pc)
{
	Dwarf_Line *line = dwarf_getsrc_die(unit, pc);
	if (!line || dwarf_lineno(line, &frame->line) != 0 || frame->line < 0)
		frame->line = 0;
	if (line)
		frame->file = source_path(unit, dwarf_linesrc(line, NULL, NULL));
}

static void place_at_call(struct frame *frame, Dwarf_Die *unit, Dwarf_Die *callee)
{
	Dwarf_Word line, file;
	Dwarf_Files *files;
	if (die_number(callee, DW_AT_call_line, &line) && line <= INT_MAX)
		frame->line = (int)line;
	if (die_number(callee, DW_AT_call_file, &file) &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		frame->file = source_path(unit, dwarf_filesrc(files, file, NULL, NULL));
}

bool find_inner_scope(Dwarf_Die *scope, uint64_t pc, Dwarf_Die *ret)
{
	die_each_child (child, scope) {
		int tag = dwarf_tag(&child);
		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
		     tag == DW_TAG_try_block || tag == DW_TAG_catch_block) &&
		    dwarf_haspc(&child, pc) == 1) {
			*ret = child;
			return true;
		}
	}
	return false;
}

// Extends chain, which holds a function, with the calls inlined at pc. Returns its new length.
static size_t add_inlined_calls(Dwarf_Die chain[MAX_INLINE_DEPTH], uint64_t pc)
{
	size_t count = 1;
	Dwarf_Die scope = chain[0];
	for (int depth = 0; depth < 4 * MAX_INLINE_DEPTH && count < MAX_INLINE_DEPTH; depth++) {
		if (!find_inner_scope(&scope, pc, &scope))
			break;
		if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
			chain[count++] = scope;
	}
	return count;
}

// The symbol is the better name where DWARF has glibc's ___pthread_mutex_lock, or the bare
// operator() of a lambda.
static const char *function_name(Dwarf_Die *function, const char *symbol)
{
	const char *own = dwarf_diename(function);
	if (symbol && !die_mangled_name(function) && (!own || own[0] == '_' || is_mangled(symbol)))
		return demangle(symbol);
	return die_qualified_name(function);
}

size_t source_frames(struct debug_info *info, uint64_t pc, struct elf_symbol symbol,
		     struct frame ret[MAX_INLINE_DEPTH])
{
	Dwarf_Die unit, chain[MAX_INLINE_DEPTH];
	ret[0] = (struct frame){0};
	bool has_unit = info && debug_info_unit(info, pc, symbol.address, &unit);
	if (has_unit)
		place_at_pc(&ret[0], &unit, pc);
	if (!has_unit || !debug_info_function(info, &unit, pc, &chain[0])) {
		ret[0].function = symbol.name ? demangle(symbol.name) : NULL;
		return 1;
	}
	size_t count = add_inlined_calls(chain, pc);
	for (size_t i = 0; i + 1 < count; i++) {
		Dwarf_Die *call = &chain[count - 1 - i];
		ret[i].function = die_qualified_name(call);
		ret[i].inlined = true;
		ret[i + 1] = (struct frame){0};
		place_at_call(&ret[i + 1], &unit, call);
	}
	ret[count - 1].function = function_name(&chain[0], symbol.name);
	for (size_t i = 0; i < count; i++) {
		Dwarf_Die *function = &chain[count - 1 - i];
		if (name_matches(dwarf_diename(function) ?: ret[i].function,
				 ".omp_outlined.* .omp_task_entry.*"))
			ret[i].function = debug_info_region(info, function) ?: ret[i].function;
	}
	return count;
}
