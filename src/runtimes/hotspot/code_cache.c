#include "runtimes/hotspot/code_cache.h"

#include <string.h>
#include <sys/param.h>

enum { FREE_SEGMENT = 0xff, MOST_HOPS = 4096, BLOB_HEADER_SIZE = 512 };
enum { MOST_PLACES = 1 << 15, MOST_PLACES_KEPT = 1 << 20, LARGEST_FRAME = 1 << 20 };
enum { LONGEST_SCOPE = 32, LONGEST_MONITORS = 64 };

struct place {
	int32_t pc; // from the start of the code
	uint32_t scope;
};

struct compiled {
	UT_hash_handle hh;
	uint64_t address, id;
	VEC(struct place) places; // by pc
};

static uint64_t find_block(const struct jvm *jvm, const struct code_heap *heap, uint64_t pc)
{
	uint64_t segment = (pc - heap->start) >> heap->shift;
	for (int hops = 0; hops < MOST_HOPS; hops++) {
		uint8_t back;
		if (!target_read(jvm->process->target, heap->map + segment, &back, 1) ||
		    back == FREE_SEGMENT || back > segment)
			return 0;
		if (!back)
			return heap->start + (segment << heap->shift);
		segment -= back;
	}
	return 0;
}

static uint64_t header_word(const struct blob *blob, int64_t field)
{
	return excerpt_read(&blob->header, field, WORD);
}

static uint64_t header_int(const struct blob *blob, int64_t field)
{
	return excerpt_read(&blob->header, field, 4);
}

// From JDK 23, most addresses in the header have become offsets.
static uint64_t header_address(const struct blob *blob, int64_t address, int64_t offset)
{
	return address != ABSENT ? header_word(blob, address)
				 : blob->address + header_int(blob, offset);
}

bool jvm_find_blob(struct jvm *jvm, uint64_t pc, struct blob *ret)
{
	const struct jvm_layout *at = &jvm->at;
	uint64_t block = 0;
	for (const struct code_heap *heap = jvm->code_heaps;
	     !block && heap < jvm->code_heaps + MOST_CODE_HEAPS; heap++)
		if (pc >= heap->start && pc < heap->end)
			block = find_block(jvm, heap, pc);
	if (!block)
		return false;
	ret->address = block + (uint64_t)at->block_header_size;
	excerpt_take(&ret->header, jvm, ret->address, BLOB_HEADER_SIZE);
	read_c_string(jvm->process->target, header_word(ret, at->blob_name), ret->name,
		      sizeof(ret->name));
	ret->code = header_address(ret, at->blob_code, at->blob_code_offset);
	ret->frame_size = WORD * header_int(ret, at->blob_frame_words);
	if (ret->frame_size > LARGEST_FRAME)
		ret->frame_size = 0;
	ret->frame_complete = ret->code + excerpt_read(&ret->header, at->blob_frame_complete, 2);
	ret->is_compiled = strcmp(ret->name, "nmethod") == 0;
	ret->method = ret->is_compiled || strcmp(ret->name, "native nmethod") == 0
			      ? header_word(ret, at->compiled_method)
			      : 0;
	return *ret->name && pc >= ret->code && pc - ret->address < header_int(ret, at->blob_size);
}

uint64_t blob_original_pc_slot(const struct jvm *jvm, const struct blob *blob, uint64_t pc,
			       uint64_t sp)
{
	const struct jvm_layout *at = &jvm->at;
	bool is_handler =
		pc == header_address(blob, at->compiled_deopt, at->compiled_deopt_offset) ||
		pc == header_address(blob, at->compiled_handle_deopt,
				     at->compiled_handle_deopt_offset);
	return blob->is_compiled && is_handler ? sp + header_int(blob, at->compiled_original_pc)
					       : 0;
}

// Up to JDK 22 all tables follow the code. Then most moved out, and in JDK 25 the metadata did too.
struct tables {
	uint64_t places, places_end, scopes, metadata, oops;
};

static struct tables tables_of(const struct jvm *jvm, const struct blob *blob)
{
	const struct jvm_layout *at = &jvm->at;
	if (at->compiled_immutable_data == ABSENT)
		return (struct tables){
			blob->address + header_int(blob, at->compiled_places_offset),
			blob->address + header_int(blob, at->compiled_dependencies_offset),
			header_word(blob, at->compiled_scopes),
			blob->address + header_int(blob, at->compiled_metadata_offset),
			blob->address + header_int(blob, at->compiled_oops_offset)};
	uint64_t base = header_word(blob, at->compiled_immutable_data);
	uint64_t scopes = base + header_int(blob, at->compiled_scopes_offset);
	uint64_t data = blob->address + header_int(blob, at->blob_data_offset);
	return (struct tables){
		base + header_int(blob, at->compiled_places_offset), scopes, scopes,
		at->blob_mutable_data == ABSENT
			? data + excerpt_read(&blob->header, at->compiled_metadata_offset, 2)
			: header_word(blob, at->blob_mutable_data) +
				  header_int(blob, at->blob_relocation_size),
		data};
}

