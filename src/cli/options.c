// Not getopt_long(): it makes every abbreviation a promise, and its errors offer no cure.
#include "cli/options.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/option_table.h"
#include "cli/record_file.h"
#include "cli/values.h"

// An option with its value, or an operand.
struct argument {
	const char *text;
	bool is_option;
	const struct option_row *row; // NULL for an unknown option
	const char *value;
};

struct cursor {
	char *const *next, *const *end;
	bool only_operands; // after "--"
};

static bool spells(const char *text, const struct option_row *row)
{
	if (text[1] != '-')
		return text[1] == row->letter && (row->value || !text[2]);
	size_t length = strcspn(text + 2, "=");
	return length == strlen(row->name) && strncmp(text + 2, row->name, length) == 0;
}

// Commands may give one letter different meanings, so the given command's row comes first.
static const struct option_row *find_option(const char *text, const struct command *command)
{
	const struct option_row *found = NULL;
	for (const struct option_row *row = option_table; row->name; row++) {
		if (text[1] != '-' && strcmp(text + 1, row->name) == 0)
			return NULL; // "-dot" is a slip, not "-d ot"
		if (spells(text, row) && (!found || (row->commands & command->id)))
			found = row;
	}
	return found;
}

static bool looks_like_option(const char *text)
{
	return text[0] == '-' && text[1] && !strchr(".0123456789", text[1]);
}

static const char *attached_value(const char *text)
{
	if (text[1] != '-')
		return text[2] ? text + 2 + (text[2] == '=') : NULL;
	const char *equals = strchr(text, '=');
	return equals ? equals + 1 : NULL;
}

static bool take_argument(struct cursor *cursor, const struct command *command,
			  struct argument *ret)
{
	if (cursor->next < cursor->end && !cursor->only_operands && !strcmp(*cursor->next, "--")) {
		cursor->only_operands = true;
		cursor->next++;
	}
	if (cursor->next >= cursor->end)
		return false;
	*ret = (struct argument){.text = *cursor->next++};
	ret->is_option = !cursor->only_operands && looks_like_option(ret->text);
	if (!ret->is_option)
		return true;
	ret->row = find_option(ret->text, command);
	ret->value = attached_value(ret->text);
	if (ret->row && ret->row->value && !ret->value && cursor->next < cursor->end &&
	    !looks_like_option(*cursor->next))
		ret->value = *cursor->next++;
	return true;
}

// The first operand may name the command. Returns that word, or NULL.
static const char *choose_command(struct cursor cursor, struct options *options)
{
	struct argument argument;
	while (take_argument(&cursor, commands, &argument) && !cursor.only_operands) {
		if (argument.is_option)
			continue;
		if (strcmp(argument.text, "help") == 0) {
			options->help = true;
			continue;
		}
		for (const struct command *command = commands; command->name; command++) {
			if (strcmp(argument.text, command->name) == 0) {
				options->command = command;
				options->command_named = true;
				return argument.text;
			}
		}
		break;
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

static struct error *apply_option(struct options *options, const struct argument *argument)
{
	const struct option_row *row = argument->row;
	if (!row)
		return unknown_option(argument->text, options->command);

	AUTO_FREE char *name = argument->text[1] == '-' ? format_string("--%s", row->name)
							: format_string("-%c", row->letter);
	if (!(row->commands & options->command->id)) {
		const struct command *owner = commands;
		while (owner[1].name && !(row->commands & owner->id))
			owner++;
		return error_create(0, "%s is not an option of %s; use it with 'lockwatch %s'",
				    name, options->command->name, owner->name);
	}
	if (row->value && !argument->value)
		return error_create(0, "%s needs a value: %s %s", name, name, row->value);
	if (!row->value && argument->value)
		return error_create(0, "%s takes no value; remove '=%s'", name, argument->value);

	struct error *cause = row->apply(options, argument->value);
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

static struct error *apply_operand(struct options *options, const char *text)
{
	const struct command *command = options->command;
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
	if (!options->command_named && !exists && !strpbrk(text, "./") && strcmp(text, "-") != 0)
		return unknown_command(text);
	if (command->id == COMMAND_TOP && (options->file || options->pids.count))
		return error_create(0, "unexpected '%s'; top shows either -p PID or one file",
				    text);
	if (command->reads_file && !options->core.core && looks_like_core(text)) {
		options->core.core = text;
		return command->id == COMMAND_DUMP
			       ? NULL
			       : error_create(0,
					      "%s is a core file; use 'lockwatch dump --core %s'",
					      text, text);
	}
	if (command->reads_file && options->file)
		return error_create(
			0, "%s reads one file, but got '%s' and '%s'; to write one, use -o",
			command->name, options->file, text);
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
	return record_file_check_pattern(options->output);
}

static struct error *check_core(const struct options *options)
{
	if (!options->core.core)
		return error_create(0, "%s is for a core file; add --core CORE",
				    options->core.exe ? "--exe" : "--sysroot");
	if (options->pids.count)
		return error_create(0, "give either -p or a core file, not both");
	if (options->file)
		return error_create(0, "unexpected '%s'; if it is the core's program, use --exe %s",
				    options->file, options->file);
	if (options->children || options->stop != STOP_AUTO ||
	    options->settle_s != options->command->settle_s)
		return error_create(0, "--children, --stop and --settle have no effect on a core "
				       "file; drop them, or use -p PID");
	return NULL;
}

static struct error *check_together(const struct options *options)
{
	const struct command *command = options->command;
	if (command->id == COMMAND_REPORT)
		return check_report_options(options);
	bool of_core = options->core.core || options->core.exe || options->core.sysroot;
	struct error *error = of_core ? check_core(options) : NULL;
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
	if (options->file && options->live_option)
		return error_create(0,
				    "%s has no effect on a saved snapshot; drop it, or use -p PID",
				    options->live_option);
	if (options->full && options->format == FORMAT_DOT)
		return error_create(0,
				    "--full is for text; drop it, or use --json for every detail");
	return command->id == COMMAND_RECORD ? check_record(options) : NULL;
}

struct error *options_parse(int argc, char *const *argv, struct options *ret)
{
	*ret = (struct options){.command = commands, .delay_s = 0.5, .rate_hz = 100};
	struct cursor cursor = {.next = argv + 1, .end = argv + argc};
	const char *command_word = choose_command(cursor, ret);
	ret->settle_s = ret->command->settle_s;
	ret->watch = watch_defaults;

	// Goes on after an error, because --help anywhere wins over it.
	struct error *first = NULL;
	struct argument argument;
	while (take_argument(&cursor, ret->command, &argument)) {
		if (argument.text == command_word)
			continue;
		if (cursor.only_operands && ret->command->launches) {
			ret->argv = cursor.next - 1;
			break;
		}
		struct error *error = argument.is_option ? apply_option(ret, &argument)
							 : apply_operand(ret, argument.text);
		if (first)
			error_destroy(error);
		else
			first = error;
	}
	if (ret->help || ret->version) {
		error_destroy(first);
		return NULL;
	}
	return first ?: check_together(ret);
}

void options_deinit(struct options *options)
{
	vec_free(&options->pids);
	vec_free(&options->debug_dirs);
	vec_free(&options->locks);
	vec_free(&options->report.files);
	vec_free(&options->report.threads);
}
