#include "binary/dwarf_file.h"

#include <endian.h>
#include <libdeflate.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <zstd.h>

#include "base/memory.h"

// Macros and name indexes are left out.
static const char *const wanted[] = {
	"info",	    "addr",	   "frame",   "abbrev", "str",	 "line", "line_str",
	"rnglists", "str_offsets", "aranges", "ranges", "types", "loc",	 "loclists",
};

enum { INFO, ADDRESSES, FRAME, SECTION_COUNT = ARRAY_SIZE(wanted), NAME_SIZE = 24 };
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

struct made_up_header {
	Elf64_Ehdr file;
	Elf64_Shdr sections[2 + SECTION_COUNT];
	char names[1 + SECTION_COUNT][NAME_SIZE];
};

enum { HEADER_ROOM = IMAGE_HEADROOM / 2 }; // for each part
_Static_assert(sizeof(struct made_up_header) <= HEADER_ROOM, "the header must fit");

static struct section packed_section(struct bytes stored, size_t header_size, uint64_t size,
				     uint32_t packing)
{
	if (size > MAX_UNPACKED_SIZE || (packing != ZLIB && packing != ZSTD))
		return (struct section){0};
	return (struct section){
		{stored.at + header_size, stored.size - header_size}, size, packing};
}

static struct section find_section(const struct elf_file *file, const char *suffix)
{
	char name[NAME_SIZE];
	GElf_Shdr header;
	snprintf(name, sizeof(name), ".debug_%s", suffix);
	if (!elf_file_section(file, name, &header)) {
		// The older GNU form: "ZLIB" and a big-endian size.
		snprintf(name, sizeof(name), ".zdebug_%s", suffix);
		struct bytes stored = elf_file_named_contents(file, name);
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
	// Faulting in small pages one by one takes as long as inflating.
	madvise(ret->bytes, ret->size, MADV_HUGEPAGE);
	char *next = ret->bytes;
	for (struct section *section = sections; section < sections + SECTION_COUNT; section++) {
		if (!section->size)
			continue;
		if (section >= sections + FIRST_OF_LOCATIONS)
			vec_push(&dwarf->deferred, (struct deferred_section){*section, next});
		else if (!unpack(section, next))
			return false;
		section->stored = (struct bytes){next, section->size};
		next += section->size + 1;
	}
	return true;
}

// libdw takes the size of an entry in .debug_addr from the file's class.
static void narrow_header(struct made_up_header *header)
{
	const struct made_up_header wide = *header;
	Elf32_Ehdr file = {.e_type = wide.file.e_type,
			   .e_machine = wide.file.e_machine,
			   .e_version = EV_CURRENT,
			   .e_shoff = (Elf32_Off)wide.file.e_shoff,
			   .e_ehsize = sizeof(file),
			   .e_shentsize = sizeof(Elf32_Shdr),
			   .e_shnum = wide.file.e_shnum,
			   .e_shstrndx = wide.file.e_shstrndx};
	memcpy(file.e_ident, wide.file.e_ident, EI_NIDENT);
	file.e_ident[EI_CLASS] = ELFCLASS32;
	memcpy(&header->file, &file, sizeof(file));
	for (size_t i = 0; i < file.e_shnum; i++) {
		const Elf64_Shdr *from = &wide.sections[i];
		Elf32_Shdr to = {.sh_name = from->sh_name,
				 .sh_type = from->sh_type,
				 .sh_offset = (Elf32_Off)from->sh_offset,
				 .sh_size = (Elf32_Word)from->sh_size,
				 .sh_addralign = 1};
		memcpy((char *)header->sections + i * sizeof(to), &to, sizeof(to));
	}
}

static Elf *make_up_elf(const struct elf_file *file, const struct image *image,
			const struct section *sections, enum dwarf_part part)
{
	char *base = image->bytes - (size_t)(part + 1) * HEADER_ROOM;
	struct made_up_header *header = memset(base, 0, sizeof(*header));
	header->file = (Elf64_Ehdr){
		.e_type = ET_DYN,
		.e_machine = file->header.e_machine,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct made_up_header, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = 2,
		.e_shstrndx = 1,
	};
	memcpy(header->file.e_ident, file->header.e_ident, EI_NIDENT);
	header->file.e_ident[EI_CLASS] = ELFCLASS64;
	header->sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
					   .sh_offset = offsetof(struct made_up_header, names),
					   .sh_size = sizeof(header->names)};
	for (unsigned i = 0; i < SECTION_COUNT; i++) {
		if (!sections[i].size)
			continue;
		snprintf(header->names[i + 1], NAME_SIZE, ".debug_%s", wanted[i]);
		header->sections[header->file.e_shnum++] = (Elf64_Shdr){
			.sh_name = (i + 1) * NAME_SIZE,
			.sh_type = SHT_PROGBITS,
			.sh_offset = (uint64_t)(sections[i].stored.at - base),
			.sh_size = sections[i].size,
			.sh_addralign = 1,
		};
	}
	if (file->header.e_ident[EI_CLASS] == ELFCLASS32)
		narrow_header(header);
	return elf_memory(base, (size_t)(image->bytes - base) + image->size);
}

bool dwarf_file_init(struct dwarf_file *ret, const struct elf_file *file, enum dwarf_part part)
{
	*ret = (struct dwarf_file){0};
	struct section sections[SECTION_COUNT];
	bool packed = false;
	for (size_t i = 0; i < SECTION_COUNT; i++) {
		sections[i] = (i == FRAME) == (part == DWARF_FRAMES) ? find_section(file, wanted[i])
								     : (struct section){0};
		packed |= sections[i].packing != PLAIN;
	}
	if (!packed || unpack_all(sections, ret))
		ret->elf =
			make_up_elf(file, packed ? &ret->unpacked : &file->image, sections, part);
	if (ret->elf)
		ret->dwarf = dwarf_begin_elf(ret->elf, DWARF_C_READ, NULL);
	if (!ret->dwarf) {
		dwarf_file_deinit(ret);
		return false;
	}
	ret->info = sections[INFO].stored;
	ret->addresses = sections[ADDRESSES].stored;
	return true;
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
	dwarf_end(dwarf->dwarf);
	elf_end(dwarf->elf);
	image_deinit(&dwarf->unpacked);
	*dwarf = (struct dwarf_file){0};
}
