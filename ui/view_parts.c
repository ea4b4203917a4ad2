#include "ui/view_parts.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"

static bool blocks_others(const struct actor *actor)
{
	if (actor->waits_for && actor->waits_for->kind->role == ROLE_LOCK)
		return false;
	vec_each (lock, &actor->holds)
		if ((*lock)->kind->role == ROLE_LOCK && (*lock)->waiters.count)
			return true;
	return false;
}

enum standing *find_standings(const struct snapshot *snapshot, struct arena *arena)
{
	enum standing *all = arena_allocate(arena, (snapshot->actors.count + 1) * sizeof(*all));
	vec_each (actor, &snapshot->actors)
		all[(*actor)->index] = blocks_others(*actor) ? STANDING_BLOCKS : STANDING_ORDINARY;
	vec_each (finding, &snapshot->findings) {
		if (!finding->kind->is_hang) {
			if (finding->root)
				all[finding->root->index] =
					MIN(all[finding->root->index], STANDING_STALLS);
			continue;
		}
		enum standing standing =
			finding->kind->is_cycle ? STANDING_DEADLOCKED : STANDING_STUCK;
		vec_each (actor, &finding->actors)
			all[(*actor)->index] = MIN(all[(*actor)->index], standing);
	}
	return all;
}

enum style standing_style(enum standing standing)
{
	static const enum style styles[] = {STYLE_HANG, STYLE_WARNING, STYLE_HANG, STYLE_STRONG,
					    STYLE_PLAIN};
	return styles[standing];
}

bool is_quiet_pipe(const struct lock *lock)
{
	if (!lock->kind->other_end || lock->kind->stalls)
		return false;
	vec_each (waiter, &lock->waiters)
		vec_each (held, &waiter->actor->holds)
			if ((*held)->waiters.count)
				return false;
	return true;
}

struct cell share_cell(double fraction)
{
	if (fraction >= 0.01)
		return cell_number(fraction, cell_format("%.0f%%", 100 * fraction));
	return cell_number(fraction, cell_text(fraction > 0 ? "<1%" : ""));
}

struct cell wait_cell(double seconds)
{
	return cell_number(seconds, cell_text(seconds > 0 ? duration_text(seconds).text : "-"));
}

struct cell first_of_cell(const struct holder *holder, const char *name, size_t count)
{
	struct cell first = cell_format("%s%s", inference_mark(holder), name);
	return count > 1 ? cell_format("%s +%zu", first.text, count - 1) : first;
}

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
	const struct frame *own = stack ? stack_own_frame(stack) : NULL;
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
