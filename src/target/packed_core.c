#include "target/packed_core.h"

#include <archive.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "base/new_file.h"
#include "base/packing.h"

enum { MAX_GIB = 64, SPARED_MIB = 256, PIECE = 1 << 16, PAGE = 1 << 12 };
static const uint64_t MAX_BYTES = (uint64_t)MAX_GIB << 30;

struct unpacker {
	struct archive *archive;
	int fd;
	off_t offset;
	bool ran_out; // the library asked for more than the file has
	char input[PIECE];
};

const char *packer_of(int fd)
{
	char start[PACKING_MAGIC_SIZE];
	ssize_t size = pread(fd, start, sizeof(start), 0);
	const struct packing *packing = packing_of(start, size < 0 ? 0 : (size_t)size);
	return packing && packing->by_systemd ? packing->tool : NULL;
}

static la_ssize_t supply_input(struct archive *archive, void *context, const void **ret)
{
	struct unpacker *unpacker = context;
	ssize_t got = pread(unpacker->fd, unpacker->input, PIECE, unpacker->offset);
	if (got < 0)
		archive_set_error(archive, errno, "%s", strerror(errno));
	else
		unpacker->offset += got;
	unpacker->ran_out = !got;
	*ret = unpacker->input;
	return got;
}

static bool unpacker_start(struct unpacker *unpacker)
{
	struct archive *archive = unpacker->archive = archive_read_new();
	struct archive_entry *entry;
	if (!archive)
		abort();
	// With any other answer, libarchive would run a program from PATH to unpack.
	return archive_read_support_filter_zstd(archive) == ARCHIVE_OK &&
	       archive_read_support_filter_lz4(archive) == ARCHIVE_OK &&
	       archive_read_support_filter_xz(archive) == ARCHIVE_OK &&
	       archive_read_support_format_raw(archive) == ARCHIVE_OK &&
	       archive_read_open(archive, unpacker, NULL, supply_input, NULL) == ARCHIVE_OK &&
	       archive_read_next_header(archive, &entry) == ARCHIVE_OK &&
	       archive_filter_code(archive, 0) != ARCHIVE_FILTER_NONE;
}

static void unpacker_deinit(struct unpacker *unpacker)
{
	archive_read_free(unpacker->archive);
}

bool packed_core_peek(int fd, void *buffer, size_t size)
{
	CLEANUP(unpacker_deinit) struct unpacker unpacker = {.fd = fd};
	memset(buffer, 0, size);
	return unpacker_start(&unpacker) && archive_read_data(unpacker.archive, buffer, size) >= 0;
}

static struct error *explain_damage(const struct unpacker *unpacker, const char *path)
{
	if (unpacker->ran_out)
		return error_create(EINVAL,
				    "%s is truncated, and none of it can be unpacked; copy it "
				    "again, or free some space and dump it again",
				    path);
	return error_create(EINVAL,
			    "%s is damaged, and cannot be unpacked with %s (%s); copy or dump it "
			    "again",
			    path, packer_of(unpacker->fd) ?: "any tool",
			    archive_error_string(unpacker->archive) ?: "bad data");
}

// As far as the segments that the first piece lists. No 32-bit core can reach the limit.
static bool claims_too_much(const char *piece, size_t size)
{
	Elf64_Ehdr header = {0};
	Elf64_Phdr segment;
	memcpy(&header, piece, MIN(size, sizeof(header)));
	if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB)
		return false;
	for (uint64_t i = 0, at = MIN(header.e_phoff, size);
	     i < header.e_phnum && at + sizeof(segment) <= size; i++, at += sizeof(segment)) {
		memcpy(&segment, piece + at, sizeof(segment));
		if (segment.p_filesz > MAX_BYTES - MIN(segment.p_offset, MAX_BYTES))
			return true;
	}
	return false;
}

// /tmp is often memory, so it is the last choice.
static int create_scratch(const char **directory, int *ret)
{
	const char *chosen = getenv("TMPDIR");
	*directory = chosen && *chosen		     ? chosen
		     : access("/var/tmp", W_OK) == 0 ? "/var/tmp"
						     : "/tmp";
	AUTO_CLOSE int at = open(*directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (at < 0)
		return errno;
	struct new_file file;
	int code = new_file_open_unnamed(at, &file);
	if (code)
		return code;
	*ret = fcntl(fileno(file.out), F_DUPFD_CLOEXEC, 0);
	code = *ret < 0 ? errno : 0;
	new_file_close(&file);
	return code;
}

// Whatever else runs on the machine needs the disk too. A small one keeps a twentieth.
static bool is_nearly_full(int fd)
{
	struct statvfs disk;
	return fstatvfs(fd, &disk) == 0 && disk.f_bavail < disk.f_blocks / 20 &&
	       (uint64_t)disk.f_bavail * disk.f_frsize < (uint64_t)SPARED_MIB << 20;
}

// Where the run of pages that are all zeros, or of those that are not, ends.
static size_t end_of_run(const char *piece, size_t size, size_t at, bool zeros)
{
	static const char empty[PAGE];
	while (at < size && (memcmp(piece + at, empty, MIN(PAGE, size - at)) == 0) == zeros)
		at += PAGE;
	return MIN(at, size);
}

static int write_sparsely(int fd, const char *piece, size_t size, uint64_t offset)
{
	for (size_t at = 0; (at = end_of_run(piece, size, at, true)) < size;) {
		if (is_nearly_full(fd))
			return ENOSPC;
		for (size_t end = end_of_run(piece, size, at, false); at < end;) {
			ssize_t written = pwrite(fd, piece + at, end - at, (off_t)(offset + at));
			if (written <= 0)
				return written ? errno : EIO;
			at += (size_t)written;
		}
	}
	return 0;
}

struct error *packed_core_unpack(int fd, const char *path, int *ret)
{
	CLEANUP(unpacker_deinit) struct unpacker unpacker = {.fd = fd};
	if (!unpacker_start(&unpacker))
		return explain_damage(&unpacker, path);
	const char *directory;
	AUTO_CLOSE int scratch = -1;
	AUTO_FREE char *piece = allocate(PIECE, 1);
	int code = create_scratch(&directory, &scratch);
	uint64_t size = 0;
	la_ssize_t got = 0;
	while (!code && (got = archive_read_data(unpacker.archive, piece, PIECE)) > 0) {
		if (size ? size + (size_t)got > MAX_BYTES : claims_too_much(piece, (size_t)got))
			return error_create(EFBIG,
					    "%s holds more than %d GiB, the limit for a compressed "
					    "core; unpack it first: %s -dc %s > core",
					    path, MAX_GIB, packer_of(fd) ?: "zstd", path);
		code = write_sparsely(scratch, piece, (size_t)got, size);
		size += (size_t)got;
	}
	// After a failed checksum, any byte may be wrong, and so may any holder read from it.
	if (got < 0 && (!unpacker.ran_out || !size))
		return explain_damage(&unpacker, path);
	if (code || ftruncate(scratch, (off_t)size) != 0)
		return error_create(code ?: errno,
				    "cannot unpack %s in %s: %s; set TMPDIR to a directory with "
				    "room for it",
				    path, directory, strerror(code ?: errno));
	*ret = scratch;
	scratch = -1;
	return NULL;
}
