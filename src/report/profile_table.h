// The table that --group-by asks for, and the phrases that it shares with the overview.
#pragma once

#include "report/page.h"
#include "report/profile_report.h"

void print_profile_table(struct page *page, const struct profile_view *view);

// Escaped, and unless the style is full, shortened to that many columns.
const char *phrase_fitted(struct page *page, const char *text, size_t columns);
const char *phrase_seconds(struct page *page, double seconds);
const char *phrase_interval(struct page *page, const struct estimate *estimate); // "1.20-1.45"
