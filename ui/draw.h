// Text on the screen. Everything drawn goes through here, where it is made harmless and clipped.
#pragma once

#include "base/memory.h"
#include "ui/theme.h"

struct area {
	int top, left, height, width;
};

// These remove a strip from an area, and return it. The strip is smaller if the area is.
struct area area_take_top(struct area *area, int height);
struct area area_take_bottom(struct area *area, int height);

// Writes from left to right along one line. What does not fit is cut, and ends in an ellipsis.
struct pen {
	int y, x, end;
};

struct pen pen_at(struct area area, int line);	 // draws nothing if line is outside the area
struct pen pen_take(struct pen *pen, int width); // a pen for the next width cells
void pen_write(struct pen *pen, enum style style, const char *text);
void pen_format(struct pen *pen, enum style style, const char *format, ...) PRINTF_LIKE(3, 4);
void pen_fill(struct pen pen, enum style style, const char *symbol); // to the end of the line

static inline int pen_room(struct pen pen)
{
	return pen.end - pen.x;
}

int text_width(const char *text); // in cells, as it would be drawn

// Wraps text at spaces over a background of style, and returns the number of lines used.
int draw_paragraph(struct area area, enum style style, const char *text);
