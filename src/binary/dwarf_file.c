#include "binary/dwarf_file.h"

#include <dwarf.h>
#include <endian.h>
#include <libdeflate.h>
#include <string.h>
#include <zstd.h>

#include "base/memory.h"
#include "base/thread.h"

enum { NAME_SIZE = 24, MAX_ATTRIBUTES = 64, WORTH_A_THREAD = 1 << 20 };

// Macros and name indexes are left out. This is also the made-up file's table of names.
static const char wanted[][NAME_SIZE] = {
	".debug_info",	 ".debug_addr",	 ".debug_frame",    ".debug_aranges",  ".debug_abbrev",
	".debug_str",	 ".debug_line",	 ".debug_line_str", ".debug_rnglists", ".debug_str_offsets",
	".debug_ranges", ".debug_types", ".debug_loc",	    ".debug_loclists",
};

enum { INFO, ADDRESSES, FRAME, ARANGES, SECTION_COUNT = ARRAY_SIZE(wanted) };
enum { FIRST_OF_LOCATIONS = SECTION_COUNT - 2 };
enum packing { PLAIN, ZLIB, ZSTD }; // as ch_type counts them

// Real DWARF shrinks about fourfold. A small file must not make us fill gigabytes.
enum { MAX_RATIO = 64, SMALL_SIZE = 16 << 20 };
static const uint64_t MAX_UNPACKED_SIZE = UINT64_C(4) << 30;

struct section {
	struct bytes stored;
	uint64_t size;
	uint32_t packing;
};

struct deferred_section {
	struct section section;
	char *room;
};

static struct section packed_section(struct bytes stored, size_t header_size, uint64_t size,
				     uint32_t packing)
{
	if (size > MAX_UNPACKED_SIZE || (packing != ZLIB && packing != ZSTD))
		return (struct section){0};
	return (struct section){
		{stored.at + header_size, stored.size - header_size}, size, packing};
}

static struct section find_section(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;
	if (!elf_file_section(file, name, &header)) {
		// The older GNU form: "ZLIB" and a big-endian size.
		AUTO_FREE char *old_name = format_string(".z%s", name + 1);
		struct bytes stored = elf_file_named_contents(file, old_name);
		uint64_t size;
		if (stored.size < 4 + sizeof(size))
			return (struct section){0};
		memcpy(&size, stored.at + 4, sizeof(size));
		return packed_section(stored, 4 + sizeof(size), be64toh(size), ZLIB);
	}
	struct bytes stored = elf_file_contents(file, &header);
	if (!(header.sh_flags & SHF_COMPRESSED))
		return (struct section){stored, stored.size, PLAIN};
	if (stored.size < sizeof(Elf64_Chdr))
		return (struct section){0};
	union {
		Elf32_Chdr narrow;
		Elf64_Chdr wide;
	} as;
	memcpy(&as, stored.at, sizeof(as));
	if (file->header.e_ident[EI_CLASS] == ELFCLASS32)
		return packed_section(stored, sizeof(as.narrow), as.narrow.ch_size,
				      as.narrow.ch_type);
	return packed_section(stored, sizeof(as.wide), as.wide.ch_size, as.wide.ch_type);
}

static bool unpack(const struct section *section, char *to)
{
	struct bytes from = section->stored;
	bool done = true;
	if (section->packing == PLAIN) {
		memcpy(to, from.at, from.size);
	} else if (section->packing == ZSTD) {
		done = ZSTD_decompress(to, section->size, from.at, from.size) == section->size;
	} else {
		struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
		done = inflater &&
		       libdeflate_zlib_decompress(inflater, from.at, from.size, to, section->size,
						  NULL) == LIBDEFLATE_SUCCESS;
		libdeflate_free_decompressor(inflater);
	}
	image_evict(from.at, from.size);
	return done;
}

static void *unpack_deferred(void *argument)
{
	struct deferred_section *deferred = argument;
	return unpack(&deferred->section, deferred->room) ? deferred : NULL;
}

// The first section, .debug_info, is about as large as the rest together, and gets its own thread.
static bool unpack_each(struct deferred_section *sections, size_t count)
{
	pthread_t thread;
	bool beside = count > 1 && sections->section.size > WORTH_A_THREAD;
	struct error *error = beside ? thread_start(unpack_deferred, sections, &thread) : NULL;
	beside &= !error;
	error_destroy(error);
	bool done = true;
	for (size_t i = beside; i < count && done; i++)
		done = unpack_deferred(&sections[i]);
	void *first = sections;
	if (beside)
		pthread_join(thread, &first);
	return done && first;
}

// Moves all the sections into one new image.
static bool unpack_all(struct section *sections, struct dwarf_file *dwarf)
{
	struct image *ret = &dwarf->unpacked;
	uint64_t total = 0, stored = 0;
	for (size_t i = 0; i < SECTION_COUNT; i++) {
		total += sections[i].size + 1; // a zero ends an unfinished string
		stored += sections[i].stored.size;
	}
	if (total > MAX_UNPACKED_SIZE || (total > SMALL_SIZE && total / MAX_RATIO > stored) ||
	    !image_allocate(total, ret))
		return false;
	// Not in huge pages: a virtual machine can take 3 ms to supply each.
	char *next = ret->bytes;
	struct deferred_section now[SECTION_COUNT];
	size_t count = 0;
	for (struct section *section = sections; section < sections + SECTION_COUNT; section++) {
		if (!section->size)
			continue;
		if (section >= sections + FIRST_OF_LOCATIONS)
			vec_push(&dwarf->deferred, (struct deferred_section){*section, next});
		else
			now[count++] = (struct deferred_section){*section, next};
		section->stored = (struct bytes){next, section->size};
		next += section->size + 1;
	}
	return unpack_each(now, count);
}

