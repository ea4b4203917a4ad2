#include "target/core_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "arch/cpus.h"
#include "base/hash.h"
#include "base/packing.h"
#include "binary/elf_file.h"
#include "os/files.h"
#include "target/elf_memory.h"
#include "target/packed_core.h"

enum { MAX_MAPPINGS = 1 << 20, MAX_THREADS = 1 << 16, MAX_NOTE_BYTES = 1 << 30 };
enum { MAX_NOTE_SEGMENTS = 64, MAX_NOTES = 16 * MAX_THREADS };

// Offsets in elf_prstatus and elf_prpsinfo.
struct note_layout {
	size_t tid, registers, pid, parent, name;
};

static struct note_layout layout_of(const struct core_file *file)
{
	return file->arch->pointer_size == 8 ? (struct note_layout){32, 112, 24, 28, 40}
					     : (struct note_layout){24, 72, 12, 16, 28};
}

static uint16_t header_field(const Elf64_Ehdr *header, uint16_t value)
{
	return header->e_ident[EI_DATA] == ELFDATA2MSB ? __builtin_bswap16(value) : value;
}

// Both classes begin alike, as far as the machine.
static bool is_core_header(const Elf64_Ehdr *header)
{
	return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
	       header_field(header, header->e_type) == ET_CORE;
}

static bool read_core_header(int fd, Elf64_Ehdr *ret)
{
	*ret = (Elf64_Ehdr){0};
	return pread(fd, ret, sizeof(*ret), 0) == sizeof(*ret) && is_core_header(ret);
}

bool holds_core(int fd, bool if_in_doubt)
{
	Elf64_Ehdr header;
	if (!packer_of(fd))
		return read_core_header(fd, &header);
	return packed_core_peek(fd, &header, sizeof(header)) ? is_core_header(&header)
							     : if_in_doubt;
}

bool looks_like_core(const char *path, bool if_in_doubt)
{
	AUTO_CLOSE int fd = open_regular(AT_FDCWD, path);
	return fd >= 0 && holds_core(fd, if_in_doubt);
}

struct error *core_is_for_dump(const char *path)
{
	return error_create(0, "%s is a core file; use 'lockwatch dump --core %s'", path, path);
}

static struct error *unpack(struct core_file *file, const char *packer)
{
	if (!holds_core(file->fd, true))
		return error_create(ENOEXEC,
				    "%s is compressed, and what it holds is not a core file; "
				    "unpack it first: %s -dc %s",
				    file->path, packer, file->path);
	AUTO_CLOSE int packed = file->fd;
	file->fd = -1;
	return packed_core_unpack(packed, file->path, &file->fd);
}

static struct error *explain_not_a_core(const struct core_file *file, const Elf64_Ehdr *header)
{
	static const char apport[] = "ProblemType:";
	const struct packing *packing = packing_of(header, sizeof(*header));
	if (packing && packing->tool)
		return error_create(ENOEXEC, "%s is compressed; unpack it first: %s -dc %s > core",
				    file->path, packing->tool, file->path);
	if (packing)
		return error_create(ENOEXEC, "%s %s", file->path, packing->advice);
	if (memcmp(header, apport, strlen(apport)) == 0)
		return error_create(ENOEXEC,
				    "%s is a crash report; run apport-unpack on it, and give the "
				    "file CoreDump",
				    file->path);
	if (!file->size)
		return error_create(ENOEXEC,
				    "%s is empty; check 'ulimit -c' and the free space where it "
				    "was written",
				    file->path);
	if (memcmp(header, ELFMAG, SELFMAG) == 0 && file->size >= sizeof(*header))
		return error_create(ENOEXEC,
				    "%s is a program or a library, not a core file; give the core "
				    "to --core, and the program to --exe",
				    file->path);
	return error_create(ENOEXEC,
			    "%s is not a core file; make one with gcore, or read a saved snapshot "
			    "without --core",
			    file->path);
}

