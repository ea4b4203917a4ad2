#include "model/lock_kind.h"

#include <string.h>

#include "base/text.h"

#define LOCK_KIND(id, text, ...) \
	const struct lock_kind kind_##id = {.name = text, .role = __VA_ARGS__};
#include "model/lock_kinds.def"

static const struct lock_kind *const kinds[] = {
#define LOCK_KIND(id, ...) &kind_##id,
#include "model/lock_kinds.def"
	NULL};

enum lock_role lock_kind_usual_role(const char *name)
{
	for (const struct lock_kind *const *kind = kinds; *kind; kind++)
		if (strcmp((*kind)->name, name) == 0)
			return (*kind)->role;
	return ROLE_LOCK;
}

const struct lock_kind *lock_kind_stored(const char *name, enum lock_role role, const char *detail,
					 struct lock_kind *spare)
{
	for (const struct lock_kind *const *kind = kinds; *kind; kind++)
		if ((*kind)->role == role && strcmp((*kind)->name, name) == 0 &&
		    (!(*kind)->detail || starts_with(detail, (*kind)->detail)))
			return *kind;
	*spare = (struct lock_kind){.name = name, .role = role};
	return spare;
}
