#include "symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <endian.h>
#include <errno.h>
#include <lzma.h>
#include <stdio.h>
#include <string.h>

#include "base/intern.h"
#include "base/memory.h"

enum { MAX_BUILD_ID = 64, MAX_MINI_DEBUG = 128 << 20 };

const char *build_id_text(struct bytes id)
{
	if (id.size < 2 || id.size > MAX_BUILD_ID)
		return NULL;
	char text[2 * MAX_BUILD_ID + 1];
	for (size_t i = 0; i < id.size; i++)
		snprintf(text + 2 * i, 3, "%02x", (unsigned char)id.at[i]);
	return intern(text);
}

struct elf_file *elf_file_from_image(struct image image)
{
	elf_version(EV_CURRENT);
	struct elf_file *file = allocate(1, sizeof(*file));
	file->image = image;
	file->elf = elf_memory(image.bytes, image.size);
	int our_order = BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB;
	if (!file->elf || !gelf_getehdr(file->elf, &file->header) ||
	    file->header.e_ident[EI_DATA] != our_order) {
		elf_file_destroy(file);
		errno = ENOEXEC;
		return NULL;
	}
	const void *id;
	ssize_t size = dwelf_elf_gnu_build_id(file->elf, &id);
	if (size > 0)
		file->build_id = build_id_text((struct bytes){id, (size_t)size});
	return file;
}

struct elf_file *elf_file_open(int fd)
{
	if (fd < 0)
		return NULL;
	struct image image;
	bool mapped = image_map(fd, &image);
	close(fd);
	return mapped ? elf_file_from_image(image) : NULL;
}

void elf_file_destroy(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	image_deinit(&file->image);
	free(file);
}

struct elf_file *elf_file_mini_debug(const struct elf_file *file)
{
	struct bytes packed = elf_file_named_contents(file, ".gnu_debugdata");
	struct image image; // only the pages that are written take memory
	if (!packed.at || !image_allocate(MAX_MINI_DEBUG, &image))
		return NULL;
	uint64_t memory_limit = MAX_MINI_DEBUG;
	size_t read = 0, written = 0;
	if (lzma_stream_buffer_decode(&memory_limit, 0, NULL, (const uint8_t *)packed.at, &read,
				      packed.size, (uint8_t *)image.bytes, &written,
				      image.size) == LZMA_OK)
		return elf_file_from_image(image);
	image_deinit(&image);
	return NULL;
}

static const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *section)
{
	size_t names;
	if (elf_getshdrstrndx(file->elf, &names) != 0)
		return "";
	const char *name = elf_strptr(file->elf, names, section->sh_name);
	return name ? name : "";
}

struct bytes elf_file_contents(const struct elf_file *file, const GElf_Shdr *section)
{
	if (section->sh_type == SHT_NOBITS || section->sh_size == 0 ||
	    section->sh_offset > file->image.size ||
	    section->sh_size > file->image.size - section->sh_offset)
		return (struct bytes){0};
	return (struct bytes){file->image.bytes + section->sh_offset, section->sh_size};
}

bool elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *ret)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		if (gelf_getshdr(section, ret) && elf_file_contents(file, ret).at &&
		    strcmp(elf_file_section_name(file, ret), name) == 0)
			return true;
	return false;
}

struct bytes elf_file_named_contents(const struct elf_file *file, const char *name)
{
	GElf_Shdr section;
	return elf_file_section(file, name, &section) ? elf_file_contents(file, &section)
						      : (struct bytes){0};
}

bool elf_file_has_symtab(const struct elf_file *file)
{
	return file && elf_file_named_contents(file, ".symtab").at;
}

bool elf_file_has_dwarf(const struct elf_file *file)
{
	return file && (elf_file_named_contents(file, ".debug_info").at ||
			elf_file_named_contents(file, ".zdebug_info").at);
}
