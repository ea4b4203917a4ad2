#include "ui/words.h"

#include <string.h>

#include "base/text.h"

const char *thread_doing(const struct thread *thread)
{
	return thread->doing ? thread->doing : thread_state_name(thread->state);
}

struct frame_text frame_short_name(const struct frame *frame)
{
	static const char anonymous[] = "(anonymous namespace)::";
	struct frame_text full = frame_name(frame), brief;
	if (!frame->function)
		return full;

	size_t length = 0;
	int depth = 0;
	for (const char *next = full.text; *next; next++) {
		if (starts_with(next, anonymous)) {
			next += strlen(anonymous) - 1;
			continue;
		}
		// Such brackets open nothing: operator<<, operator(), operator->, Go's (*T).method.
		if (!depth && (starts_with(next, "operator") || starts_with(next, "(*"))) {
			size_t span = *next == '(' ? strcspn(next, ")") : strlen("operator");
			span += starts_with(next + span, "()") ? 2 : strspn(next + span, "<>=-)");
			memcpy(brief.text + length, next, span);
			length += span;
			next += span - 1;
			continue;
		}
		if (*next == '>' || *next == ')')
			depth -= depth > 0;
		if (!depth && *next != '(' && *next != ')')
			brief.text[length++] = *next;
		if (*next == '<' || *next == '(')
			depth++;
	}
	brief.text[length] = '\0';
	return length ? brief : full;
}
