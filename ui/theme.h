// Colours and symbols by role, so that the rest of the view need not know what the terminal can do.
#pragma once

#include <curses.h>

enum style {
	STYLE_PLAIN,
	STYLE_DIM, // idle waits, runtime frames, labels
	STYLE_STRONG,
	STYLE_GOOD,
	STYLE_WARNING,
	STYLE_HANG,
	STYLE_PLACE, // file and line
	STYLE_HEADING,
	STYLE_SELECTED,
	STYLE_SELECTED_INACTIVE, // while the keys go to another pane
	STYLE_BANNER_HANG,
	STYLE_BANNER_WARNING,
	STYLE_KEY_LABEL,
};

enum glyph { GLYPH_RULE, GLYPH_DESCENDING, GLYPH_ASCENDING };

void theme_init(bool ascii, bool no_colour); // once ncurses has started
bool theme_is_unicode(void);
attr_t theme_style(enum style style);
const char *theme_glyph(enum glyph glyph);
// One cell, filled to a fraction from the bottom or from the left. Anything above 0 shows.
const char *theme_level(double fraction);
const char *theme_bar(double fraction);
