#pragma once

#include <stdio.h>

#include "cli/commands.h"

void help_print(FILE *out, const struct command *command); // NULL for the whole program
