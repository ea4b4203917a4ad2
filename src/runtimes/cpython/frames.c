#include "runtimes/cpython/frames.h"

#include <sys/param.h>

#include "base/text.h"

enum { MOST_FRAMES = 4096, MOST_VALUES = 256, MOST_BLOCKS = 20, BLOCK_SIZE = 12 };
enum { OWNED_BY_EVALUATOR = 3 }; // from 3.12; such a frame marks where native code called in

// Each thread of a free-threaded build specialises its own copy.
static uint64_t bytecode_in_use(const struct python *python, const struct excerpt *frame,
				const struct python_code *code)
{
	uint32_t copy = offset_of(python, FRAME_COPY)
				? (uint32_t)excerpt_field(python, frame, FRAME_COPY)
				: 0;
	if (!copy)
		return code->bytecode;
	uint64_t copies = field_at(python, code->key.address, CODE_COPIES);
	return word_at(python, copies + 8 + 8 * (uint64_t)copy);
}

// Up to 3.10, a frame counts its instructions, and lists the blocks that it is in.
static void place_by_blocks(const struct python *python, uint64_t address,
			    const struct excerpt *head, struct python_frame *frame)
{
	int32_t last = (int32_t)excerpt_field(python, head, FRAME_INSTRUCTION);
	uint32_t blocks = (uint32_t)excerpt_field(python, head, FRAME_BLOCK_COUNT);
	frame->instruction = python->layout.minor == 9 && last > 0 ? last / 2 : last;
	frame->stack = excerpt_field(python, head, FRAME_STACK);
	if (blocks && blocks <= MOST_BLOCKS)
		frame->kept = half_word_at(python, address + offset_of(python, FRAME_BLOCK_LEVEL) +
							   (uint64_t)(blocks - 1) * BLOCK_SIZE);
}

static const struct python_code *describe(struct python *python, uint64_t address,
					  const struct excerpt *head, struct python_frame *ret)
{
	const struct python_code *code =
		code_at(python, untag(excerpt_field(python, head, FRAME_CODE)));
	if (!code)
		return NULL;
	*ret = (struct python_frame){.code = code->key.address,
				     .globals = excerpt_field(python, head, FRAME_GLOBALS),
				     .name = code->name,
				     .file = code->file,
				     .library = code->library,
				     .calls = code->calls,
				     .variables = address + offset_of(python, FRAME_SLOTS),
				     .stack_size = code->stack_size};
	if (offset_of(python, FRAME_STACK)) {
		place_by_blocks(python, address, head, ret);
	} else {
		uint64_t at = excerpt_field(python, head, FRAME_INSTRUCTION);
		ret->instruction = (int64_t)(at - bytecode_in_use(python, head, code)) / 2;
		ret->stack = ret->variables + 8 * code->local_names.count;
		ret->kept = code_handler_depth(code, ret->instruction);
	}
	ret->line = code_line(python, code, ret->instruction);
	return code;
}

static void anchor_from(frame_list *frames, size_t *first, uint64_t anchor)
{
	for (; *first < frames->count; ++*first)
		frames->at[*first].anchor = anchor;
}

enum walk_end frames_of_state(struct python *python, uint64_t state, frame_list *ret)
{
	int minor = python->layout.minor;
	uint64_t c_frame =
		offset_of(python, STATE_C_FRAME) ? field_at(python, state, STATE_C_FRAME) : 0;
	uint64_t address = offset_of(python, STATE_FRAME)
				   ? field_at(python, state, STATE_FRAME)
				   : field_at(python, c_frame, C_FRAME_FRAME);
	size_t unanchored = ret->count;
	struct excerpt head;
	for (int walked = 0; address; walked++) {
		if (walked == MOST_FRAMES)
			return WALK_TOO_DEEP;
		if (!excerpt_read(python, address, &head))
			return WALK_TORN;
		if (minor >= 12 &&
		    (uint8_t)excerpt_field(python, &head, FRAME_OWNER) >= OWNED_BY_EVALUATOR) {
			anchor_from(ret, &unanchored, address);
		} else {
			struct python_frame frame;
			const struct python_code *code = describe(python, address, &head, &frame);
			if (!code)
				return WALK_TORN;
			if (!code->is_shim)
				vec_push(ret, frame);
		}
		if (minor == 10 ||
		    (minor == 11 && (uint8_t)excerpt_field(python, &head, FRAME_IS_ENTRY))) {
			anchor_from(ret, &unanchored, c_frame);
			c_frame = field_at(python, c_frame, C_FRAME_PREVIOUS);
		}
		address = excerpt_field(python, &head, FRAME_PREVIOUS);
	}
	return WALK_COMPLETE;
}

bool frame_of_generator(struct python *python, uint64_t generator, struct python_frame *ret)
{
	struct excerpt head;
	uint64_t address = python->layout.minor >= 11
				   ? generator + offset_of(python, GENERATOR_FRAME)
				   : field_at(python, generator, GENERATOR_FRAME);
	return shape_of(python, generator) == SHAPE_GENERATOR &&
	       excerpt_read(python, address, &head) && describe(python, address, &head, ret);
}

bool frame_runs(const struct python_frame *frame, const char *library, const char *names)
{
	return frame->library && name_matches(frame->name, names) &&
	       name_matches(frame->library, library);
}

static uint64_t out_of_cell(struct python *python, uint64_t reference)
{
	uint64_t object = untag(reference);
	return shape_of(python, object) == SHAPE_CELL ? field_at(python, object, OBJECT_BODY)
						      : object;
}

void frame_variables(struct python *python, const struct python_frame *frame, member_list *ret)
{
	const struct python_code *code = code_at(python, frame->code);
	object_list slots = {0};
	if (code)
		words_at(python, frame->variables, MIN(code->local_names.count, MOST_VALUES),
			 &slots);
	for (size_t i = 0; i < slots.count; i++) {
		uint64_t value = out_of_cell(python, slots.at[i]);
		if (value)
			vec_push(ret, (struct member){code->local_names.at[i], value});
	}
	vec_free(&slots);
}

void frame_values(struct python *python, const struct python_frame *frame, uint32_t count,
		  object_list *ret)
{
	size_t first = ret->count;
	words_at(python, frame->stack, MIN(MIN(count, frame->stack_size), MOST_VALUES), ret);
	for (size_t i = first; i < ret->count; i++)
		ret->at[i] = untag(ret->at[i]);
}

uint64_t frame_variable(struct python *python, const struct python_frame *frame, uint32_t slot)
{
	return out_of_cell(python, word_at(python, frame->variables + 8 * (uint64_t)slot));
}

uint64_t frame_self(struct python *python, const struct python_frame *frame)
{
	uint64_t self = frame_variable(python, frame, 0);
	if (self)
		return self;
	// Up to 3.10, an argument that a closure shares moves to a later slot.
	member_list variables = {0};
	frame_variables(python, frame, &variables);
	vec_each (variable, &variables)
		if (!self && string_is(python, variable->key, "self"))
			self = variable->value;
	vec_free(&variables);
	return self;
}
