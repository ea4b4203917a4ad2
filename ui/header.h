// The top of the screen: the process, its threads, banners for what is wrong, and the tabs.
#pragma once

#include "ui/state.h"

void header_draw(struct ui_state *state, struct area *area); // takes its lines from area's top
