#include "store/json_stacks.h"

#include <search.h>
#include <string.h>

#include "base/intern.h"
#include "base/text.h"
#include "model/keyed.h"

// The text of a stack's frames, kept for the other threads that have the same stack.
struct known_stack {
	UT_hash_handle hh;
	uint64_t key;
	const struct stack *stack;
	char *text; // NULL until a second thread has it, so that 2,000 different ones cost no
		    // memory
	size_t size;
};

static void write_frames(FILE *out, const struct stack *stack)
{
	struct json_writer *writer = &(struct json_writer){.out = out, .first = true};
	for (const struct frame *frame = stack->frames; frame < stack->frames + stack->count;
	     frame++) {
		break_line(writer, 4);
		put_open(writer, NULL, "{");
		put_hex(writer, "pc", frame->pc, true);
		put_text(writer, "function", frame->function);
		put_text(writer, "module", frame->module);
		put_hex(writer, "offset", frame->offset, frame->module || frame->offset);
		if (frame->function_offset)
			put_hex(writer, "function_offset", frame->function_offset, true);
		put_text(writer, "file", frame->file);
		put_integer(writer, "line", frame->line, 1);
		put_text(writer, "language", language_names[frame->language]);
		put_flag(writer, "inlined", frame->inlined);
		put_flag(writer, "runtime", frame->runtime);
		put_flag(writer, "signal", frame->signal);
		if (frame->interpreter)
			put_flag(writer, "interpreter", true);
		put_close(writer, "}");
	}
}

// Stricter than stack_equal(): one pc can have other lines in another process.
static bool same_in_every_field(const struct stack *a, const struct stack *b)
{
	if (!stack_equal(a, b))
		return false;
	for (size_t i = 0; a != b && i < a->count; i++) {
		const struct frame *x = &a->frames[i], *y = &b->frames[i];
		if (x->offset != y->offset || x->file != y->file || x->line != y->line ||
		    x->inlined != y->inlined || x->runtime != y->runtime ||
		    x->signal != y->signal || x->language != y->language ||
		    x->interpreter != y->interpreter)
			return false;
	}
	return true;
}

static void forget_stack(struct known_stack *known)
{
	free(known->text);
	free(known);
}

void put_stack(struct json_writer *writer, struct json_stacks *stacks, const struct stack *stack)
{
	put_flag(writer, "stack_complete", !stack->cut);
	put_text(writer, "stack_cut_reason", stack->cut);
	put_open(writer, "frames", "[");
	struct known_stack *known = hash_obtain(stacks->written, stack->hash);
	bool repeats = known->stack && same_in_every_field(known->stack, stack);
	known->stack = known->stack ?: stack;
	if (repeats && !known->text) {
		FILE *memory = open_memstream(&known->text, &known->size);
		if (memory)
			write_frames(memory, stack);
		if (!memory || ferror(memory) | fclose(memory))
			abort(); // out of memory, as in allocate()
	}
	if (repeats)
		fwrite(known->text, 1, known->size, writer->out);
	else
		write_frames(writer->out, stack);
	put_close(writer, "]");
}

static void read_frame(struct fields *fields, json_t *object, struct frame *frame)
{
	frame->pc = field_hex(fields, object, "pc");
	frame->function = intern(field_text(fields, object, "function"));
	frame->module = intern(field_text(fields, object, "module"));
	frame->offset = field_hex(fields, object, "offset");
	frame->function_offset = field_hex(fields, object, "function_offset");
	frame->file = intern(field_text(fields, object, "file"));
	frame->line = field_integer(fields, object, "line", 0);
	frame->inlined = field_flag(fields, object, "inlined", false);
	frame->language =
		(uint8_t)field_word(fields, object, "language", language_names, LANGUAGE_NATIVE);
	frame->interpreter = field_flag(fields, object, "interpreter", false);
	frame->signal = field_flag(fields, object, "signal", false);
	frame->runtime =
		field_flag(fields, object, "runtime",
			   name_matches(frame->module, "libc.so* libc-* libpthread* ld-*"));
}

// Texts are interned, and frames start zeroed, so their bytes will do.
static int compare_stacks(const void *left, const void *right)
{
	const struct stack *a = left, *b = right;
	return stack_compare(a, b) ?: memcmp(a->frames, b->frames, a->count * sizeof(*a->frames));
}

static void release_stack(void *stack)
{
	stack_release(stack);
}

struct stack *read_stack(struct fields *fields, struct json_stacks *stacks, json_t *object)
{
	json_t *list = field_objects(fields, object, "frames");
	size_t count = json_array_size(list);
	AUTO_FREE struct frame *frames = allocate(count + 1, sizeof(*frames));
	for (size_t i = 0; i < count; i++)
		read_frame(fields, json_array_get(list, i), &frames[i]);
	const char *cut = NULL;
	if (!field_flag(fields, object, "stack_complete", true))
		cut = field_text(fields, object, "stack_cut_reason") ?: "the file gives no reason";
	struct stack *stack = stack_create(frames, count, cut);
	struct stack **kept = tsearch(stack, &stacks->read, compare_stacks);
	if (!kept)
		abort(); // out of memory, as in allocate()
	if (*kept != stack)
		stack_release(stack);
	return *kept;
}

void json_stacks_deinit(struct json_stacks *stacks)
{
	hash_destroy(stacks->written, forget_stack);
	tdestroy(stacks->read, release_stack);
}
