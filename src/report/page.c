#include "report/page.h"

#include <string.h>

#include "analysis/sentence.h"
#include "base/escape.h"
#include "base/text.h"

enum { NAMES_IN_A_LIST = 3 };

void page_init(struct page *page, FILE *out, const struct snapshot *snapshot,
	       struct text_style style)
{
	*page = (struct page){.out = out, .snapshot = snapshot, .style = style};
	page->holds = allocate(snapshot->actors.count + 1, sizeof(*page->holds));
	vec_each (lock, &snapshot->locks)
		vec_each (holder, &(*lock)->holders)
			if (holder->actor)
				vec_push(&page->holds[holder->actor->index],
					 (struct hold){*lock, holder});
}

void page_deinit(struct page *page)
{
	vec_free(&page->unnamed_runtimes);
	for (size_t i = 0; i < page->snapshot->actors.count; i++)
		vec_free(&page->holds[i]);
	free(page->holds);
	arena_deinit(&page->phrases);
}

void page_line(struct page *page, enum ink ink, const char *format, ...)
{
	// The view's shades: plain yellow, green and cyan cannot be read on white.
	static const char *const codes[] = {
		[INK_HEADING] = "1",	      [INK_FAINT] = "2",	[INK_HANG] = "1;31",
		[INK_WARNING] = "1;38;5;166", [INK_FINE] = "1;38;5;64", [INK_HELD] = "38;5;31",
	};
	va_list args;
	va_start(args, format);
	AUTO_FREE char *text = vformat_string(format, args);
	va_end(args);

	bool coloured = page->style.colour && ink != INK_PLAIN;
	if (coloured)
		fprintf(page->out, "\033[%sm", codes[ink]);
	escape_terminal_write(page->out, text);
	fputs(coloured ? "\033[0m\n" : "\n", page->out);
	page->lines++;
}

struct span wrap_line(const char **text, size_t room)
{
	const char *start = *text, *end = start + strnlen(start, room + 1);
	if (end > start + room)
		end = memrchr(start + 1, ' ', room) ?: strchrnul(start + 1, ' ');
	*text = end + strspn(end, " ");
	return (struct span){start, (int)(end - start)};
}

size_t first_telling_frame(const struct stack *stack)
{
	const struct frame *own = stack_own_frame(stack);
	return own && !own->runtime && own > stack->frames ? (size_t)(own - stack->frames) - 1 : 0;
}

void page_wrapped(struct page *page, enum ink ink, int indent, const char *format, ...)
{
	enum { HANGING = 4 };
	va_list args;
	va_start(args, format);
	const char *text = arena_vformat(&page->phrases, format, args);
	va_end(args);
	for (int margin = indent; *text; margin = indent + HANGING) {
		struct span line = wrap_line(&text, (size_t)(PAGE_COLUMNS - margin));
		page_line(page, ink, "%*s%.*s", margin, "", line.length, line.text);
	}
}

void page_gap(struct page *page)
{
	fputc('\n', page->out);
	page->lines++;
}

const char *phrase_append(struct page *page, const char *list, const char *item)
{
	return *list ? phrase(page, "%s, %s", list, item) : item;
}

const char *phrase_count(struct page *page, size_t count, const char *noun)
{
	bool hisses = count != 1 && name_matches(noun, "*x *s");
	return phrase(page, "%zu %s%s%s", count, noun, hisses ? "e" : "", plural(count));
}

static const char *in_process(struct page *page, const char *label, pid_t pid)
{
	const struct snapshot *snapshot = page->snapshot;
	const struct process *process = snapshot->sources ? snapshot_process(snapshot, pid) : NULL;
	if (process)
		return phrase(page, "%s of %s", label, process_label(process).text);
	bool obvious = snapshot->processes.count == 1 && snapshot->processes.at->pid == pid;
	obvious |= strtol(label, NULL, 10) == pid; // its main thread
	return obvious || !pid ? phrase(page, "%s", label)
			       : phrase(page, "%s of pid %d", label, pid);
}

const char *phrase_actor(struct page *page, const struct actor *actor)
{
	return in_process(page, actor_label(actor).text, actor->pid);
}

const char *phrase_holder(struct page *page, const struct holder *holder)
{
	return in_process(page, holder_label(holder).text,
			  holder->actor ? holder->actor->pid : holder->pid);
}

