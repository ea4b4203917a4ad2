#include "binary/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 // or libiberty declares its own
#include <libiberty/demangle.h>
#undef ARRAY_SIZE

#include "base/intern.h"
#include "base/memory.h"
#include "base/text.h"

enum { MAX_NAME = 2048 };

struct output {
	char text[MAX_NAME + sizeof("...")];
	size_t length;
	jmp_buf full;
};

bool is_mangled(const char *name)
{
	return starts_with(name, "_Z") || (starts_with(name, "_R") && strchr("NIMXYC", name[2]));
}

static bool append(struct output *output, const char *text, size_t length)
{
	size_t room = MAX_NAME - output->length, taken = length < room ? length : room;
	memcpy(output->text + output->length, text, taken);
	output->length += taken;
	const char *ending = taken < length ? "..." : "";
	memcpy(output->text + output->length, ending, strlen(ending) + 1);
	return taken == length;
}

// Back-references let a short name expand exponentially, so leave as soon as there is enough.
static void receive(const char *text, size_t length, void *argument)
{
	struct output *output = argument;
	if (!append(output, text, length))
		longjmp(output->full, 1);
}

static bool run_demanglers(const char *name, struct output *output)
{
	if (setjmp(output->full))
		return true;
	// Rust comes first, because its older scheme is also valid C++.
	if (rust_demangle_callback(name, 0, receive, output))
		return true;
	output->length = 0;
	if (cplus_demangle_v3_callback(name, DMGL_ANSI, receive, output))
		return true;
	output->length = 0;
	return false;
}

// Removes each piece of text that runs from opening to closing.
static void erase(char *text, const char *opening, const char *closing)
{
	char *start = text, *end;
	while ((start = strstr(start, opening)) && (end = strstr(start, closing))) {
		end += strlen(closing);
		memmove(start, end, strlen(end) + 1);
	}
}

// Where ".constprop.0.cold" or the ".0" of a static local begins, or else the end of name.
static char *clone_suffix(char *name)
{
	static const char clones[] = ".cold .cold.* .constprop.* .isra.* .part.* .lto_priv.* "
				     ".llvm.* .__uniq.* .localalias* .specialized.*";
	char *dot = name;
	while (*dot && (dot = strchrnul(dot + 1, '.'), *dot)) {
		if (name_matches(dot, clones))
			break;
		if (isdigit((unsigned char)dot[1]) && dot == strchr(name, '.') &&
		    !dot[strspn(dot, ".0123456789")])
			break;
	}
	return dot;
}

const char *demangle(const char *name)
{
	AUTO_FREE char *bare = copy_string(name);
	bool stub = name_matches(bare, "*@plt");
	if (stub)
		*strrchr(bare, '@') = '\0';
	*clone_suffix(bare) = '\0';
	// clang splits a region in two, and numbers them in no useful order.
	char *outlined = *bare ? strstr(bare + 1, ".omp_outlined") : NULL;
	if (outlined)
		outlined[strlen(".omp_outlined")] = '\0';

	struct output output = {.length = 0};
	const char *separator = starts_with(bare, "__") ? strstr(bare + 2, "_MOD_") : NULL;
	if (is_mangled(bare) && run_demanglers(bare, &output)) {
		const char *region = strstr(bare, "._omp_fn.") ?: strstr(bare, ".omp_outlined");
		if (region)
			append(&output, region, strlen(region));
	} else if (separator) { // gfortran's __module_MOD_name
		append(&output, bare + 2, (size_t)(separator - bare - 2));
		append(&output, "::", 2);
		append(&output, separator + 5, strlen(separator + 5));
	} else {
		append(&output, bare, strlen(bare));
	}
	if (stub)
		append(&output, "@plt", 4);
	erase(output.text, "(anonymous namespace)", "::");
	erase(output.text, "[abi:", "]");
	return intern(output.text);
}
