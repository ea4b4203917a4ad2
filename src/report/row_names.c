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

char *row_unheld_note(const struct profile_row *row)
{
	static const double NOTABLE_SHARE = 0.05;
	double share = row->unheld_s / row->metrics[METRIC_BLAME].seconds;
	if (!(share > NOTABLE_SHARE))
		return NULL;
	return format_string(
		"For %.0f%% of that, nobody held it: it was free or changing hands while "
		"its waiters woke up or queued for a CPU.%s",
		100 * share,
		share > 0.5 ? " Take it less often, or run fewer threads for each CPU." : "");
}
