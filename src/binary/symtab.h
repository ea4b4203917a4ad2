// The symbols of one module, merged from all its tables. Addresses are those of the ELF file.
#pragma once

#include "binary/elf_file.h"
#include "binary/ranges.h"
#include "binary/symbol.h"

enum symbol_kind { SYMBOL_FUNCTION, SYMBOL_OBJECT, SYMBOL_OTHER };

struct symtab_entry {
	const char *name; // in the file's memory, perhaps with "@VERSION"
	uint64_t address, size;
	uint8_t kind;
	bool local;
	bool superseded; // a version kept only for old programs
};

struct symtab {
	VEC(struct symtab_entry) entries;
	struct ranges by_address[SYMBOL_OTHER]; // for each kind, sorted on first use
	bool sorted[SYMBOL_OTHER];
};

// The file must outlive the table. Accepts NULL.
void symtab_add_file(struct symtab *symtab, const struct elf_file *file);
void symtab_add(struct symtab *symtab, const GElf_Sym *symbol, const char *name, bool superseded);
void symtab_deinit(struct symtab *symtab);

bool symtab_at(struct symtab *symtab, enum symbol_kind kind, uint64_t address,
	       struct elf_symbol *ret);
// Sets *absolute for a thread-local or absolute symbol, which does not move with its module.
bool symtab_find(const struct symtab *symtab, const char *name, struct elf_symbol *ret,
		 bool *absolute);
