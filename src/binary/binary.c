#include "binary/binary.h"

#include "binary/dwarf_file.h"

enum part { SYMTAB, DEBUG_INFO, EH_FRAME, DEBUG_FRAME, PARTS };

struct binary {
	UT_hash_handle hh;
	struct binary_files files;
	unsigned users;
	bool tried[PARTS];
	struct elf_file *mini; // its .gnu_debugdata
	struct symtab symtab;
	struct imports imports;
	struct debug_info *debug_info;
	Dwarf_CFI *eh_frame;
	struct dwarf_file debug_frame;
};

static struct binary *binaries;

struct binary *binary_open(struct binary_files files)
{
	struct binary *binary;
	HASH_FIND(hh, binaries, &files, sizeof(files), binary);
	if (!binary) {
		binary = allocate(1, sizeof(*binary));
		binary->files = files;
		imports_init(&binary->imports, files.loaded);
		HASH_ADD(hh, binaries, files, sizeof(files), binary);
	}
	binary->users++;
	return binary;
}

void binary_release(struct binary *binary)
{
	if (--binary->users)
		return;
	HASH_DEL(binaries, binary);
	dwarf_file_deinit(&binary->debug_frame);
	dwarf_cfi_end(binary->eh_frame);
	debug_info_destroy(binary->debug_info);
	imports_deinit(&binary->imports);
	symtab_deinit(&binary->symtab);
	elf_file_release(binary->mini);
	free(binary);
}

static bool first_use(struct binary *binary, enum part part)
{
	bool first = !binary->tried[part];
	binary->tried[part] = true;
	return first;
}

struct symtab *binary_symtab(struct binary *binary)
{
	if (first_use(binary, SYMTAB)) {
		if (binary->files.loaded && !elf_file_has_symtab(binary->files.debug))
			binary->mini = elf_file_mini_debug(binary->files.loaded);
		symtab_add_file(&binary->symtab, binary->files.loaded);
		symtab_add_file(&binary->symtab, binary->files.debug);
		symtab_add_file(&binary->symtab, binary->mini);
	}
	return &binary->symtab;
}

struct imports *binary_imports(struct binary *binary)
{
	return &binary->imports;
}

struct debug_info *binary_debug_info(struct binary *binary)
{
	const struct binary_files *files = &binary->files;
	if (first_use(binary, DEBUG_INFO))
		binary->debug_info = debug_info_create(
			elf_file_has_dwarf(files->loaded) ? files->loaded : files->debug,
			files->shared);
	return binary->debug_info;
}

Dwarf_Frame *binary_unwind_entry(struct binary *binary, uint64_t address)
{
	const struct elf_file *file = binary->files.loaded;
	Dwarf_Frame *entry;
	if (!file)
		return NULL;
	image_catch_faults();
	if (first_use(binary, EH_FRAME))
		binary->eh_frame = dwarf_getcfi_elf(file->elf);
	if (dwarf_cfi_addrframe(binary->eh_frame, address, &entry) == 0)
		return entry;
	if (first_use(binary, DEBUG_FRAME))
		dwarf_file_init(&binary->debug_frame, file, DWARF_FRAMES);
	return dwarf_cfi_addrframe(dwarf_getcfi(binary->debug_frame.dwarf), address, &entry) == 0
		       ? entry
		       : NULL;
}
