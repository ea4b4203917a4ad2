#include <string.h>

#include "describe.h"

const struct option_row *option_from(const struct option_row *row, const struct command *command)
{
	while (row->name && !(row->commands & command->id))
		row++;
	return row->name ? row : NULL;
}

void put_escaped(const char *text, const char *special)
{
	for (; *text; text++) {
		if (strchr(special, *text))
			putchar('\\');
		putchar(*text);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*describe)(void);
	} outputs[] = {
		{"manual", describe_manual},
		{"bash", describe_bash},
		{"zsh", describe_zsh},
		{"fish", describe_fish},
	};
	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(outputs); i++) {
		if (strcmp(argv[1], outputs[i].name) == 0) {
			outputs[i].describe();
			return fflush(stdout) != 0 || ferror(stdout) ? STATUS_ERROR : STATUS_OK;
		}
	}
	fputs("Usage: describe manual|bash|zsh|fish\n", stderr);
	return STATUS_USAGE;
}
