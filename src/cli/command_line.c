#include "cli/command_line.h"

#include <getopt.h>
#include <limits.h>
#include <string.h>

#include "cli/record_file.h"
#include "cli/values.h"

enum { OPERAND = 1 }; // what getopt_long() returns for one

// An option with its value, or an operand.
struct argument {
	const char *text, *value;
	bool is_option;
};

typedef VEC(struct argument) argument_list;

// Only whole names count: were --set taken for --settle, a new option could break a script.
static bool spells(const char *text, const struct option_row *row)
{
	if (text[1] != '-')
		return text[1] == row->letter && (row->value || !text[2]);
	size_t length = strcspn(text + 2, "=");
	return length == strlen(row->name) && strncmp(text + 2, row->name, length) == 0;
}

// Commands may give one letter different meanings, so the given command's row comes first.
static const struct option_row *find_option(const char *text, enum command_id command)
{
	const struct option_row *found = NULL;
	for (const struct option_row *row = option_table; row->name; row++) {
		if (strcmp(text + 1, row->name) == 0)
			return NULL; // "-dot" is a slip, not "-d ot"
		if (spells(text, row) && (!found || (row->commands & command)))
			found = row;
	}
	return found;
}

// Leaves optind at what follows "--".
static argument_list split_arguments(int argc, char *const *argv)
{
	VEC(struct option) names = {0};
	char letters[3 * UCHAR_MAX] = "-:"; // operands come in order, and errors are ours to word
	for (const struct option_row *row = option_table; row->name; row++) {
		vec_push(&names, (struct option){row->name,
						 row->value ? required_argument : optional_argument,
						 NULL, 0});
		if (row->letter)
			sprintf(strchr(letters, '\0'), row->value ? "%c:" : "%c", row->letter);
	}
	vec_push(&names, (struct option){0});

	argument_list arguments = {0};
	for (int at = 1, code; (code = getopt_long(argc, argv, letters, names.at, NULL)) != -1;
	     at = optind) {
		if (optind == at) // within a word such as -json, which is judged whole
			continue;
		const char *text = argv[at], *value = optarg;
		if (optind == at + 2 && value[0] == '-' && !strchr(".0123456789", value[1])) {
			value = NULL; // "-p --json" lacks one
			optind--;
		} else if (code != OPERAND && value == text + 2 && *value == '=') {
			value++; // "-p=12"
		}
		vec_push(&arguments, (struct argument){text, value, code != OPERAND});
	}
	vec_free(&names);
	return arguments;
}

// The first operand may name the command, after "help". Returns that word, or NULL.
static const char *choose_command(const argument_list *arguments, struct command_line *line)
{
	vec_each (argument, arguments) {
		if (argument->is_option)
			continue;
		for (const struct command *command = commands; command->name; command++) {
			if (strcmp(argument->text, command->name) == 0) {
				line->command = command;
				line->command_named = true;
				return argument->text;
			}
		}
		if (strcmp(argument->text, "help") != 0)
			break;
		line->options.help = true;
	}
	return NULL;
}

static struct error *unknown_option(const char *text, const struct command *command)
{
	AUTO_FREE char *word = copy_string(text + strspn(text, "-"));
	*strchrnul(word, '=') = '\0';
	struct suggestion suggestion = {.word = word};
	for (const struct option_row *row = option_table; row->name; row++)
		suggestion_consider(&suggestion, row->name);
	if (strcasecmp(word, "p") == 0)
		return error_create(0, "unknown option '%s'; did you mean -p?", text);
	if (suggestion.best)
		return error_create(0, "unknown option '%s'; did you mean --%s?", text,
				    suggestion.best);
	return error_create(0, "unknown option '%s'; see 'lockwatch %s --help'", text,
			    command->name);
}

static struct error *apply_option(struct command_line *line, const struct argument *argument)
{
	const struct option_row *row = find_option(argument->text, line->command->id);
	if (!row)
		return unknown_option(argument->text, line->command);