static struct error *explain_other_cpu(const struct core_file *file, const Elf64_Ehdr *header)
{
	static const char *const names[] = {
		[EM_386] = "x86",     [EM_X86_64] = "x86-64", [EM_ARM] = "ARM",
		[EM_AARCH64] = "ARM", [EM_PPC64] = "PowerPC", [EM_S390] = "s390",
		[EM_RISCV] = "RISC-V"};
	unsigned machine = header_field(header, header->e_machine);
	const char *name = machine < ARRAY_SIZE(names) ? names[machine] : NULL;
	return error_create(ENOEXEC,
			    "%s is a core from another CPU (%d-bit %s, ELF machine %u), which "
			    "this lockwatch cannot read; try gdb-multiarch",
			    file->path, header->e_ident[EI_CLASS] == ELFCLASS64 ? 64 : 32,
			    name ?: "unknown", machine);
}

static struct error *damaged(const struct core_file *file, const char *what)
{
	return error_create(EINVAL, "%s is damaged or cut short: %s; copy or dump it again",
			    file->path, what);
}

static pid_t id_at(const uint8_t *bytes, size_t offset)
{
	int32_t id;
	memcpy(&id, bytes + offset, sizeof(id));
	return id;
}

static void read_thread(struct core_file *file, const uint8_t *bytes, size_t size)
{
	struct note_layout at = layout_of(file);
	struct core_thread thread = {.tid = size > at.registers ? id_at(bytes, at.tid) : 0};
	file->in_thread =
		thread.tid > 0 && file->threads.count < MAX_THREADS &&
		file->arch->read_dumped(bytes + at.registers, size - at.registers, &thread.state);
	if (file->in_thread)
		vec_push(&file->threads, thread);
	else
		file->lists_every_thread = false;
}

static void read_thread_pointer(struct core_file *file, const uint8_t *bytes, size_t size)
{
	size_t at = file->arch->thread_pointer_in_note, word = file->arch->pointer_size;
	if (file->in_thread && size >= at + word)
		vec_last(&file->threads)->state.registers.thread_pointer =
			elf_word(bytes + at, word, 0);
}

static void read_process(struct core_file *file, const uint8_t *bytes, size_t size)
{
	struct note_layout at = layout_of(file);
	if (size < at.name + sizeof(file->name))
		return;
	file->pid = id_at(bytes, at.pid);
	file->parent = MAX(id_at(bytes, at.parent), 0);
	memcpy(file->name, bytes + at.name, sizeof(file->name) - 1);
}

static void read_auxiliary_vector(struct core_file *file, const uint8_t *bytes, size_t size)
{
	size_t word = file->arch->pointer_size;
	file->entry = elf_auxiliary_value(bytes, size, word, AT_ENTRY);
	file->vdso = elf_auxiliary_value(bytes, size, word, AT_SYSINFO_EHDR);
	file->initial_stack = elf_auxiliary_value(bytes, size, word, AT_RANDOM);
}

// A core records no inodes, so a hash of the path stands in.
static uint64_t inode_for(const char *path)
{
	uint64_t hash = 0;
	for (; *path; path++)
		hash = hash_mix(hash, (unsigned char)*path);
	return hash ?: 1;
}

