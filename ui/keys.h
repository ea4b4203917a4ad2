// The keys, with the bar and the help that show them. A new key is one row of the table in keys.c.
#pragma once

#include "ui/state.h"

void keys_handle(struct ui_state *state, int key); // as from getch()
void keys_draw_bar(struct ui_state *state, struct pen pen);
