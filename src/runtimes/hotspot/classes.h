// Classes and methods. They lie outside the Java heap and never move, but can be unloaded.
// What these functions return lasts until jvm_trim_classes.
#pragma once

#include "base/hash.h"
#include "runtimes/hotspot/jvm.h"

struct java_field {
	const char *name; // interned
	uint32_t offset;  // in an instance, or for a static field in the class's mirror
	bool is_static, is_reference;
};

struct java_class {
	UT_hash_handle hh;
	uint64_t address, symbol, super;
	double checked_at;
	const char *name; // interned: "java.util.HashMap$Node"
	int32_t shape;	  // an instance's size, or negative for an array
	bool has_fields;
	VEC(struct java_field) fields; // its own
};

struct line_start {
	uint32_t bytecode, line;
};

struct java_method {
	UT_hash_handle hh;
	uint64_t address, signature;
	double checked_at;
	uint64_t class;
	struct extent code;	     // its bytecodes
	const char *function, *file; // interned
	bool is_library;	     // the JDK's own, or made by it
	VEC(struct line_start) lines;
};

// Both give NULL for what is no such thing.
struct java_class *jvm_class(struct jvm *jvm, uint64_t address);
const struct java_method *jvm_method(struct jvm *jvm, uint64_t address);

int method_line(const struct java_method *method, int64_t bytecode); // 0 when unknown

bool class_extends(struct jvm *jvm, const struct java_class *class, const char *names); // or is
void class_load_fields(struct jvm *jvm, struct java_class *class);
int64_t class_field(struct jvm *jvm, struct java_class *class, const char *name); // or ABSENT

void jvm_trim_classes(struct jvm *jvm, size_t most); // forgets all if there are more
