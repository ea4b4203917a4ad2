#include "binary/die.h"

#include <string.h>

#include "base/intern.h"
#include "base/memory.h"
#include "base/text.h"
#include "binary/demangle.h"

enum { MAX_REFERENCES = 16, MAX_NESTING = 8, MAX_PART = 512, MAX_VISITS = 1 << 20 };

bool die_number(Dwarf_Die *die, unsigned attribute, Dwarf_Word *ret)
{
	Dwarf_Attribute value;
	return dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), ret) == 0;
}

static bool follow_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *ret)
{
	Dwarf_Attribute value;
	Dwarf_Die found;
	if (!dwarf_formref_die(dwarf_attr(die, attribute, &value), &found))
		return false;
	*ret = found;
	return true;
}

bool die_type(Dwarf_Die *die, Dwarf_Die *ret)
{
	Dwarf_Attribute value;
	if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &value), ret))
		return false;
	follow_reference(ret, DW_AT_signature, ret); // a stand-in for the entry in a type unit
	return true;
}

const char *die_mangled_name(Dwarf_Die *die)
{
	Dwarf_Attribute value;
	const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &value));
	if (!name)
		name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &value));
	return is_mangled(name) ? name : NULL;
}

// With link-time optimisation, this is in another unit, and only that one knows the language.
static Dwarf_Die declaration_of(Dwarf_Die *die)
{
	Dwarf_Die found = *die;
	for (int i = 0; i < MAX_REFERENCES; i++)
		if (!follow_reference(&found, DW_AT_abstract_origin, &found) &&
		    !follow_reference(&found, DW_AT_specification, &found))
			break;
	return found;
}

static int language_of(Dwarf_Die *die)
{
	Dwarf_Die declaration = declaration_of(die), unit;
	return dwarf_diecu(&declaration, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
}

bool die_is_fortran(Dwarf_Die *die)
{
	int language = language_of(die);
	return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 ||
	       language == DW_LANG_Fortran95 || language == DW_LANG_Fortran03 ||
	       language == DW_LANG_Fortran08;
}

static bool is_c_function(Dwarf_Die *die)
{
	int language = language_of(die);
	return dwarf_tag(die) != DW_TAG_variable &&
	       (language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
		language == DW_LANG_C11);
}

// DWARF has no links to parents. Entries lie in order, so the way down to one leads through the
// last child that does not come after it.
static size_t find_ancestors(Dwarf_Die *die, Dwarf_Die ret[MAX_DIE_DEPTH])
{
	Dwarf_Die scope;
	if (!dwarf_diecu(die, &scope, NULL, NULL))
		return 0;
	for (size_t count = 0; count < MAX_DIE_DEPTH; count++) {
		Dwarf_Die last = {0};
		die_each_child (child, &scope) {
			if (child.addr == die->addr)
				return count;
			if ((char *)child.addr > (char *)die->addr)
				break;
			last = child;
		}
		if (!last.addr)
			break;
		ret[count] = scope = last;
	}
	return 0;
}

static void prepend(char **name, const char *scope)
{
	char *longer = format_string("%.*s::%s", MAX_PART, scope, *name);
	free(*name);
	*name = longer;
}

static const char *qualified_name(Dwarf_Die *die, int nesting);

// gcc names a region after its parent's symbol, which in Fortran is "MAIN__" or "step_".
static const char *gcc_region_name(Dwarf_Die *die, const char *own, int nesting)
{
	Dwarf_Die declaration = declaration_of(die), ancestors[MAX_DIE_DEPTH];
	size_t count = die_is_fortran(die) ? find_ancestors(&declaration, ancestors) : 0;
	while (count && dwarf_tag(&ancestors[count - 1]) != DW_TAG_subprogram)
		count--;
	const char *parent = count && nesting < MAX_NESTING
				     ? qualified_name(&ancestors[count - 1], nesting + 1)
				     : NULL;
	if (!parent)
		return demangle(own);
	AUTO_FREE char *name = format_string("%.*s%.*s", (int)strcspn(parent, "."), parent,
					     MAX_PART, strstr(own, "._omp_fn."));
	return intern(name);
}

static const char *qualified_name(Dwarf_Die *die, int nesting)
{
	const char *mangled = die_mangled_name(die), *own = dwarf_diename(die);
	if (mangled && dwarf_tag(die) != DW_TAG_variable)
		return demangle(mangled);
	if (own && strstr(own, "._omp_fn."))
		return gcc_region_name(die, own, nesting);
	if (!own || is_c_function(die))
		return own ? demangle(own) : NULL;

	Dwarf_Die declaration = declaration_of(die), ancestors[MAX_DIE_DEPTH];
	AUTO_FREE char *name = format_string("%.*s", MAX_PART, own);
	for (size_t i = find_ancestors(&declaration, ancestors); i-- > 0;) {
		Dwarf_Die *scope = &ancestors[i];
		int tag = dwarf_tag(scope);
		// A scope that is declared elsewhere has its own scopes there.
		if (follow_reference(scope, DW_AT_signature, scope) || tag == DW_TAG_subprogram ||
		    dwarf_hasattr(scope, DW_AT_specification)) {
			const char *outer =
				nesting < MAX_NESTING ? qualified_name(scope, nesting + 1) : NULL;
			if (outer)
				prepend(&name, outer);
			break;
		}
		const char *part = dwarf_diename(scope);
		if (part && tag != DW_TAG_common_block)
			prepend(&name, part);
		else if (!part && tag != DW_TAG_namespace && strncmp(name, "operator()", 10) == 0)
			prepend(&name, "{lambda}");
	}
	return intern(name);
}

const char *die_qualified_name(Dwarf_Die *die)
{
	return qualified_name(die, 0);
}

// The parent is the last function defined above the region in its file.
struct parent_search {
	Dwarf_Word file, line;
	size_t visits;
	Dwarf_Die best;
	Dwarf_Word best_line;
	bool tied; // as the instances of a template are
};

static void consider_parent(struct parent_search *search, Dwarf_Die *function)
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
			consider_parent(search, &child);
		else if (tag == DW_TAG_namespace && depth < MAX_DIE_DEPTH)
			search_scope(search, &child, depth + 1);
	}
}

const char *die_region_name(Dwarf_Die *region)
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
