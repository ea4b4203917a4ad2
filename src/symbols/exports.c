#include "symbols/exports.h"

#include "target/modules.h"

enum { MAX_SYMBOLS = 1 << 20, MAX_NAMES_SIZE = 64 << 20 };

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
	uint64_t hash = module_tag_address(target, module, DT_HASH);
	uint64_t names_size = module_tag(target, module, DT_STRSZ);
	uint32_t count;
	if (!hash || !target_read_u32(target, hash + sizeof(count), &count))
		count = count_by_gnu_hash(target, module_tag_address(target, module, DT_GNU_HASH));
	if (count == 0 || count > MAX_SYMBOLS || names_size > MAX_NAMES_SIZE)
		return NULL;

	AUTO_FREE Elf64_Sym *symbols = allocate(count, sizeof(*symbols));
	char *names = allocate(names_size + 1, 1);
	if (!read_symbols(target, module_tag_address(target, module, DT_SYMTAB), symbols, count) ||
	    !target_read(target, module_tag_address(target, module, DT_STRTAB), names,
			 names_size)) {
		free(names);
		return NULL;
	}
	for (size_t i = 0; i < count; i++)
		if (symbols[i].st_name < names_size)
			symtab_add(symtab, &symbols[i], names + symbols[i].st_name, false);
	return names;
}
