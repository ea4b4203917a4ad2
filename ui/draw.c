#include "ui/draw.h"

#include <sys/param.h>
#include <unistr.h>
#include <wchar.h>

#include "base/escape.h"

enum { LONGEST_TEXT = 2048 }; // bytes; more than any line or banner shows

struct wide_text {
	wchar_t at[LONGEST_TEXT];
	int count, width;
};

// What the locale cannot show becomes '?'.
static void widen(const char *text, struct wide_text *ret)
{
	char safe[LONGEST_TEXT];
	const uint8_t *next = (uint8_t *)escape_terminal_into(safe, sizeof(safe), text);
	ret->count = ret->width = 0;
	for (ucs4_t code; (next = u8_next(&code, next));) {
		wchar_t character = (wchar_t)code;
		// A combining mark with no base would join whatever is drawn before it.
		if (code >= 0x80 &&
		    (!theme_is_unicode() || wcwidth(character) < (ret->count ? 0 : 1)))
			character = L'?';
		ret->at[ret->count++] = character;
		ret->width += wcwidth(character);
	}
}

static int count_fitting(const wchar_t *text, int count, int room)
{
	for (int i = 0; i < count; i++)
		if ((room -= wcwidth(text[i])) < 0)
			return i;
	return count;
}

static void put(struct pen *pen, enum style style, const wchar_t *text, int count)
{
	if (count <= 0)
		return;
	attrset((int)theme_style(style));
	mvaddnwstr(pen->y, pen->x, text, count);
	pen->x += wcswidth(text, (size_t)count);
}

static void put_clipped(struct pen *pen, enum style style, const wchar_t *text, int count)
{
	int room = pen_room(*pen);
	if (room <= 0)
		return;
	if (count_fitting(text, count, room) == count) {
		put(pen, style, text, count);
		return;
	}
	put(pen, style, text, count_fitting(text, count, room - 1));
	put(pen, style, theme_is_unicode() ? L"…" : L"~", 1);
	pen->x = pen->end;
}

struct area area_take_top(struct area *area, int height)
{
	struct area strip = *area;
	strip.height = MAX(0, MIN(height, area->height));
	area->top += strip.height;
	area->height -= strip.height;
	return strip;
}

struct area area_take_bottom(struct area *area, int height)
{
	struct area rest = area_take_top(area, area->height - height), strip = *area;
	*area = rest;
	return strip;
}

struct pen pen_at(struct area area, int line)
{
	bool inside = line >= 0 && line < area.height;
	return (struct pen){area.top + line, area.left, area.left + (inside ? area.width : 0)};
}

struct pen pen_take(struct pen *pen, int width)
{
	struct pen part = *pen;
	part.end = pen->x = MIN(pen->x + MAX(width, 0), pen->end);
	return part;
}

void pen_write(struct pen *pen, enum style style, const char *text)
{
	struct wide_text wide;
	widen(text, &wide);
	put_clipped(pen, style, wide.at, wide.count);
}

void pen_format(struct pen *pen, enum style style, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	AUTO_FREE char *text = vformat_string(format, args);
	va_end(args);
	pen_write(pen, style, text);
}

void pen_fill(struct pen pen, enum style style, const char *symbol)
{
	struct wide_text wide;
	widen(symbol, &wide);
	while (wide.width > 0 && pen_room(pen) >= wide.width)
		put(&pen, style, wide.at, wide.count);
}

int text_width(const char *text)
{
	struct wide_text wide;
	widen(text, &wide);
	return wide.width;
}

// How much of text goes on a line that is not the last.
static int count_before_break(const wchar_t *text, int count, int room)
{
	int fitting = count_fitting(text, count, room);
	for (int i = fitting; fitting < count && i > 0; i--)
		if (text[i] == L' ')
			return i;
	return fitting;
}

int draw_paragraph(struct area area, enum style style, const char *text)
{
	struct wide_text wide;
	widen(text, &wide);
	int line = 0;
	for (int done = 0; done < wide.count && line < area.height; line++) {
		struct pen pen = pen_at(area, line);
		pen_fill(pen, style, " ");
		pen_take(&pen, 1);
		int count = wide.count - done;
		if (line < area.height - 1)
			count = count_before_break(wide.at + done, count, pen_room(pen));
		put_clipped(&pen, style, wide.at + done, count);
		done += count;
		while (done < wide.count && wide.at[done] == L' ')
			done++;
	}
	return line;
}
