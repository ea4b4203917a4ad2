// One module of one process: its binary, and the answers that depend on where it was loaded.
#pragma once

#include "binary/cache.h"
#include "model/snapshot.h"
#include "symbols/files.h"

enum question {
	ASK_FUNCTION,
	ASK_OBJECT,
	ASK_NAME,
	ASK_IMPORT,
	ASK_FRAMES,
	ASK_VARIABLE,
	ASK_ROUTES,
	QUESTIONS
};

struct module_names {
	struct module module; // a copy; first.path is not kept
	struct module_files files;
	struct binary *binary;
	struct symtab exports; // from memory, when the files have no symbols
	char *export_names;
	bool tried_exports, lacked_name;
	bool is_folded; // its frames give way to those of a language that it interprets
	struct cache answers[QUESTIONS];
};

struct module_names *module_names_create(const struct file_search *search,
					 const struct module *module);
void module_names_destroy(struct module_names *names); // accepts NULL
bool module_names_describe(const struct module_names *names, const struct module *module);

struct symtab *module_symtab(struct module_names *names, struct target *target);
struct debug_info *module_debug_info(struct module_names *names); // accepts NULL, and may return it

// The static variable that begins at address. Accepts a NULL names.
bool module_variable(struct module_names *names, uint64_t address, Dwarf_Die *ret);

// Both take a question with up to two arguments. module_recall() returns NULL for a new question;
// module_remember() copies size bytes and returns the copy.
const void *module_recall(const struct module_names *names, enum question question, uint64_t first,
			  uint64_t second);
NEVER_NULL const void *module_remember(struct module_names *names, enum question question,
				       uint64_t first, uint64_t second, const void *answer,
				       size_t size);

void module_request_debug_file(const struct module_names *names); // from debuginfod, if it helps
bool module_has_names(const struct module_names *names);

void module_names_explain(const struct module_names *names, const struct file_search *search,
			  struct snapshot *snapshot);
