#include "base/packing.h"

#include <string.h>

#include "base/memory.h"

#define COMPRESSED(tool, undo) tool, "is compressed with " tool ": unpack it with " undo " first"

const struct packing *packing_of(const void *start, size_t size)
{
	static const struct {
		const char *magic;
		struct packing packing;
	} formats[] = {
		{"\x28\xb5\x2f\xfd", {COMPRESSED("zstd", "unzstd"), true}},
		// pzstd begins with a skippable frame.
		{"\x50\x2a\x4d\x18", {COMPRESSED("zstd", "unzstd"), true}},
		{"\3757zXZ", {COMPRESSED("xz", "unxz"), true}},
		{"\x04\x22\x4d\x18", {COMPRESSED("lz4", "unlz4"), true}},
		{"\x1f\x8b", {COMPRESSED("gzip", "gunzip"), false}},
		{"BZh", {COMPRESSED("bzip2", "bunzip2"), false}},
		{"PK\3\4", {NULL, "is a zip archive: unpack it with unzip first", false}},
	};
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		size_t length = strlen(formats[i].magic);
		if (size >= length && memcmp(start, formats[i].magic, length) == 0)
			return &formats[i].packing;
	}
	return NULL;
}