// A count and a page size, then a start, an end and a page for each file, then their names.
static void read_mapped_files(struct core_file *file, const uint8_t *bytes, size_t size)
{
	static const char suffix[] = " (deleted)";
	enum { HEAD = 2, ROW = 3 };
	size_t word = file->arch->pointer_size;
	if (size < HEAD * word || file->mapped.count)
		return;
	uint64_t count = elf_word(bytes, word, 0), page = elf_word(bytes, word, 1), row[ROW];
	if (count > MIN((size / word - HEAD) / ROW, MAX_MAPPINGS))
		return;
	size_t at = (HEAD + count * ROW) * word;
	for (size_t i = 0; i < count && memchr(bytes + at, 0, size - at); i++) {
		for (size_t j = 0; j < ROW; j++)
			row[j] = elf_word(bytes, word, HEAD + i * ROW + j);
		char *path = arena_copy(&file->paths, (const char *)bytes + at);
		size_t length = strlen(path);
		at += length + 1;
		bool deleted = length > strlen(suffix) &&
			       strcmp(path + length - strlen(suffix), suffix) == 0;
		if (deleted)
			path[length - strlen(suffix)] = '\0';
		if (row[0] < row[1] && length < PATH_MAX)
			vec_push(&file->mapped,
				 (struct mapping){row[0], row[1], row[2] * page,
						  .inode = inode_for(path), path, .readable = true,
						  .deleted = deleted});
	}
}

static void read_note(struct core_file *file, uint32_t type, const uint8_t *bytes, size_t size)
{
	if (type == NT_PRSTATUS)
		read_thread(file, bytes, size);
	else if (type == NT_PRPSINFO)
		read_process(file, bytes, size);
	else if (type == NT_AUXV)
		read_auxiliary_vector(file, bytes, size);
	else if (type == NT_FILE)
		read_mapped_files(file, bytes, size);
}

// What is left for all the segments together, since they may overlap.
struct note_budget {
	int segments, notes;
	uint64_t bytes;
};

static void read_notes(struct core_file *file, Elf *elf, const GElf_Phdr *segment,
		       struct note_budget *left)
{
	uint64_t present = file->size - MIN(segment->p_offset, file->size);
	size_t size = MIN(MIN(segment->p_filesz, present), left->bytes), at = 0;
	left->bytes -= size;
	Elf_Data *notes =
		left->segments-- > 0
			? elf_getdata_rawchunk(elf, (int64_t)segment->p_offset, size, ELF_T_NHDR)
			: NULL;
	GElf_Nhdr note;
	for (size_t next, name, contents;
	     left->notes-- > 0 && (next = gelf_getnote(notes, at, &note, &name, &contents));
	     at = next) {
		const uint8_t *bytes = (const uint8_t *)notes->d_buf + contents;
		if (elf_note_is_from(notes, &note, name, "CORE"))
			read_note(file, note.n_type, bytes, note.n_descsz);
		else if (note.n_type && note.n_type == file->arch->thread_pointer_note &&
			 elf_note_is_from(notes, &note, name, "LINUX"))
			read_thread_pointer(file, bytes, note.n_descsz);
	}
	file->lists_every_thread &= at == segment->p_filesz;
}

static void add_segment(struct core_file *file, const GElf_Phdr *load)
{
	struct mapping mapping = {load->p_vaddr,
				  load->p_vaddr + load->p_memsz,
				  .path = "",
				  .readable = load->p_flags & PF_R,
				  .writable = load->p_flags & PF_W,
				  .executable = load->p_flags & PF_X};
	if (mapping.end > mapping.start)
		vec_push(&file->segments,
			 (struct core_region){mapping, load->p_offset,
					      MIN(load->p_filesz, load->p_memsz), .listed = true});
}

static struct error *read_segments(struct core_file *file, Elf *elf)
{
	size_t count;
	if (elf_getphdrnum(elf, &count) != 0)
		return damaged(file, "its table of segments cannot be read");
	if (count > MAX_MAPPINGS)
		return error_create(EFBIG, "%s lists %zu mappings, and the limit is %d; try gdb",
				    file->path, count, MAX_MAPPINGS);
	struct note_budget budget = {MAX_NOTE_SEGMENTS, MAX_NOTES, MIN(file->size, MAX_NOTE_BYTES)};
	for (int i = 0; i < (int)count; i++) {
		GElf_Phdr copy;
		const GElf_Phdr *segment = gelf_getphdr(elf, i, &copy);
		if (!segment)
			return damaged(file, "its table of segments cannot be read");
		if (segment->p_offset > INT64_MAX || segment->p_filesz > INT64_MAX)
			return damaged(file, "a segment lies beyond any file's end");
		if (segment->p_filesz)
			file->full_size =
				MAX(file->full_size, segment->p_offset + segment->p_filesz);
		if (segment->p_type == PT_NOTE)
			read_notes(file, elf, segment, &budget);
		else if (segment->p_type == PT_LOAD)
			add_segment(file, segment);
	}
	return NULL;
}

