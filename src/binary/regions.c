#include "binary/regions.h"

#include <string.h>

#include "base/intern.h"
#include "base/memory.h"
#include "base/text.h"

enum { MAX_VISITS = 1 << 20 };

// The parent is the last function defined above the region in its file.
struct parent_search {
	Dwarf_Word file, line;
	size_t visits;
	Dwarf_Die best;
	Dwarf_Word best_line;
	bool tied; // as the instances of a template are
};

bool is_anonymous_region(const char *name)
{
	return name_matches(name, ".omp_outlined.* .omp_task_entry.*");
}

static void consider(struct parent_search *search, Dwarf_Die *function)
{
	const char *name = dwarf_diename(function);
	Dwarf_Word file, line;
	// A lambda above the region has usually ended before it.
	if (!name || name_matches(name, ".* operator()*") ||
	    dwarf_hasattr(function, DW_AT_declaration) ||
	    dwarf_hasattr(function, DW_AT_abstract_origin) ||
	    !die_number(function, DW_AT_decl_file, &file) || file != search->file ||
	    !die_number(function, DW_AT_decl_line, &line) || line > search->line ||
	    line < search->best_line)
		return;
	search->tied = line == search->best_line;
	search->best = *function;
	search->best_line = line;
}

static void search_scope(struct parent_search *search, Dwarf_Die *scope, int depth)
{
	die_each_child (child, scope) {
		if (++search->visits > MAX_VISITS)
			return;
		int tag = dwarf_tag(&child);
		if (tag == DW_TAG_subprogram)
			consider(search, &child);
		else if (tag == DW_TAG_namespace && depth < MAX_DIE_DEPTH)
			search_scope(search, &child, depth + 1);
	}
}

const char *region_name(Dwarf_Die *region)
{
	struct parent_search search = {0};
	Dwarf_Die unit;
	if (!die_number(region, DW_AT_decl_file, &search.file) ||
	    !die_number(region, DW_AT_decl_line, &search.line) ||
	    !dwarf_diecu(region, &unit, NULL, NULL))
		return NULL;
	search_scope(&search, &unit, 0);
	const char *parent = search.best_line ? die_qualified_name(&search.best) : NULL;
	if (!parent || search.visits > MAX_VISITS)
		return NULL;
	int length = (int)strcspn(parent, search.tied ? "<" : "");
	AUTO_FREE char *name = format_string("%.*s.omp_outlined", length, parent);
	return intern(name);
}