	AUTO_FREE char *name = argument->text[1] == '-' ? format_string("--%s", row->name)
							: format_string("-%c", row->letter);
	if (!(row->commands & line->command->id)) {
		const struct command *owner = commands;
		while (owner[1].name && !(row->commands & owner->id))
			owner++;
		return error_create(0, "%s is not an option of %s; use it with 'lockwatch %s'",
				    name, line->command->name, owner->name);
	}
	if (row->value && !argument->value)
		return error_create(0, "%s needs a value: %s %s", name, name, row->value);
	if (!row->value && argument->value)
		return error_create(0, "%s takes no value; remove '=%s'", name, argument->value);

	if (row->needs_process)
		line->process_option = row->name;
	void *field = (char *)&line->options + row->field;
	if (!row->value)
		*(bool *)field = true;
	struct error *cause = row->value ? row->parse(argument->value, field) : NULL;
	if (!cause)
		return NULL;
	struct error *error = error_create(cause->code, "%s: %s", name, cause->message);
	error_destroy(cause);
	return error;
}

static struct error *unknown_command(const char *text)
{
	struct suggestion suggestion = {.word = text};
	for (const struct command *command = commands; command->name; command++)
		suggestion_consider(&suggestion, command->name);
	if (suggestion.best)
		return error_create(0, "unknown command '%s'; did you mean %s?", text,
				    suggestion.best);
	return error_create(0, "unknown command '%s'; see 'lockwatch --help'", text);
}

static struct error *apply_operand(struct command_line *line, const char *text)
{
	struct options *options = &line->options;
	const struct command *command = line->command;
	if (command->id == COMMAND_REPORT) {
		vec_push(&options->report.files, text);
		return NULL;
	}
	bool exists = access(text, F_OK) == 0;
	unsigned long pid;
	if (parse_count(text, INT_MAX, &pid) && !(exists && command->reads_file)) {
		if (options->pids.count)
			return error_create(
				0,
				"unexpected '%s'; for several processes write -p %d,%lu "
				"or quote the list",
				text, *vec_last(&options->pids), pid);
		return error_create(0, "a PID needs -p: lockwatch %s -p %lu", command->name, pid);
	}
	// A bare word that names no file is more likely a mistyped command.
	if (!line->command_named && !exists && !strpbrk(text, "./") && strcmp(text, "-") != 0)
		return unknown_command(text);
	if (command->id == COMMAND_TOP && (options->file || options->pids.count))
		return error_create(0, "unexpected '%s'; top shows either -p PID or one file",
				    text);
	if (command->reads_file && !options->core.core &&
	    looks_like_core(text, command->id == COMMAND_DUMP)) {
		options->core.core = text;
		return command->id == COMMAND_DUMP ? NULL : core_is_for_dump(text);
	}
	if (command->reads_file && options->file) {
		if (!exists)
			return error_create(
				0, "there is no '%s' to merge with '%s'; to write a file, use -o",
				text, options->file);
		vec_push(&options->more_files, text);
		return NULL;
	}
	if (command->reads_file) {
		options->file = text;
		return NULL;
	}
	return error_create(0,
			    "unexpected '%s'; put -- before a command to run, or -o before "
			    "the file to write",
			    text);
}

static struct error *check_record(const struct options *options)
{
	if (!options->output)
		return error_create(0, "record needs a file to write; add -o FILE%s",
				    options->argv ? " before the --" : "");
	if (options->argv && strcmp(options->output, "-") == 0)
		return error_create(0, "standard output is the command's; give -o a file");
	if (options->keep_s > 0 && strcmp(options->output, "-") == 0)
		return error_create(0, "--keep cannot take back what it wrote to a stream; give -o "
				       "a file");
	return record_file_check_pattern(options->output);
}

static struct error *check_format(const struct report_options *report, enum report_format format)
{
	bool for_viewer = format == REPORT_PPROF || format == REPORT_TRACE;
	if (report->bases.count && format == REPORT_PPROF)
		return error_create(0, "pprof compares by itself; write a file for each recording, "
				       "and run 'pprof -diff_base OLD NEW'");
	if (report->bases.count && (for_viewer || format == REPORT_FOLDED))
		return error_create(0, "--base needs the format text, json, csv or html");
	if (for_viewer && (report->keys.count || report->top))
		return error_create(
			0,
			"%s has no effect on this format, whose viewer chooses the "
			"rows; drop it, or narrow with --lock, --thread, --from and --to",
			report->top ? "--top" : "--group-by");
	return NULL;
}

