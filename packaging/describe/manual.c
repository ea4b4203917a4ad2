#include <string.h>

#include "describe.h"

static const char markup[] = "\\*_";

static void put_synopsis(void)
{
	for (const struct command *command = commands; command->name; command++) {
		fputs("*lockwatch* ", stdout);
		put_escaped(command->usage, markup);
		puts("\n");
	}
}

static void put_option(const struct option_row *row)
{
	if (row->letter)
		printf("*-%c*, ", row->letter);
	printf("*--%s*", row->name);
	if (row->value)
		printf(" _%s_", row->value);
	fputs("\n\t", stdout);
	put_escaped(row->help, row->help[0] == '-' ? "\\*_-" : markup); // "-" would start a list
	puts("\n");
}

static bool is_shared(const struct option_row *row)
{
	return __builtin_popcount(row->commands) > 1;
}

static void put_commands(void)
{
	for (const struct command *command = commands; command->name; command++) {
		printf("## %s\n\n*lockwatch %s*: ", command->name, command->name);
		put_escaped(command->summary, markup);
		puts(".\n");
		for (const struct option_row *row = option_table; (row = option_from(row, command));
		     row++) {
			if (!is_shared(row))
				put_option(row);
		}
	}
}

static void put_shared_options(void)
{
	unsigned group = 0;
	for (const struct option_row *row = option_table; row->name; row++) {
		if (!is_shared(row))
			continue;
		if (row->commands != group) {
			group = row->commands;
			const char *before = "## For ";
			for (const struct command *command = commands; command->name; command++) {
				if (group & command->id) {
					printf("%s%s", before, command->name);
					before = ", ";
				}
			}
			puts("\n");
		}
		put_option(row);
	}
}

static void put_examples(void)
{
	puts("```");
	for (const struct command *command = commands; command->name; command++)
		put_escaped(command->examples, "\\");
	puts("```");
}

void describe_manual(void)
{
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	while (getline(&line, &capacity, stdin) > 0) {
		if (strcmp(line, "; generated: synopsis\n") == 0)
			put_synopsis();
		else if (strcmp(line, "; generated: commands\n") == 0)
			put_commands();
		else if (strcmp(line, "; generated: shared options\n") == 0)
			put_shared_options();
		else if (strcmp(line, "; generated: examples\n") == 0)
			put_examples();
		else
			fputs(line, stdout);
	}
}
