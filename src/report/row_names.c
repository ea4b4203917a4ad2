#include "report/row_names.h"

#include <string.h>

#include "base/text.h"

const char *row_lock_name(const struct profile_row *row)
{
	if (row->instances != 1)
		return row->lock_class;
	// A lock's own name may add an index or a line, but not always the site with most waiting.
	bool is_own_better = !strstr(row->lock_class, " in ") ||
			     starts_with(row->hottest, row->lock_class) ||
			     !strstr(row->hottest, " in ");
	return is_own_better ? row->hottest : row->lock_class;
}

const char *row_callee(const struct profile_row *row)
{
	const struct frame *own = row->own_frame;
	if (!own || own == row->stack->frames || own[-1].interpreter)
		return NULL;
	return own[-1].function ?: own[-1].module;
}
