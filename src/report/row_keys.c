// The field of a row that each key names.
#include "report/profile_report.h"

const char **row_key_field(struct profile_row *row, enum group_key key)
{
	const char **fields[KEY_COUNT] = {&row->sync_obj, &row->thread,	    &row->function,
					  &row->line,	  &row->module,	    &row->process,
					  &row->folded,	  &row->lock_class, &row->address,
					  &row->section,  &row->region};
	return fields[key];
}

const char *row_key(const struct profile_row *row, enum group_key key)
{
	return *row_key_field((struct profile_row *)row, key);
}
