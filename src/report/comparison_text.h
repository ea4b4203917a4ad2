// The words of a comparison, which the text and the HTML page share.
#pragma once

#include "report/comparison.h"
#include "report/page.h"

// Whole sentences, for the one row of a comparison without keys.
const char *phrase_total(struct page *page, const struct compared_row *total, enum metric metric,
			 bool filtered);
const char *phrase_change(const struct compared_row *row, enum metric metric); // "gone"
