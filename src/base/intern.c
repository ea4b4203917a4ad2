#include "base/intern.h"

#include <pthread.h>

#include "base/hash.h"
#include "base/memory.h"

struct entry {
	UT_hash_handle hh;
	char text[];
};

static struct entry *entries;
static pthread_mutex_t entries_lock = PTHREAD_MUTEX_INITIALIZER;

const char *intern(const char *text)
{
	if (!text)
		return NULL;
	unsigned length = (unsigned)strlen(text);
	struct entry *entry;
	pthread_mutex_lock(&entries_lock);
	HASH_FIND(hh, entries, text, length, entry);
	if (!entry) {
		entry = allocate(1, sizeof(*entry) + length + 1);
		memcpy(entry->text, text, length);
		HASH_ADD_KEYPTR(hh, entries, entry->text, length, entry);
	}
	pthread_mutex_unlock(&entries_lock);
	return entry->text;
}
