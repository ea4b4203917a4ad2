// The JSON inside the HTML page. Only html/data.js reads it, so it may change at any time.
#pragma once

#include <stdio.h>

#include "profile/profile.h"

void html_write_data(FILE *out, const struct profile *profile, enum metric first);
