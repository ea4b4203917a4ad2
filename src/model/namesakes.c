// Every Account has an Account::mu, so a label may need the address as well.
#include <string.h>

#include "model/snapshot.h"

static int compare_names(const void *left, const void *right)
{
	return strcmp((*(struct lock *const *)left)->name, (*(struct lock *const *)right)->name);
}

void snapshot_mark_namesakes(struct snapshot *snapshot)
{
	VEC(struct lock *) named = {0};
	vec_each (lock, &snapshot->locks) {
		(*lock)->has_namesake = false;
		if ((*lock)->name && (*lock)->address)
			vec_push(&named, *lock);
	}
	vec_sort(&named, compare_names);
	for (size_t i = 1; i < named.count; i++)
		if (compare_names(&named.at[i - 1], &named.at[i]) == 0)
			named.at[i - 1]->has_namesake = named.at[i]->has_namesake = true;
	vec_free(&named);
}