// Segments and mapped files both begin with their address.
static int compare_starts(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int compare_threads(const void *a, const void *b)
{
	return COMPARE(((const struct core_thread *)a)->tid, ((const struct core_thread *)b)->tid);
}

static struct error *arrange(struct core_file *file)
{
	if (!file->threads.count && file->full_size > file->size)
		return error_create(
			EINVAL,
			"%s is truncated to %" PRIu64 " of %" PRIu64
			" bytes, and its list of threads is in the part that is lost%s; "
			"copy it again, or free some space and dump it again",
			file->path, file->size, file->full_size,
			file->lists_every_mapping ? ""
						  : " (gcore writes it last, and without it the "
						    "memory does not show who waits)");
	if (!file->threads.count)
		return damaged(file, "it lists no thread of a process");
	vec_sort(&file->segments, compare_starts);
	vec_sort(&file->mapped, compare_starts);
	vec_sort(&file->threads, compare_threads);
	for (size_t i = 1; i < file->threads.count; i++)
		if (file->threads.at[i].tid == file->threads.at[i - 1].tid)
			return damaged(file, "it lists a thread twice");
	if (file->pid <= 0)
		file->pid = file->threads.at->tid;
	return NULL;
}

struct error *core_file_open(const char *path, struct core_file *ret)
{
	*ret = (struct core_file){.path = path, .lists_every_thread = true};
	ret->fd = open_regular(AT_FDCWD, strcmp(path, "-") ? path : "/dev/stdin");
	if (ret->fd < 0 && errno == EINVAL)
		return error_create(errno, "%s is not a regular file; save the core to one first",
				    path);
	struct stat status;
	if (ret->fd < 0 || fstat(ret->fd, &status) != 0)
		return error_create(errno, "cannot open %s: %s; give the path of a core file", path,
				    strerror(errno));
	ret->written_at = (double)status.st_mtime;
	const char *packer = packer_of(ret->fd);
	struct error *error = packer ? unpack(ret, packer) : NULL;
	if (error)
		return error;
	ret->size = ret->full_size =
		(uint64_t)(packer ? lseek(ret->fd, 0, SEEK_END) : status.st_size);

	Elf64_Ehdr header;
	if (!read_core_header(ret->fd, &header))
		return explain_not_a_core(ret, &header);
	if (header.e_ident[EI_DATA] == ELFDATA2LSB)
		ret->arch = arch_for_elf(header.e_machine, header.e_ident[EI_CLASS] == ELFCLASS64);
	if (!ret->arch)
		return explain_other_cpu(ret, &header);
	struct elf_file *file = elf_file_open(fcntl(ret->fd, F_DUPFD_CLOEXEC, 0));
	if (!file)
		return errno == ENOEXEC
			       ? damaged(ret, "its header cannot be read")
			       : error_create(errno, "cannot map %s: %s; check 'ulimit -v'", path,
					      strerror(errno));
	ret->lists_every_mapping =
		file->header.e_shstrndx == SHN_UNDEF; // only gcore names sections
	error = read_segments(ret, file->elf) ?: arrange(ret);
	elf_file_release(file);
	return error;
}

void core_file_deinit(struct core_file *file)
{
	close_descriptor(&file->fd);
	vec_free(&file->segments);
	vec_free(&file->mapped);
	vec_free(&file->threads);
	arena_deinit(&file->paths);
}
