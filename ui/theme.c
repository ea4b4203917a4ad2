#include "ui/theme.h"

#include <langinfo.h>
#include <math.h>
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

static bool colour, unicode;

// Yellow text cannot be read on white, and cyan and green hardly can. These shades suit any
// background.
static short legible(short foreground)
{
	enum { OLIVE = 64, TEAL = 31, ORANGE = 166 };
	static const short shades[COLOR_WHITE + 1] = {
		[COLOR_GREEN] = OLIVE, [COLOR_YELLOW] = ORANGE, [COLOR_CYAN] = TEAL};
	if (COLORS == 256 && foreground != OWN && shades[foreground])
		return shades[foreground];
	return (short)(foreground == COLOR_YELLOW ? COLOR_MAGENTA : foreground);
}

void theme_init(bool ascii, bool no_colour)
{
	unicode = !ascii && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
	const char *variable = getenv("NO_COLOR");
	colour = !no_colour && !(variable && *variable) && has_colors() && start_color() == OK &&
		 use_default_colors() == OK;
	for (size_t i = 0; colour && i < ARRAY_SIZE(styles); i++)
		init_pair((short)(i + 1), legible(styles[i].foreground), styles[i].background);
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
	static const char *const symbols[] = {"─", "▼", "▲"}, *const letters[] = {"-", "v", "^"};
	return (unicode ? symbols : letters)[glyph];
}

static size_t eighths(double fraction)
{
	return fraction > 0 ? (size_t)fmax(round(fmin(fraction, 1) * 8), 1) : 0;
}

const char *theme_level(double fraction)
{
	static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
	static const char *const letters[] = {" ", ".", ".", ":", ":", "=", "=", "#", "#"};
	return (unicode ? blocks : letters)[eighths(fraction)];
}

const char *theme_bar(double fraction)
{
	static const char *const blocks[] = {" ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
	return unicode ? blocks[eighths(fraction)] : fraction > 0 ? "|" : " ";
}
