#include "binary/symtab.h"

#include <string.h>

#include "base/intern.h"

enum { VERSION_HIDDEN = 0x8000, KIND_LABEL = SYMBOL_OTHER + 1 };

void symtab_add(struct symtab *symtab, const GElf_Sym *symbol, const char *name, bool superseded)
{
	int type = GELF_ST_TYPE(symbol->st_info);
	if (symbol->st_shndx == SHN_UNDEF || !symbol->st_name || type == STT_FILE ||
	    type == STT_SECTION)
		return;
	uint8_t kind = KIND_LABEL;
	if (type == STT_TLS || symbol->st_shndx == SHN_ABS)
		kind = SYMBOL_OTHER;
	else if (type == STT_OBJECT || type == STT_COMMON)
		kind = SYMBOL_OBJECT;
	else if (type == STT_FUNC || type == STT_GNU_IFUNC || symbol->st_size)
		kind = SYMBOL_FUNCTION; // assembly often has a size and no type
	bool local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
	vec_push(&symtab->entries, (struct symtab_entry){name, symbol->st_value, symbol->st_size,
							 kind, local, superseded});
}

static void add_section(struct symtab *symtab, const struct elf_file *file, Elf_Scn *section,
			const GElf_Shdr *header)
{
	GElf_Shdr names_header;
	if (!gelf_getshdr(elf_getscn(file->elf, header->sh_link), &names_header))
		return;
	struct bytes names = elf_file_contents(file, &names_header), versions = {0};
	if (header->sh_type == SHT_DYNSYM)
		versions = elf_file_named_contents(file, ".gnu.version");
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Sym symbol;
	for (size_t i = 0; data && gelf_getsym(data, (int)i, &symbol); i++) {
		uint16_t version = 0;
		if (i < versions.size / sizeof(version))
			memcpy(&version, versions.at + i * sizeof(version), sizeof(version));
		if (symbol.st_name < names.size)
			symtab_add(symtab, &symbol, names.at + symbol.st_name,
				   version & VERSION_HIDDEN);
	}
	image_evict(elf_file_contents(file, header).at, elf_file_contents(file, header).size);
}

void symtab_add_file(struct symtab *symtab, const struct elf_file *file)
{
	bool seen_full = false, seen_dynamic = false;
	for (Elf_Scn *section = NULL; file && (section = elf_nextscn(file->elf, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		bool *seen = header.sh_type == SHT_SYMTAB ? &seen_full : &seen_dynamic;
		if (!*seen)
			add_section(symtab, file, section, &header);
		*seen = true;
	}
}

void symtab_deinit(struct symtab *symtab)
{
	vec_free(&symtab->entries);
	for (size_t kind = 0; kind < ARRAY_SIZE(symtab->by_address); kind++)
		ranges_deinit(&symtab->by_address[kind]);
}

static size_t name_length(const struct symtab_entry *entry)
{
	return strcspn(entry->name, "@");
}

static bool is_superseded(const struct symtab_entry *entry)
{
	const char *version = entry->name + name_length(entry);
	return entry->superseded || (version[0] == '@' && version[1] != '@');
}

// Negative when a programmer would rather write a than b.
static int compare_aliases(const struct symtab_entry *a, const struct symtab_entry *b)
{
	int order = COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
	if (!order)
		order = COMPARE(a->local, b->local);
	if (!order)
		order = COMPARE(name_length(a), name_length(b));
	return order ? order : strcmp(a->name, b->name);
}

static struct elf_symbol export_entry(const struct symtab_entry *entry)
{
	enum { MAX_NAME = 64 * 1024 };
	size_t length = name_length(entry);
	AUTO_FREE char *name =
		format_string("%.*s", length < MAX_NAME ? (int)length : MAX_NAME, entry->name);
	return (struct elf_symbol){intern(name), entry->address, entry->size};
}

static const struct ranges *sorted_ranges(struct symtab *symtab, enum symbol_kind kind)
{
	struct ranges *ranges = &symtab->by_address[kind];
	if (symtab->sorted[kind])
		return ranges;
	symtab->sorted[kind] = true;
	// A function without a size, such as a signal trampoline, still names its first byte.
	vec_each (entry, &symtab->entries)
		if (entry->kind == kind)
			ranges_add(ranges, entry->address,
				   entry->size ? entry->size : kind == SYMBOL_FUNCTION,
				   (uint64_t)(entry - symtab->entries.at));
	ranges_sort(ranges);
	return ranges;
}

bool symtab_at(struct symtab *symtab, enum symbol_kind kind, uint64_t address,
	       struct elf_symbol *ret)
{
	const struct ranges *ranges = sorted_ranges(symtab, kind);
	const struct symtab_entry *best = NULL;
	for (const struct range *range = ranges_find(ranges, address);
	     range && (!best || range->start == best->address);
	     range = ranges_next(ranges, range, address)) {
		const struct symtab_entry *entry = &symtab->entries.at[range->value];
		if (!best || compare_aliases(entry, best) < 0)
			best = entry;
	}
	if (best)
		*ret = export_entry(best);
	return best && ret->name[0];
}

bool symtab_find(const struct symtab *symtab, const char *name, struct elf_symbol *ret,
		 bool *absolute)
{
	size_t length = strlen(name);
	const struct symtab_entry *best = NULL;
	int best_rank = 0;
	vec_each (entry, &symtab->entries) {
		if (entry->name[0] != name[0] || strncmp(entry->name, name, length) != 0 ||
		    (entry->name[length] && entry->name[length] != '@'))
			continue;
		int rank = entry->local ? 1 : is_superseded(entry) ? 2 : 3;
		if (rank > best_rank) {
			best = entry;
			best_rank = rank;
		}
	}
	if (!best)
		return false;
	*ret = export_entry(best);
	*absolute = best->kind == SYMBOL_OTHER;
	return true;
}
