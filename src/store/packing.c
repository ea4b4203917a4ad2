#include "store/packing.h"

#include <string.h>

#include "base/memory.h"

const char *packing_advice(const char *start, size_t size)
{
	static const struct {
		const char *magic, *advice;
	} formats[] = {
		{"\x1f\x8b", "is compressed with gzip: unpack it with gunzip first"},
		{"\x28\xb5\x2f\xfd", "is compressed with zstd: unpack it with unzstd first"},
		{"\3757zXZ", "is compressed with xz: unpack it with unxz first"},
		{"\x04\x22\x4d\x18", "is compressed with lz4: unpack it with unlz4 first"},
		{"BZh", "is compressed with bzip2: unpack it with bunzip2 first"},
		{"PK\3\4", "is a zip archive: unpack it with unzip first"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		size_t length = strlen(formats[i].magic);
		if (size >= length && memcmp(start, formats[i].magic, length) == 0)
			return formats[i].advice;
	}
	return NULL;
}
