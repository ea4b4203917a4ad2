// Puts new names into finished sentences, in place of labels that end in a hex number, such as
// "mutex 0x55d0c0df40a8" and "bank+0x1234".
#pragma once

#include "base/arena.h"

// A zeroed one is ready for use.
struct rewording {
	struct replacement *replacements;
};

// A label that is given two different names is left as it is.
void rewording_add(struct rewording *rewording, const char *label, const char *name);
const char *reword(const struct rewording *rewording, struct arena *arena, const char *text);
void rewording_deinit(struct rewording *rewording);