static void read_places(struct jvm *jvm, const struct blob *blob, struct compiled *ret)
{
	const struct jvm_layout *at = &jvm->at;
	struct tables tables = tables_of(jvm, blob);
	size_t stride = (size_t)at->place_size;
	if (MAX(at->place_pc, at->place_scope) + 4 > at->place_size || stride > 64)
		return;
	size_t size = MIN(tables.places_end - tables.places, MOST_PLACES * stride);
	AUTO_FREE uint8_t *bytes = allocate(size + 1, 1);
	size = target_read_some(jvm->process->target, tables.places, bytes, size);
	for (size_t i = 0; i + stride <= size; i += stride) {
		struct place place;
		memcpy(&place.pc, bytes + i + at->place_pc, sizeof(place.pc));
		memcpy(&place.scope, bytes + i + at->place_scope, sizeof(place.scope));
		if (place.scope)
			vec_push(&ret->places, place);
	}
	jvm->places_kept += ret->places.count + 1;
}

static void destroy_compiled(struct compiled *compiled)
{
	vec_free(&compiled->places);
	free(compiled);
}

void jvm_forget_compiled(struct jvm *jvm)
{
	hash_destroy(jvm->compiled, destroy_compiled);
	jvm->places_kept = 0;
}

static const struct compiled *compiled_of(struct jvm *jvm, const struct blob *blob)
{
	struct compiled *compiled;
	uint64_t id = header_int(blob, jvm->at.compiled_id);
	if (jvm->places_kept > MOST_PLACES_KEPT)
		jvm_forget_compiled(jvm);
	HASH_FIND(hh, jvm->compiled, &blob->address, sizeof(blob->address), compiled);
	if (compiled && compiled->id == id)
		return compiled;
	if (!compiled) {
		compiled = allocate(1, sizeof(*compiled));
		compiled->address = blob->address;
		HASH_ADD(hh, jvm->compiled, address, sizeof(compiled->address), compiled);
	}
	compiled->id = id;
	compiled->places.count = 0;
	read_places(jvm, blob, compiled);
	return compiled;
}

// A place describes the code that leads up to it.
uint32_t blob_scope_at(struct jvm *jvm, const struct blob *blob, uint64_t pc, bool exact)
{
	const struct compiled *compiled = compiled_of(jvm, blob);
	int64_t offset = (int64_t)(pc - blob->code);
	size_t low = 0, count = compiled->places.count;
	for (size_t high = count; low < high;) {
		size_t middle = (low + high) / 2;
		if (compiled->places.at[middle].pc < offset)
			low = middle + 1;
		else
			high = middle;
	}
	if (!count)
		return 0;
	const struct place *place = &compiled->places.at[MIN(low, count - 1)];
	return !exact || place->pc == offset ? place->scope : 0;
}

// Each has the place of its lock record, its object, and whether the compiler did away with it.
static void read_monitors(const struct jvm *jvm, const struct tables *tables, uint32_t list,
			  uint64_t sp, struct scope *ret)
{
	enum { IN_LOCATION = 0, IS_CONSTANT = 2 };
	enum { TYPE_MASK = 15, IN_REGISTER = 16, SLOT_SHIFT = 5, SLOT_SIZE = 4 };
	struct excerpt bytes;
	excerpt_take(&bytes, jvm, tables->scopes + list, LONGEST_MONITORS);
	struct number_stream stream = stream_over(jvm, bytes.bytes, bytes.size);
	uint32_t count = stream_number(&stream);
	for (uint32_t i = 0; i < MIN(count, MOST_SCOPE_MONITORS); i++) {
		stream_number(&stream);
		uint32_t how = stream_number(&stream);
		uint64_t where = stream_number(&stream);
		stream_byte(&stream);
		if (stream.ran_out || (how != IN_LOCATION && how != IS_CONSTANT))
			return;
		if (how == IS_CONSTANT)
			ret->monitors[i].address = tables->oops + WORD * (where - 1);
		else if (!(where & IN_REGISTER))
			ret->monitors[i] = (struct object_slot){
				sp + SLOT_SIZE * (where >> SLOT_SHIFT),
				(int64_t)(where & TYPE_MASK) == jvm->at.narrow_location};
	}
}

bool blob_read_scope(struct jvm *jvm, const struct blob *blob, uint32_t scope, uint64_t sp,
		     struct scope *ret)
{
	struct tables tables = tables_of(jvm, blob);
	struct excerpt bytes;
	excerpt_take(&bytes, jvm, tables.scopes + scope, LONGEST_SCOPE);
	struct number_stream stream = stream_over(jvm, bytes.bytes, bytes.size);
	*ret = (struct scope){.caller = stream_number(&stream)};
	int64_t method = stream_number(&stream); // these two count from 1
	ret->bytecode = (int64_t)stream_number(&stream) - 1;
	stream_number(&stream); // its locals
	stream_number(&stream); // and its operands
	uint32_t monitors = stream_number(&stream);
	if (stream.ran_out || !method || ret->caller >= scope) // a caller's is written first
		return false;
	ret->method = jvm_method(jvm, jvm_word(jvm, tables.metadata, (method - 1) * WORD));
	if (monitors)
		read_monitors(jvm, &tables, monitors, sp, ret);
	return ret->method;
}
