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

enum glyph { GLYPH_ELLIPSIS, GLYPH_RULE, GLYPH_UP_DOWN };

void theme_init(void); // once ncurses has started
bool theme_is_unicode(void);
attr_t theme_style(enum style style);
const char *theme_glyph(enum glyph glyph);
