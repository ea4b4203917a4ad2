// The top of the screen: the process, its threads, and banners for what is wrong.
#pragma once

#include "model/feed.h"
#include "ui/draw.h"

// Takes the lines that it uses from the top of area.
void header_draw(const struct feed_update *update, double interval_s, struct area *area);