const char *phrase_lock(struct page *page, const struct lock *lock)
{
	struct label label = lock_label(lock);
	const char *kind = lock->kind->name;
	// As in "pipe:[8812]" and "mutex in main (a.c:3)".
	bool starts_with_kind = starts_with(label.text, kind) &&
				(!lock->address || starts_with(label.text + strlen(kind), " in "));
	if (!lock->name || starts_with_kind || lock->kind->name_says_kind)
		return phrase(page, "%s", label.text);
	return phrase(page, "%.64s %s", kind, label.text);
}

static const char *name_actor(struct page *page, const void *actor)
{
	return phrase_actor(page, actor);
}

static const char *name_lock(struct page *page, const void *lock)
{
	return phrase(page, "%s", lock_label(lock).text);
}

static const char *phrase_list(struct page *page, const void *const *items, size_t count,
			       const char *(*name)(struct page *page, const void *item))
{
	size_t shown = page_limit(page, count, NAMES_IN_A_LIST), size = 1;
	AUTO_FREE const char **names = allocate(shown + 1, sizeof(*names));
	for (size_t i = 0; i < shown; i++) {
		names[i] = name(page, items[i]);
		size += strlen(names[i]) + strlen(", ");
	}
	char *list = arena_allocate(&page->phrases, size), *end = list;
	for (size_t i = 0; i < shown; i++)
		end = stpcpy(stpcpy(end, i ? ", " : ""), names[i]);
	return shown < count ? phrase(page, "%s and %zu more", list, count - shown) : list;
}

const char *phrase_actors(struct page *page, const void *const *actors, size_t count)
{
	return phrase_list(page, actors, count, name_actor);
}

const char *phrase_tally(struct page *page, const void *const *actors, size_t count)
{
	size_t threads = 0;
	const char *other = NULL;
	for (size_t i = 0; i < count; i++) {
		const struct actor *actor = actors[i];
		threads += actor->thread != NULL;
		other = actor->thread ? other : actor->noun;
	}
	if (!other || !threads)
		return phrase_count(page, count, other ?: "thread");
	return phrase(page, "%s and %s", phrase_count(page, threads, "thread"),
		      phrase_count(page, count - threads, other));
}

const char *phrase_locks(struct page *page, const void *const *locks, size_t count)
{
	return phrase_list(page, locks, count, name_lock);
}

const char *phrase_manner(struct page *page, const struct actor *actor)
{
	return phrase(page, "%s%s", actor->wait_mode == MODE_SHARED ? " to read" : "",
		      actor->timed ? " with a timeout" : "");
}

const char *phrase_activity(struct page *page, const struct actor *actor)
{
	static const char *const by_state[] = {
		[THREAD_RUNNING] = "running",
		[THREAD_PARKED] = "parked",
		[THREAD_UNINTERRUPTIBLE] = "in uninterruptible sleep",
		[THREAD_STOPPED] = "stopped",
		[THREAD_EXITED] = "no longer running",
	};
	const struct lock *lock = actor->waits_for;
	if (!lock || (actor->doing && (lock->kind->role == ROLE_DEPENDENCY ||
				       (lock->kind->role == ROLE_EVENT && actor->wait_reason))))
		return actor->doing ?: by_state[actor->state];
	const char *verb = lock->kind->role == ROLE_EVENT ? "waiting on" : "waiting for";
	return phrase(page, "%s%s %s%s", actor->state == THREAD_STOPPED ? "stopped while " : "",
		      actor->spinning ? "spinning on" : verb, phrase_lock(page, lock),
		      phrase_manner(page, actor));
}

const char *phrase_place(struct page *page, const struct stack *stack)
{
	const struct frame *frame = stack_own_frame(stack);
	return frame ? phrase(page, " in %s", frame_place(frame).text) : "";
}

const char *phrase_place_after(struct page *page, const char *said, const struct stack *stack)
{
	const struct frame *frame = stack_own_frame(stack);
	return frame && says_place(said, frame) ? "" : phrase_place(page, stack);
}

const char *phrase_parked(struct page *page, const struct actor *actor)
{
	double seconds = actor_wait_s(actor);
	if (!(seconds > 0) || (actor->state == THREAD_RUNNING && !actor->waits_for))
		return "";
	return phrase(page, ", %s for %s%s", actor->spinning ? SEEN_SPINNING : "parked",
		      isnan(actor->parked_s) ? "at least " : "", duration_text(seconds).text);
}

const char *phrase_evidence(struct page *page, const struct holder *holder)
{
	if (holder->evidence == EVIDENCE_INFERRED)
		return holder->reason ? phrase(page, " [inferred: %s]", holder->reason)
				      : " [inferred]";
	return holder->reason ? phrase(page, " (%s)", holder->reason) : "";
}
