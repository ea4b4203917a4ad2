// Where a JVM keeps things, from the tables that libjvm exports for debuggers.
#pragma once

#include "symbols/symbols.h"

enum { OLDEST_JDK = 11, NEWEST_JDK = 25 };

// ABSENT where this version has no such thing. Reading there gives 0.
struct jvm_layout {
#define OFFSET(name, ...) int64_t name;
#define STATIC OFFSET
#define NUMBER OFFSET
#include "runtimes/hotspot/layout.def"
};

enum { ABSENT = -1 };

// NULL if all that is needed was found; otherwise an interned clause that says what was not.
const char *jvm_layout_read(struct target *target, struct symbols *symbols,
			    const struct module *libjvm, struct jvm_layout *ret);

// Reads a C string, cut to fit. It is empty if it cannot be read.
void read_c_string(struct target *target, uint64_t address, char *buffer, size_t size);
