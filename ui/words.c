#include "ui/words.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

const char *inference_mark(const struct holder *holder)
{
	return holder && holder->evidence == EVIDENCE_INFERRED ? "?" : "";
}

const char *missing_holder(const struct lock *lock)
{
	if (lock->kind->role == ROLE_EVENT)
		return "-";
	if (lock->state == LOCK_FREE)
		return "(free)";
	return lock->state == LOCK_INVALID ? "(not a lock)" : "(unknown)";
}

struct frame_text own_function(const struct stack *stack)
{
	const struct frame *own = stack_own_frame(stack);
	return own ? frame_short_name(own) : (struct frame_text){""};
}

struct frame_text lock_short_name(const struct lock *lock)
{
	struct label label = lock_label(lock);
	struct frame as_code = {.function = label.text};
	// Only a template's arguments go: other brackets, as in "a->b" or "pipe (fd 3)", mean more.
	bool is_template = strchr(label.text, '<') && strstr(label.text, ">::");
	return is_template ? frame_short_name(&as_code) : frame_name(&as_code);
}

struct frame_text own_line(const struct stack *stack)
{
	const struct frame *own = stack ? stack_own_frame(stack) : NULL;
	struct frame_text place = own ? frame_line(own) : (struct frame_text){""};
	if (!*place.text && own && own->function && own->module)
		snprintf(place.text, sizeof(place.text), "%s", own->module);
	return place;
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
