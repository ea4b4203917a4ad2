// The target's text, made safe for where it goes.
#pragma once

#include <stdio.h>

#include "base/memory.h"

// For a terminal: valid UTF-8 on one line, which cannot move the cursor or reorder what is around
// it. Control characters and invalid bytes become "\x1b"; C1 controls, direction overrides and
// other invisible characters become "\u202e". Escaping twice changes nothing. NULL counts as "".
NEVER_NULL char *escape_terminal(const char *text); // the caller frees it
void escape_terminal_write(FILE *out, const char *text);
// Cuts between characters to fit size, which is at least 1. Returns buffer.
char *escape_terminal_into(char *buffer, size_t size, const char *text);

// Writes a quoted JSON string, or null for NULL. Invalid bytes become U+FFFD, and whatever a
// terminal must not see is spelled \uXXXX.
void escape_json_write(FILE *out, const char *text);
