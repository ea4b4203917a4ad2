#include "ui/detail.h"

#include <sys/param.h>

#include "base/text.h"
#include "report/page.h"
#include "ui/detail_source.h"
#include "ui/table.h"

enum {
	NAMES_SHOWN = 6,
	MAX_GROUPS = 100,
	MAX_EXCERPTS = 8,
	MAX_HOLDS_MARKED = 16,
	NARROWEST_PARAGRAPH = 20,
	ROOMY_LINES = 36,
};

void detail_clear(struct detail *detail)
{
	arena_deinit(&detail->arena);
	vec_free(&detail->lines);
	*detail = (struct detail){.first_shown = detail->first_shown, .page = detail->page};
}

void detail_add(struct detail *detail, enum style style, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	const char *text = arena_vformat(&detail->arena, format, args);
	va_end(args);
	vec_push(&detail->lines, (struct detail_line){.style = style, .text = text});
}

void detail_add_paragraph(struct detail *detail, enum style style, int indent, const char *format,
			  ...)
{
	va_list args;
	va_start(args, format);
	const char *text = arena_vformat(&detail->arena, format, args);
	va_end(args);
	// Counting bytes errs on the short side for whatever is not ASCII.
	size_t width = (size_t)MAX((COLS > 0 ? COLS : 80) - indent - 2, NARROWEST_PARAGRAPH);
	while (*text) {
		struct span line = wrap_line(&text, width);
		detail_add(detail, style, "%*s%.*s", indent, "", line.length, line.text);
	}
}

static void add_source(struct detail *detail, const struct frame *frame)
{
	struct source_excerpt excerpt;
	if (!detail->snapshot || frame->runtime || detail->excerpts == MAX_EXCERPTS)
		return;
	detail->excerpts++;
	if (!source_excerpt(detail->snapshot, detail->is_live, frame, &excerpt))
		return;
	for (int i = 0; i < excerpt.count; i++) {
		bool here = excerpt.first_line + i == frame->line;
		detail_add(detail, here ? STYLE_PLACE : STYLE_DIM, "     %c%5d | %s",
			   here ? '>' : ' ', excerpt.first_line + i, excerpt.lines[i]);
	}
	if (excerpt.is_newer)
		detail_add(detail, STYLE_WARNING, "      the file has changed since the build");
}

// remarks has an entry for each frame, or is NULL.
static void add_frames(struct detail *detail, const struct stack *stack, const char **remarks)
{
	const struct frame *own = stack_own_frame(stack);
	// A short screen starts at the call that the program made, so that its own frame is in
	// sight.
	size_t first = LINES > 0 && LINES < ROOMY_LINES ? first_telling_frame(stack) : 0;
	for (size_t i = first; i < stack->count; i++) {
		struct detail_line line = {.frame = &stack->frames[i],
					   .depth = i,
					   .text = remarks ? remarks[i] : NULL};
		if (line.frame->interpreter && !detail->full && !line.text)
			continue;
		if (line.frame->runtime)
			line.style = STYLE_DIM;
		else if (line.frame == own)
			line.style = STYLE_STRONG;
		vec_push(&detail->lines, line);
		if (line.frame == own)
			add_source(detail, own);
	}
	if (stack->cut)
		detail_add(detail, STYLE_WARNING, "    %s: %s",
			   stack->count ? "stack cut short" : "no stack", stack->cut);
}

void detail_add_stack(struct detail *detail, const struct stack *stack)
{
	add_frames(detail, stack, NULL);
}

void detail_add_actor_stack(struct detail *detail, const struct actor *actor)
{
	size_t count = actor->stack->count;
	AUTO_FREE const char **remarks = allocate(count + 1, sizeof(*remarks));
	for (size_t i = 0; i < MIN(actor->holds.count, MAX_HOLDS_MARKED); i++) {
		const struct lock *lock = actor->holds.at[i];
		const struct holder *holder = lock_holder(lock, actor);
		if (!holder || lock->kind->role != ROLE_LOCK || !holder->current ||
		    holder->frame < 0 || (size_t)holder->frame >= count)
			continue;
		const char **remark = &remarks[holder->frame];
		*remark = arena_format(&detail->arena, "%s%s %s%s", *remark ?: "holds",
				       *remark ? "," : "", lock_label(lock).text,
				       holder->evidence == EVIDENCE_INFERRED ? " (inferred)" : "");
	}
	add_frames(detail, actor->stack, remarks);
}

static void add_names(struct detail *detail, const struct group *group)
{
	const char *names = "";
	for (size_t i = 0; i < MIN(group->members.count, NAMES_SHOWN); i++)
		names = arena_format(&detail->arena, "%s%s%s", names, i ? ", " : "",
				     actor_label(group->members.at[i]).text);
	if (group->members.count > NAMES_SHOWN)
		names = arena_format(&detail->arena, "%s and %zu more", names,
				     group->members.count - NAMES_SHOWN);
	detail_add_paragraph(detail, STYLE_PLAIN, 2, "%s", names);
}

