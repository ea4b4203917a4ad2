#include "symbols/exports.h"

#include "arch/arch.h"

enum { MAX_TAGS = 1024, MAX_SYMBOLS = 1 << 20, MAX_NAMES_SIZE = 64 << 20 };

struct tables {
	uint64_t symbols, names, names_size, hash, gnu_hash;
};

static struct tables find_tables(struct target *target, const struct module *module)
{
	struct tables tables = {0};
	uint64_t word = target->arch->pointer_size, tag, value;
	for (size_t i = 0; i < MAX_TAGS; i++) {
		uint64_t at = module->dynamic + 2 * i * word;
		if (!target_read_pointer(target, at, &tag) || tag == DT_NULL ||
		    !target_read_pointer(target, at + word, &value))
			break;
		// glibc relocates these pointers in place, and musl does not.
		uint64_t address = value < module->start ? value + module->bias : value;
		if (tag == DT_SYMTAB)
			tables.symbols = address;
		else if (tag == DT_STRTAB)
			tables.names = address;
		else if (tag == DT_STRSZ)
			tables.names_size = value;
		else if (tag == DT_HASH)
			tables.hash = address;
		else if (tag == DT_GNU_HASH)
			tables.gnu_hash = address;
	}
	return tables;
}

// Only the hash table tells how many symbols there are: the last one ends the highest chain.
static uint32_t count_by_gnu_hash(struct target *target, uint64_t table)
{
	struct {
		uint32_t bucket_count, first_symbol, bloom_count, bloom_shift;
	} header;
	if (!target_read(target, table, &header, sizeof(header)) || header.bucket_count == 0 ||
	    header.bucket_count > MAX_SYMBOLS)
		return 0;
	uint64_t start =
		table + sizeof(header) + (uint64_t)header.bloom_count * target->arch->pointer_size;
	size_t size = header.bucket_count * sizeof(uint32_t);
	AUTO_FREE uint32_t *buckets = allocate(1, size);
	if (!target_read(target, start, buckets, size))
		return 0;
	uint32_t last = 0, hash;
	for (size_t i = 0; i < header.bucket_count; i++)
		if (buckets[i] > last)
			last = buckets[i];
	for (; last >= header.first_symbol && last < MAX_SYMBOLS; last++) {
		uint64_t link = start + size + (last - header.first_symbol) * sizeof(hash);
		if (!target_read_u32(target, link, &hash))
			break;
		if (hash & 1)
			return last + 1;
	}
	return 0;
}

static bool read_symbols(struct target *target, uint64_t table, Elf64_Sym *symbols, size_t count)
{
	if (target->arch->pointer_size == 8)
		return target_read(target, table, symbols, count * sizeof(*symbols));
	AUTO_FREE Elf32_Sym *narrow = allocate(count, sizeof(*narrow));
	if (!target_read(target, table, narrow, count * sizeof(*narrow)))
		return false;
	for (size_t i = 0; i < count; i++)
		symbols[i] = (Elf64_Sym){narrow[i].st_name,  narrow[i].st_info,	 narrow[i].st_other,
					 narrow[i].st_shndx, narrow[i].st_value, narrow[i].st_size};
	return true;
}

char *symtab_add_exports(struct symtab *symtab, struct target *target, const struct module *module)
{
	if (!module->dynamic)
		return NULL;
	struct tables tables = find_tables(target, module);
	uint32_t count;
	if (!tables.hash || !target_read_u32(target, tables.hash + sizeof(count), &count))
		count = count_by_gnu_hash(target, tables.gnu_hash);
	if (count == 0 || count > MAX_SYMBOLS || tables.names_size > MAX_NAMES_SIZE)
		return NULL;

	AUTO_FREE Elf64_Sym *symbols = allocate(count, sizeof(*symbols));
	char *names = allocate(tables.names_size + 1, 1);
	if (!read_symbols(target, tables.symbols, symbols, count) ||
	    !target_read(target, tables.names, names, tables.names_size)) {
		free(names);
		return NULL;
	}
	for (size_t i = 0; i < count; i++)
		if (symbols[i].st_name < tables.names_size)
			symtab_add(symtab, &symbols[i], names + symbols[i].st_name, false);
	return names;
}
