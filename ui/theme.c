#include "ui/theme.h"

#include <langinfo.h>
#include <string.h>

#include "base/memory.h"

enum { OWN = -1 }; // the terminal's own colour, which suits light and dark backgrounds alike

static const struct {
	short foreground, background;
	attr_t with_colour, without_colour;
} styles[] = {
	[STYLE_PLAIN] = {OWN, OWN, A_NORMAL, A_NORMAL},
	[STYLE_DIM] = {OWN, OWN, A_DIM, A_DIM},
	[STYLE_STRONG] = {OWN, OWN, A_BOLD, A_BOLD},
	[STYLE_GOOD] = {COLOR_GREEN, OWN, A_NORMAL, A_NORMAL},
	[STYLE_WARNING] = {COLOR_YELLOW, OWN, A_BOLD, A_BOLD},
	[STYLE_HANG] = {COLOR_RED, OWN, A_BOLD, A_BOLD},
	[STYLE_PLACE] = {COLOR_CYAN, OWN, A_NORMAL, A_NORMAL},
	[STYLE_HEADING] = {COLOR_BLACK, COLOR_GREEN, A_NORMAL, A_UNDERLINE | A_BOLD},
	[STYLE_SELECTED] = {COLOR_BLACK, COLOR_CYAN, A_NORMAL, A_REVERSE},
	[STYLE_SELECTED_INACTIVE] = {COLOR_CYAN, OWN, A_BOLD, A_BOLD},
	[STYLE_BANNER_HANG] = {COLOR_WHITE, COLOR_RED, A_BOLD, A_REVERSE | A_BOLD},
	[STYLE_BANNER_WARNING] = {COLOR_BLACK, COLOR_YELLOW, A_NORMAL, A_REVERSE},
	[STYLE_KEY_LABEL] = {COLOR_BLACK, COLOR_CYAN, A_NORMAL, A_REVERSE},
};

static const struct {
	const char *unicode, *ascii;
} glyphs[] = {
	[GLYPH_ELLIPSIS] = {"…", "~"},
	[GLYPH_RULE] = {"─", "-"},
	[GLYPH_UP_DOWN] = {"↑↓", "Up/Dn"},
};

static bool colour, unicode;

void theme_init(void)
{
	unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
	const char *no_colour = getenv("NO_COLOR");
	colour = !(no_colour && *no_colour) && has_colors() && start_color() == OK &&
		 use_default_colors() == OK;
	for (size_t i = 0; colour && i < ARRAY_SIZE(styles); i++)
		init_pair((short)(i + 1), styles[i].foreground, styles[i].background);
}

bool theme_is_unicode(void)
{
	return unicode;
}

attr_t theme_style(enum style style)
{
	if (!colour)
		return styles[style].without_colour;
	return styles[style].with_colour | (attr_t)COLOR_PAIR((int)style + 1);
}

const char *theme_glyph(enum glyph glyph)
{
	return unicode ? glyphs[glyph].unicode : glyphs[glyph].ascii;
}