static void add_group(struct detail *detail, const char *noun, const struct group *group)
{
	const struct actor *first = group->members.at[0];
	double longest = NAN;
	for (size_t i = 0; i < group->members.count; i++)
		longest = fmax(longest, actor_wait_s(group->members.at[i]));
	struct cell time = {0};
	if (longest > 0)
		time = cell_format(", %sfor %s%s", first->spinning ? SEEN_SPINNING " " : "",
				   group->members.count > 1 ? "up to " : "",
				   duration_text(longest).text);

	if (group->members.count == 1) {
		noun = noun ?: first->thread ? first->noun : ""; // a coroutine's label has it
		detail_add(detail, STYLE_STRONG, "%s%s%s is %s%s", noun, *noun ? " " : "",
			   actor_label(first).text, actor_doing(first), time.text);
		detail_add_actor_stack(detail, first);
	} else {
		detail_add(detail, STYLE_STRONG, "%zu %ss are %s%s", group->members.count,
			   noun ?: first->noun, actor_doing(first), time.text);
		add_names(detail, group);
		detail_add_stack(detail, first->stack);
	}
}

void detail_add_actors(struct detail *detail, const char *noun, struct actor *const *actors,
		       size_t count)
{
	CLEANUP(groups_deinit) struct groups groups = {0};
	for (size_t i = 0; i < count; i++) {
		const struct stack *stack = actors[i]->stack;
		uint64_t key =
			key_text(stack->hash + (uintptr_t)stack->cut, actor_doing(actors[i]));
		for (size_t j = 0; j < stack->count; j++)
			key = key_frame(key, &stack->frames[j]);
		groups_add(&groups, key, actors[i]);
	}

	for (size_t i = 0; i < MIN(groups.list.count, MAX_GROUPS); i++)
		add_group(detail, noun, groups.list.at[i]);
	if (groups.list.count > MAX_GROUPS)
		detail_add(detail, STYLE_DIM, "and %zu more stacks; the Threads view has each",
			   groups.list.count - MAX_GROUPS);
}

static size_t last_position(const struct detail *detail)
{
	return detail->lines.count - MIN(detail->lines.count, (size_t)detail->page);
}

void detail_scroll(struct detail *detail, long change)
{
	detail->first_shown = step_within(detail->first_shown, change, last_position(detail));
}

static void draw_frame(struct pen pen, const struct detail_line *line)
{
	const struct frame *frame = line->frame;
	struct cell place = {0}, remark = {0};
	if (frame->file && frame->line)
		place = cell_format("  %s", frame_line(frame).text);
	else if (frame->function && frame->module)
		place = cell_format("  %s", frame->module);
	if (line->text)
		remark = cell_format("  <- %s", line->text);

	pen_format(&pen, STYLE_DIM, "  #%-2zu ", line->depth);
	// A long C++ name gives way to the place, down to half of the line.
	int room = pen_room(pen), tail = text_width(place.text) + text_width(remark.text);
	struct frame_text name = frame_name(frame);
	struct pen field = pen_take(&pen, MIN(text_width(name.text), MAX(room - tail, room / 2)));
	pen_write(&field, line->style, name.text);
	pen_write(&pen, frame->runtime ? STYLE_DIM : STYLE_PLACE, place.text);
	if (frame->inlined)
		pen_write(&pen, STYLE_DIM, " (inlined)");
	if (frame->signal)
		pen_write(&pen, STYLE_DIM, " (signal)");
	pen_write(&pen, STYLE_WARNING, remark.text);
}

static void draw_title(const struct detail *detail, struct pen pen, size_t first, size_t shown,
		       bool focused)
{
	pen_fill(pen, STYLE_DIM, theme_glyph(GLYPH_RULE));
	struct cell position = {0};
	if (shown && shown < detail->lines.count)
		position = cell_format(" lines %zu-%zu of %zu ", first + 1, first + shown,
				       detail->lines.count);
	pen_take(&pen, 1);
	struct pen title = pen_take(&pen, pen_room(pen) - text_width(position.text) - 1);
	pen_format(&title, focused ? STYLE_SELECTED : STYLE_STRONG, " %s ", detail->title);
	pen_write(&pen, STYLE_DIM, position.text);
}

void detail_draw(struct detail *detail, struct area area, bool focused)
{
	struct area title = area_take_top(&area, 1);
	detail->page = MAX(area.height, 1);
	// The position itself stays, in case the stacks are shorter only for a moment.
	size_t first = MIN(detail->first_shown, last_position(detail));
	size_t shown = MIN(detail->lines.count - first, (size_t)area.height);
	draw_title(detail, pen_at(title, 0), first, shown, focused);

	for (size_t i = 0; i < shown; i++) {
		const struct detail_line *line = &detail->lines.at[first + i];
		struct pen pen = pen_at(area, (int)i);
		pen_take(&pen, 1);
		if (line->frame)
			draw_frame(pen, line);
		else
			pen_write(&pen, line->style, line->text);
	}
}
