// The keys, with the bar and the help that show them. A new key is one row of the table in keys.c.
#pragma once

#include "ui/state.h"

#define CONTROL(letter) ((letter)&0x1f)

enum { ESCAPE = 27, DELETE = 127 };

void keys_handle(struct ui_state *state, int key); // as from getch()
void keys_draw_bar(struct ui_state *state, struct pen pen);

void mouse_handle(struct ui_state *state); // after KEY_MOUSE