static bool add_section(Elf *elf, size_t name, unsigned type, struct bytes contents)
{
	Elf_Scn *section = elf_newscn(elf);
	Elf_Data *data = elf_newdata(section);
	if (!data)
		return false;
	data->d_buf = (void *)contents.at;
	data->d_size = contents.size;
	return gelf_update_shdr(section,
				&(GElf_Shdr){(GElf_Word)name, type, .sh_size = contents.size});
}

// It keeps the file's class, from which libdw takes the size of an entry in .debug_addr.
static bool make_up_elf(const struct elf_file *file, const struct section *sections, Elf **ret)
{
	GElf_Ehdr header = file->header;
	header.e_shstrndx = 1;
	// libelf cannot add a section to the clone of a file that has none.
	Elf *elf = *ret = elf_nextscn(file->elf, NULL) ? elf_clone(file->elf, ELF_C_EMPTY) : NULL;
	bool made = gelf_newehdr(elf, header.e_ident[EI_CLASS]) && gelf_update_ehdr(elf, &header) &&
		    add_section(elf, strlen(*wanted), SHT_STRTAB,
				(struct bytes){(const char *)wanted, sizeof(wanted)});
	for (size_t i = 0; made && i < SECTION_COUNT; i++)
		made = !sections[i].size ||
		       add_section(elf, i * NAME_SIZE, SHT_PROGBITS, sections[i].stored);
	return made;
}

bool dwarf_file_init(struct dwarf_file *ret, const struct elf_file *file, enum dwarf_part part)
{
	struct section *sections = allocate(SECTION_COUNT, sizeof(*sections));
	*ret = (struct dwarf_file){.file = file, .sections = sections};
	bool packed = false;
	for (size_t i = 0; i < SECTION_COUNT; i++) {
		sections[i] = (i == FRAME) == (part == DWARF_FRAMES) ? find_section(file, wanted[i])
								     : (struct section){0};
		packed |= sections[i].packing != PLAIN;
	}
	if ((!packed || unpack_all(sections, ret)) && make_up_elf(file, sections, &ret->elf))
		ret->dwarf = dwarf_begin_elf(ret->elf, DWARF_C_READ, NULL);
	if (!ret->dwarf) {
		dwarf_file_deinit(ret);
		return false;
	}
	ret->info = sections[INFO].stored;
	ret->addresses = sections[ADDRESSES].stored;
	ret->aranges = sections[ARANGES].stored;
	return true;
}

static bool stands_alone(Dwarf *dwarf)
{
	Dwarf_Off next;
	size_t header_size, length;
	Dwarf_Die unit;
	if (dwarf_nextcu(dwarf, 0, &next, &header_size, NULL, NULL, NULL) != 0 ||
	    !dwarf_offdie(dwarf, header_size, &unit))
		return false;
	Dwarf_Abbrev *abbrev;
	for (Dwarf_Off at = 0; (abbrev = dwarf_getabbrev(&unit, at, &length)) != DWARF_END_ABBREV;
	     at += length) {
		if (!abbrev)
			return false;
		unsigned form;
		for (size_t i = 0; dwarf_getabbrevattr(abbrev, i, NULL, &form, NULL) == 0; i++)
			if (i == MAX_ATTRIBUTES || form == DW_FORM_ref_addr ||
			    form == DW_FORM_ref_sig8 || form == DW_FORM_indirect)
				return false;
	}
	return true;
}

bool dwarf_file_init_unit(struct dwarf_file *ret, const struct dwarf_file *whole, struct bytes unit)
{
	*ret = (struct dwarf_file){0};
	struct section sections[SECTION_COUNT];
	memcpy(sections, whole->sections, sizeof(sections));
	sections[INFO] = (struct section){unit, unit.size, PLAIN};
	if (make_up_elf(whole->file, sections, &ret->elf))
		ret->dwarf = dwarf_begin_elf(ret->elf, DWARF_C_READ, NULL);
	if (ret->dwarf && stands_alone(ret->dwarf))
		return true;
	dwarf_file_deinit(ret);
	return false;
}

void dwarf_file_need_locations(struct dwarf_file *dwarf)
{
	vec_each (deferred, &dwarf->deferred)
		if (!unpack(&deferred->section, deferred->room))
			memset(deferred->room, 0, deferred->section.size); // empty lists
	vec_free(&dwarf->deferred);
}

void dwarf_file_deinit(struct dwarf_file *dwarf)
{
	vec_free(&dwarf->deferred);
	free(dwarf->sections);
	dwarf_end(dwarf->dwarf);
	elf_end(dwarf->elf);
	image_deinit(&dwarf->unpacked);
	*dwarf = (struct dwarf_file){0};
}
