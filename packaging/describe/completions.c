#include "base/text.h"
#include "describe.h"

// How each shell completes a value, by what the option table calls that value.
static const struct completer {
	const char *values, *bash, *zsh, *fish;
} completers[] = {
	{"PID", "words=$(cd /proc && echo [0-9]*)", "_pids", "-xa '(__fish_complete_pids)'"},
	{"DIR", "compopt -o dirnames", "_files -/", "-xa '(__fish_complete_directories)'"},
	{"FILE CORE EXE SHELL-CMD", "compopt -o default", "_files", "-rF"},
#define ONE_OF(words) "words='" words "'", "(" words ")", "-xa '" words "'"
	{"WHICH", ONE_OF("auto all none")},
	{"LEVEL", ONE_OF("hang stall")},
	{"METRIC", ONE_OF("wait spin blame idleness work blocked")},
	{"FORMAT", ONE_OF("text json csv folded html pprof trace")},
	{"KEYS", ONE_OF("sync-obj lock-class address section region thread function line module "
			"process stack")},
	{"*", ":", " ", "-x"},
};

static const struct completer *find_completer(const struct option_row *row)
{
	const struct completer *completer = completers;
	while (!name_matches(row->value, completer->values))
		completer++;
	return completer;
}

static const char *default_command_name(void)
{
	return commands->name ?: "";
}

static void put_command_names(const char *separator)
{
	for (const struct command *command = commands; command->name; command++)
		printf("%s%s", command == commands ? "" : separator, command->name);
}

static void put_bash_command(const struct command *command)
{
	printf("\t%s)\n\t\toptions='", command->name);
	for (const struct option_row *row = option_table; (row = option_from(row, command)); row++)
		printf(" --%s", row->name);
	puts("'\n\t\tcase $previous in");
	for (const struct option_row *row = option_table; (row = option_from(row, command));
	     row++) {
		if (!row->value)
			continue;
		printf("\t\t--%s", row->name);
		if (row->letter)
			printf(" | -%c", row->letter);
		printf(") %s ;;\n", find_completer(row)->bash);
	}
	puts("\t\t*) is_value= ;;\n\t\tesac\n\t\t;;");
}

void describe_bash(void)
{
	fputs("# bash completion for lockwatch\n"
	      "_lockwatch() {\n"
	      "\tlocal current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
	      "\tlocal command='' options='' words='' is_value=1 i\n"
	      "\tCOMPREPLY=()\n"
	      "\t# bash makes three words of --option=value.\n"
	      "\t[[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
	      "\t[[ $current == = ]] && current=\n"
	      "\tfor ((i = 1; i < COMP_CWORD; i++)); do\n"
	      "\t\tcase ${COMP_WORDS[i]} in\n"
	      "\t\t--)\n"
	      "\t\t\tcompopt -o default\n"
	      "\t\t\t((i + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "
	      "\"$current\")\n"
	      "\t\t\treturn 0\n"
	      "\t\t\t;;\n\t\t",
	      stdout);
	put_command_names(" | ");
	printf(") command=${command:-${COMP_WORDS[i]}} ;;\n"
	       "\t\tesac\n"
	       "\tdone\n"
	       "\tcase ${command:-%s} in\n",
	       default_command_name());
	for (const struct command *command = commands; command->name; command++)
		put_bash_command(command);
	fputs("\tesac\n"
	      "\tif [[ ! $is_value && $current == -* ]]; then\n"
	      "\t\twords=$options\n"
	      "\telif [[ ! $is_value ]]; then\n"
	      "\t\tcompopt -o default\n"
	      "\t\t[[ $command ]] || words='",
	      stdout);
	put_command_names(" ");
	puts("'\n"
	     "\tfi\n"
	     "\tmapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
	     "}\n"
	     "complete -F _lockwatch lockwatch lockwatch-static");
}

static void put_zsh_option(const struct option_row *row, const char *spelling)
{
	printf("\t\t\"*%s[", spelling);
	put_escaped(row->help, "\\\"$`[]");
	putchar(']');
	if (row->value)
		printf(":%s:%s", row->value, find_completer(row)->zsh);
	puts("\"");
}

void describe_zsh(void)
{
	fputs("#compdef lockwatch lockwatch-static\n"
	      "local -a specs\n"
	      "local dashes=${words[(i)--]}\n"
	      "if ((dashes < CURRENT)); then\n"
	      "\tshift $dashes words\n"
	      "\t((CURRENT -= dashes))\n"
	      "\t_normal\n"
	      "\treturn\n"
	      "fi\n"
	      "local command=${words[(r)(",
	      stdout);
	put_command_names("|");
	printf(")]}\ncase ${command:-%s} in\n", default_command_name());
	for (const struct command *command = commands; command->name; command++) {
		printf("%s)\n\tspecs=(\n", command->name);
		for (const struct option_row *row = option_table; (row = option_from(row, command));
		     row++) {
			AUTO_FREE char *name =
				format_string("--%s%s", row->name, row->value ? "=" : "");
			put_zsh_option(row, name);
			if (row->letter)
				put_zsh_option(row, (char[]){'-', row->letter, '\0'});
		}
		puts("\t)\n\t;;");
	}
	fputs("esac\n"
	      "if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then\n"
	      "\t_alternative 'commands:command:(",
	      stdout);
	put_command_names(" ");
	puts(")' 'files:file:_files'\n"
	     "else\n"
	     "\t_arguments $specs '*:file:_files'\n"
	     "fi");
}

static void put_fish_description(const char *text)
{
	fputs(" -d '", stdout);
	put_escaped(text, "\\'");
	puts("'");
}

// The default command's options apply until another command is named.
static void put_fish_condition(const struct command *command)
{
	if (command != commands) {
		printf("'__fish_seen_subcommand_from %s'", command->name);
		return;
	}
	fputs("'not __fish_seen_subcommand_from", stdout);
	for (const struct command *other = commands + 1; other->name; other++)
		printf(" %s", other->name);
	putchar('\'');
}

void describe_fish(void)
{
	puts("# fish completion for lockwatch");
	for (const struct command *command = commands; command->name; command++) {
		printf("complete -c lockwatch -n __fish_use_subcommand -a %s", command->name);
		put_fish_description(command->summary);
		for (const struct option_row *row = option_table; (row = option_from(row, command));
		     row++) {
			fputs("complete -c lockwatch -n ", stdout);
			put_fish_condition(command);
			printf(" -l %s", row->name);
			if (row->letter)
				printf(" -s %c", row->letter);
			if (row->value)
				printf(" %s", find_completer(row)->fish);
			put_fish_description(row->help);
		}
	}
}
