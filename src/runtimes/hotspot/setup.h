// What stays the same once a JVM has started: its version, its flags, and where its code lies.
#pragma once

#include "runtimes/hotspot/jvm.h"

// Whether it can be read. It is asked again until the JVM has started.
bool jvm_is_ready(struct jvm *jvm);
