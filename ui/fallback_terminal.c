// ncurses takes a whole compiled entry, in the format of term(5), from TERMINFO=hex:...
#include "ui/fallback_terminal.h"

#include <curses.h>
#include <stdlib.h>
#include <string.h>
#include <term.h>

#include "base/memory.h"
#include "base/text.h"

enum { MAGIC = 0432, ABSENT = -1, LONGEST_NAME = 64 };

// They agree on all that the view uses, except for two keys.
static const struct family {
	const char *names, *home, *end;
} families[] = {
	{"xterm* alacritty* foot* wezterm* kitty* ghostty* konsole* gnome* vte* iterm* mintty*",
	 "\033OH", "\033OF"},
	{"screen* tmux* linux* putty* st st-*", "\033[1~", "\033[4~"},
	{"rxvt*", "\033[7~", "\033[8~"},
};

static const struct {
	const char *name, *value;
} common_strings[] = {
	{"bel", "\a"},
	{"cr", "\r"},
	{"ind", "\n"},
	{"clear", "\033[H\033[2J"},
	{"el", "\033[K"},
	{"ed", "\033[J"},
	{"cup", "\033[%i%p1%d;%p2%dH"},
	{"civis", "\033[?25l"},
	{"cnorm", "\033[?25h"},
	{"smcup", "\033[?1049h"},
	{"rmcup", "\033[?1049l"},
	{"smam", "\033[?7h"},
	{"rmam", "\033[?7l"},
	{"sgr0", "\033[m"},
	{"bold", "\033[1m"},
	{"dim", "\033[2m"},
	{"smul", "\033[4m"},
	{"rev", "\033[7m"},
	{"setaf", "\033[3%p1%dm"},
	{"setab", "\033[4%p1%dm"},
	{"op", "\033[39;49m"},
	{"smkx", "\033[?1h\033="},
	{"rmkx", "\033[?1l\033>"},
	{"kcuu1", "\033OA"},
	{"kcud1", "\033OB"},
	{"kcuf1", "\033OC"},
	{"kcub1", "\033OD"},
	{"kbs", "\177"},
	{"kcbt", "\033[Z"},
	{"kdch1", "\033[3~"},
	{"kpp", "\033[5~"},
	{"knp", "\033[6~"},
	{"kmous", "\033[M"},
	{"kf1", "\033OP"},
	{"kf2", "\033OQ"},
	{"kf3", "\033OR"},
	{"kf4", "\033OS"},
	{"kf5", "\033[15~"},
	{"kf6", "\033[17~"},
	{"kf7", "\033[18~"},
	{"kf8", "\033[19~"},
	{"kf9", "\033[20~"},
	{"kf10", "\033[21~"},
};

static bool offered;
static char *users_terminfo; // NULL if it was not set

static int number_of(const char *name)
{
	static const struct {
		const char *name;
		int value;
	} numbers[] = {{"cols", 80}, {"lines", 24}, {"colors", 8}, {"pairs", 64}};
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (strcmp(name, numbers[i].name) == 0)
			return numbers[i].value;
	return ABSENT;
}

static const char *string_of(const char *name, const struct family *family)
{
	for (size_t i = 0; i < ARRAY_SIZE(common_strings); i++)
		if (strcmp(name, common_strings[i].name) == 0)
			return common_strings[i].value;
	if (strcmp(name, "khome") == 0)
		return family->home;
	return strcmp(name, "kend") == 0 ? family->end : NULL;
}

static size_t count_names(const char *const *names)
{
	size_t count = 0;
	while (names[count])
		count++;
	return count;
}

static void put_short(FILE *hex, long value)
{
	fprintf(hex, "%02lx%02lx", value & 0xff, (value >> 8) & 0xff);
}

static void put_string(FILE *hex, const char *text)
{
	do
		fprintf(hex, "%02x", (unsigned char)*text);
	while (*text++);
}

// Capabilities are stored by position, in the order of ncurses' own lists of names.
static void put_entry(FILE *hex, const char *name, const struct family *family)
{
	size_t name_size = strlen(name) + 1, flags = count_names(boolnames), table_size = 0;
	for (const char *const *each = strnames; *each; each++) {
		const char *value = string_of(*each, family);
		table_size += value ? strlen(value) + 1 : 0;
	}
	size_t header[] = {
		MAGIC, name_size, flags, count_names(numnames), count_names(strnames), table_size};
	for (size_t i = 0; i < ARRAY_SIZE(header); i++)
		put_short(hex, (long)header[i]);

	put_string(hex, name);
	for (const char *const *each = boolnames; *each; each++)
		fputs(name_matches(*each, "am xenl msgr") ? "01" : "00", hex);
	if ((name_size + flags) % 2)
		fputs("00", hex);
	for (const char *const *each = numnames; *each; each++)
		put_short(hex, number_of(*each));
	size_t offset = 0;
	for (const char *const *each = strnames; *each; each++) {
		const char *value = string_of(*each, family);
		put_short(hex, value ? (long)offset : ABSENT);
		offset += value ? strlen(value) + 1 : 0;
	}
	for (const char *const *each = strnames; *each; each++) {
		const char *value = string_of(*each, family);
		if (value)
			put_string(hex, value);
	}
}

static const struct family *find_family(const char *name)
{
	if (!name || strlen(name) > LONGEST_NAME)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		if (name_matches(name, families[i].names))
			return &families[i];
	return NULL;
}

bool fallback_terminal_offer(void)
{
	const char *name = getenv("TERM");
	const struct family *family = find_family(name);
	AUTO_FREE char *entry = NULL;
	size_t size;
	FILE *hex = family ? open_memstream(&entry, &size) : NULL;
	if (!hex)
		return false;
	fputs("hex:", hex);
	put_entry(hex, name, family);
	if (fclose(hex) != 0)
		return false;

	const char *previous = getenv("TERMINFO");
	users_terminfo = previous ? copy_string(previous) : NULL;
	offered = true;
	return setenv("TERMINFO", entry, true) == 0;
}

void fallback_terminal_withdraw(void)
{
	if (!offered)
		return;
	if (users_terminfo)
		setenv("TERMINFO", users_terminfo, true);
	else
		unsetenv("TERMINFO");
	free(users_terminfo);
	users_terminfo = NULL;
	offered = false;
}
