// Puts the page together from the files in html/, which the assembler embeds.
#include "report/html.h"

#include <string.h>

#define ASSET(file) ".incbin \"src/report/html/" file "\"\n"
#define EMBED(name, assets)                                                          \
	__asm__(".pushsection .rodata\n" #name ":\n" assets ".byte 0\n.popsection"); \
	extern const char name[] __attribute__((visibility("hidden"))) // NOLINT(bugprone-macro-*)

EMBED(html_page, ASSET("page.html"));
EMBED(html_style, ASSET("style.css"));
// One script, so each file sees what those before it declare.
// clang-format off
EMBED(html_script,
      ASSET("data.js") ASSET("dom.js") ASSET("words.js") ASSET("parts.js")
      ASSET("summary.js") ASSET("locks.js") ASSET("tables.js") ASSET("flame.js")
      ASSET("timeline.js") ASSET("graph.js") ASSET("main.js"));
// clang-format on

// Copies the page up to the mark, and returns what follows the mark.
static const char *copy_until(FILE *out, const char *page, const char *mark)
{
	const char *end = strstr(page, mark);
	if (!end)
		abort();
	fwrite(page, 1, (size_t)(end - page), out);
	return end + strlen(mark);
}

void report_html(FILE *out, const struct profile *profile, enum metric first)
{
	const char *rest = copy_until(out, html_page, "@style@");
	fputs(html_style, out);
	rest = copy_until(out, rest, "@data@");
	html_write_data(out, profile, first);
	rest = copy_until(out, rest, "@script@");
	fputs(html_script, out);
	fputs(rest, out);
}
