#include "binary/elf_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <libdeflate.h>
#include <lzma.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/intern.h"
#include "base/memory.h"

enum { MAX_BUILD_ID = 64, MAX_MINI_DEBUG = 128 << 20 };
static const uint64_t MAX_CHECKSUM_SIZE = UINT64_C(4) << 30;

static struct elf_file *open_files;

const char *build_id_text(struct bytes id)
{
	if (id.size < 2 || id.size > MAX_BUILD_ID)
		return NULL;
	char text[2 * MAX_BUILD_ID + 1];
	for (size_t i = 0; i < id.size; i++)
		snprintf(text + 2 * i, 3, "%02x", (unsigned char)id.at[i]);
	return intern(text);
}

// libelf allocates for every section, and a sparse file can claim billions. Only gcore has more
// than the header can count, and of those we need just the first, which counts the segments.
static void hide_overflowing_sections(struct image image)
{
	Elf64_Ehdr *wide = (Elf64_Ehdr *)image.bytes;
	Elf32_Ehdr *narrow = (Elf32_Ehdr *)image.bytes;
	if (wide->e_ident[EI_CLASS] == ELFCLASS64 && wide->e_shoff && !wide->e_shnum)
		wide->e_shnum = 1;
	if (wide->e_ident[EI_CLASS] == ELFCLASS32 && narrow->e_shoff && !narrow->e_shnum)
		narrow->e_shnum = 1;
}

struct elf_file *elf_file_from_image(struct image image)
{
	elf_version(EV_CURRENT);
	hide_overflowing_sections(image);
	struct elf_file *file = allocate(1, sizeof(*file));
	*file = (struct elf_file){image, elf_memory(image.bytes, image.size), .users = 1};
	if (!gelf_getehdr(file->elf, &file->header) ||
	    file->header.e_ident[EI_DATA] != ELFDATA2LSB) {
		elf_file_release(file);
		errno = ENOEXEC;
		return NULL;
	}
	const void *id;
	ssize_t size = file->header.e_type == ET_CORE ? 0 : dwelf_elf_gnu_build_id(file->elf, &id);
	if (size > 0)
		file->build_id = build_id_text((struct bytes){id, (size_t)size});
	return file;
}

// Our mapping keeps the inode from being reused, and the time shows a file that was rewritten.
struct elf_file *elf_file_open(int fd)
{
	AUTO_CLOSE int taken = fd;
	struct stat status;
	if (taken < 0 || fstat(taken, &status) != 0)
		return NULL;
	const uint64_t identity[] = {status.st_ino, status.st_dev, (uint64_t)status.st_size,
				     (uint64_t)status.st_ctim.tv_sec,
				     (uint64_t)status.st_ctim.tv_nsec};
	struct elf_file *file;
	HASH_FIND(hh, open_files, identity, sizeof(identity), file);
	if (file) {
		file->users++;
		return file;
	}
	struct image image;
	if (!image_map(taken, &image) || !(file = elf_file_from_image(image)))
		return NULL;
	memcpy(file->identity, identity, sizeof(identity));
	HASH_ADD(hh, open_files, identity, sizeof(identity), file);
	return file;
}

void elf_file_release(struct elf_file *file)
{
	if (!file || --file->users)
		return;
	if (file->hh.tbl)
		HASH_DEL(open_files, file);
	elf_end(file->elf);
	image_deinit(&file->image);
	free(file);
}

bool elf_file_has_checksum(struct elf_file *file, uint32_t checksum)
{
	if (file->image.size > MAX_CHECKSUM_SIZE)
		return false;
	if (!file->checksum)
		file->checksum = libdeflate_crc32(0, file->image.bytes, file->image.size);
	return file->checksum == checksum;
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
	size_t names = SHN_UNDEF;
	elf_getshdrstrndx(file->elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		if (gelf_getshdr(section, ret) && elf_file_contents(file, ret).at &&
		    strcmp(elf_strptr(file->elf, names, ret->sh_name) ?: "", name) == 0)
			return true;
	*ret = (GElf_Shdr){0};
	return false;
}

struct bytes elf_file_named_contents(const struct elf_file *file, const char *name)
{
	GElf_Shdr section;
	elf_file_section(file, name, &section);
	return elf_file_contents(file, &section);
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