static struct error *check_report(const struct report_options *report)
{
	if (!report->files.count && report->bases.count)
		return error_create(0, "there is nothing to compare the base with; run 'lockwatch "
				       "report --base OLD NEW'");
	if (!report->files.count)
		return error_create(0, "no recording given; make one with 'lockwatch record -p PID "
				       "-o FILE', then run 'lockwatch report FILE'");
	if (report->to_s > 0 && report->to_s <= report->from_s)
		return error_create(0, "--to must be later than --from; both count from the start");
	return NULL;
}

static struct error *check_core(const struct options *options, const struct command *command)
{
	if (!options->core.core)
		return error_create(0, "%s is for a core file; add --core CORE",
				    options->core.exe ? "--exe" : "--sysroot");
	if (options->pids.count)
		return error_create(0, "give either -p or a core file, not both");
	if (options->file && looks_like_core(options->file, false))
		return error_create(0,
				    "dump reads one core at a time; to merge them, save each with "
				    "--json -o FILE, and give it those files");
	if (options->file)
		return error_create(0, "unexpected '%s'; if it is the core's program, use --exe %s",
				    options->file, options->file);
	if (options->children || options->stop != STOP_AUTO ||
	    options->settle_s != command->settle_s)
		return error_create(0, "--children, --stop and --settle have no effect on a core "
				       "file; drop them, or use -p PID");
	return NULL;
}

static struct error *check_together(const struct command_line *line)
{
	const struct options *options = &line->options;
	const struct command *command = line->command;
	if (command->id == COMMAND_REPORT)
		return check_report(&options->report)
			       ?: check_format(&options->report, options_report_format(options));
	if (options->json && options->dot)
		return error_create(0,
				    "choose one of --json and --dot; for both, save the JSON with "
				    "-o FILE and run 'lockwatch dump FILE --dot'");
	bool of_core = options->core.core || options->core.exe || options->core.sysroot;
	struct error *error = of_core ? check_core(options, command) : NULL;
	if (error)
		return error;
	if (options->argv && options->pids.count)
		return error_create(0, "give either -p or a command after --, not both");
	if (command->id == COMMAND_TOP && options->file && (options->argv || options->pids.count))
		return error_create(0, "give either a process or the file '%s', not both",
				    options->file);
	if (options->file && options->pids.count)
		return error_create(0,
				    "give either -p or a file to read; to write to '%s', use -o %s",
				    options->file, options->file);
	if (!of_core && !options->file && !options->pids.count && !options->argv)
		return error_create(0, "no process given; use 'lockwatch %s -p PID'%s",
				    command->name,
				    command->reads_file ? ", or name a saved snapshot"
				    : command->launches ? ", or give a command after --"
							: "");
	if (options->file && line->process_option)
		return error_create(
			0, "--%s has no effect on a saved snapshot; drop it, or use -p PID",
			line->process_option);
	if (options->full && options->dot)
		return error_create(0,
				    "--full is for text; drop it, or use --json for every detail");
	return command->id == COMMAND_RECORD ? check_record(options) : NULL;
}

struct error *command_line_parse(int argc, char *const *argv, struct command_line *ret)
{
	*ret = (struct command_line){.command = commands, .options = option_defaults};
	argument_list arguments = split_arguments(argc, argv);
	const char *command_word = choose_command(&arguments, ret);
	ret->options.command = ret->command->id;
	ret->options.settle_s = ret->command->settle_s;
	if (ret->command->launches && optind < argc)
		ret->options.argv = argv + optind;
	for (int i = optind; i < argc && !ret->options.argv; i++)
		vec_push(&arguments, (struct argument){.text = argv[i]});

	// Goes on after an error, because --help anywhere wins over it.
	struct error *error = NULL;
	vec_each (argument, &arguments)
		if (argument->text != command_word)
			error = error_first(error, argument->is_option
							   ? apply_option(ret, argument)
							   : apply_operand(ret, argument->text));
	vec_free(&arguments);
	if (ret->options.help || ret->options.version) {
		error_destroy(error);
		return NULL;
	}
	return error ?: check_together(ret);
}
