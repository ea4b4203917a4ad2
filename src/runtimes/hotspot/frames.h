// Carries a trace on through the JVM's generated code, and back into native frames.
#pragma once

#include "runtimes/hotspot/threads.h"

// Also records the Java frames that it passes, in the sample's struct java_thread.
void jvm_extend_trace(struct jvm *jvm, const struct sample *sample, struct trace *trace);
