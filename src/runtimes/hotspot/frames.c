// A stack is runs of Java frames with native ones between. Each run ends at the stub through which
// native code called it, and a guess about where a run begins is right if it leads there.
#include "runtimes/hotspot/frames.h"

#include "base/intern.h"
#include "base/text.h"
#include "unwind/unwind.h"

// In words from the frame pointer, on x86-64.
enum {
	RETURN_SLOT = 1,
	CALLER_SP_SLOT = -1,
	METHOD_SLOT = -3,
	BYTECODE_SLOT = -8,
	MONITORS_SLOT = -9,
	CALL_WRAPPER_SLOT = -6, // this and the next are the call stub's
	CALL_SAVED_SLOT = -7,
};
enum { RBX = 3, R12 = 12, R13 = 13, R14 = 14, R15 = 15 };
enum { MOST_MONITORS = 64, DEEPEST_INLINING = 64, MOST_JAVA_FRAMES = 4 * MAX_TRACE_FRAMES };
enum { CONVINCING_FRAMES = 4 };

struct cursor {
	uint64_t pc, sp, fp;
	bool exact;	 // it was interrupted there
	bool after_leaf; // it called something that cannot look at it, so pc may have no scope
};

struct java_walk {
	struct jvm *jvm;
	const struct sample *sample;
	struct java_thread *thread;
	struct trace *trace;
	enum trace_end end; // why the last step failed
};

struct progress {
	size_t trace, frames, locked;
};

static struct progress progress_of(const struct java_walk *walk)
{
	return (struct progress){walk->trace->frames.count, walk->thread->frames.count,
				 walk->thread->locked.count};
}

static void go_back(struct java_walk *walk, struct progress to)
{
	walk->trace->frames.count = to.trace;
	walk->thread->frames.count = to.frames;
	walk->thread->locked.count = to.locked;
	walk->end = TRACE_GENERATED_CODE;
}

static uint64_t stack_word(struct java_walk *walk, uint64_t base, int slot)
{
	uint64_t address = base + (uint64_t)slot * WORD, value = 0;
	if (!extent_has(walk->thread->stack, address) ||
	    stack_copy_read(&walk->sample->copy, address, &value, WORD))
		return value;
	if (!stack_copy_omits(&walk->sample->copy, address))
		return jvm_word(walk->jvm, address, 0);
	walk->end = TRACE_BEYOND_COPY;
	return 0;
}

static bool add_physical(struct java_walk *walk, struct trace_frame frame)
{
	if (walk->trace->frames.count == MAX_TRACE_FRAMES ||
	    walk->thread->frames.count >= MOST_JAVA_FRAMES) {
		walk->end = TRACE_TOO_DEEP;
		return false;
	}
	vec_push(&walk->trace->frames, frame);
	return true;
}

static bool add_cursor(struct java_walk *walk, const struct cursor *at)
{
	return add_physical(
		walk, (struct trace_frame){
			      .pc = at->pc, .sp = at->sp, .exact = at->exact, .by_runtime = true});
}

static void show(struct java_walk *walk, struct frame frame, uint64_t class)
{
	unsigned native = (unsigned)walk->trace->frames.count - 1;
	vec_push(&walk->thread->frames, (struct java_frame){{native, frame}, class});
}

static void show_stub(struct java_walk *walk, const char *name)
{
	show(walk, (struct frame){.function = intern(name), .runtime = true, .interpreter = true},
	     0);
}

static void show_method(struct java_walk *walk, const struct java_method *method, int line,
			bool inlined)
{
	show(walk,
	     (struct frame){.function = method->function,
			    .file = method->file,
			    .line = line,
			    .inlined = inlined,
			    .runtime = method->is_library,
			    .language = LANGUAGE_JAVA},
	     method->class);
}

static void note_locked(struct java_walk *walk, struct object_slot slot)
{
	struct locked_object locked = {walk->thread->frames.count - 1, slot, 0};
	stack_copy_read(&walk->sample->copy, slot.address, &locked.value,
			slot.is_narrow ? 4 : WORD);
	if (slot.address && walk->thread->locked.count < MOST_JAVA_FRAMES)
		vec_push(&walk->thread->locked, locked);
}

// Each is a lock record and an object. From JDK 22 their end is given in words from fp.
static void note_interpreted_monitors(struct java_walk *walk, uint64_t fp)
{
	uint64_t bottom = fp + (uint64_t)MONITORS_SLOT * WORD;
	uint64_t top = stack_word(walk, fp, MONITORS_SLOT);
	if ((int64_t)top < 0)
		top = fp + top * WORD;
	for (; top < bottom && bottom - top <= 2ULL * WORD * MOST_MONITORS; top += 2ULL * WORD)
		note_locked(walk, (struct object_slot){top + WORD, false});
}

static bool leave_interpreted(struct java_walk *walk, struct cursor *at)
{
	const struct java_method *method =
		at->fp >= at->sp ? jvm_method(walk->jvm, stack_word(walk, at->fp, METHOD_SLOT))
				 : NULL;
	if (!method)
		return false;
	// The frame is brought up to date only for a call.
	const struct registers *top = trace_top(walk->trace);
	uint64_t bytecode = at->pc == top->pc && register_known(top, R13) &&
					    extent_has(method->code, top->value[R13])
				    ? top->value[R13]
				    : stack_word(walk, at->fp, BYTECODE_SLOT);
	bool has_place = extent_has(method->code, bytecode);
	if ((!has_place && method->code.start != method->code.end) || !add_cursor(walk, at))
		return false;
	show_method(walk, method, method_line(method, (int64_t)(bytecode - method->code.start)),
		    false);
	note_interpreted_monitors(walk, at->fp);
	*at = (struct cursor){.pc = stack_word(walk, at->fp, RETURN_SLOT),
			      .sp = stack_word(walk, at->fp, CALLER_SP_SLOT),
			      .fp = stack_word(walk, at->fp, 0)};
	return true;
}

static bool show_scopes(struct java_walk *walk, const struct blob *blob, uint32_t next, uint64_t sp)
{
	for (int depth = 0; next; depth++) {
		struct scope scope;
		if (depth == DEEPEST_INLINING ||
		    !blob_read_scope(walk->jvm, blob, next, sp, &scope))
			return false;
		next = scope.caller;
		show_method(walk, scope.method, method_line(scope.method, scope.bytecode), next);
		for (size_t i = 0; i < MOST_SCOPE_MONITORS; i++)
			note_locked(walk, scope.monitors[i]);
	}
	return true;
}

static bool show_blob(struct java_walk *walk, const struct blob *blob, const struct cursor *at)
{
	uint64_t slot = blob_original_pc_slot(walk->jvm, blob, at->pc, at->sp);
	uint64_t pc = slot ? stack_word(walk, slot, 0) : at->pc + at->exact;
	bool must_match = blob->is_compiled && !at->exact && !at->after_leaf;
	uint32_t scope = blob->is_compiled ? blob_scope_at(walk->jvm, blob, pc, must_match) : 0;
	const struct java_method *method =
		blob->method ? jvm_method(walk->jvm, blob->method) : NULL;
	if ((must_match && !scope) || (blob->method && !method) || !add_cursor(walk, at))
		return false;
	struct progress before = progress_of(walk);
	if (scope && show_scopes(walk, blob, scope, at->sp))
		return true;
	go_back(walk, before);
	if (method)
		show_method(walk, method, 0, false);
	else
		show_stub(walk, blob->name);
	return true;
}

// Every frame ends with its caller's fp and the return address.
static struct cursor caller_at(struct java_walk *walk, uint64_t sp, bool after_leaf)
{
	return (struct cursor){stack_word(walk, sp, -1), sp, stack_word(walk, sp, -2),
			       .after_leaf = after_leaf};
}

// Goes on until a call from native code, and leaves the cursor at that stub.
static bool follow_run(struct java_walk *walk, struct cursor *at)
{
	struct jvm *jvm = walk->jvm;
	while (at->pc != jvm->call_stub_return) {
		uint64_t sp = at->sp;
		struct blob blob;
		if (extent_has(jvm->interpreter, at->pc)) {
			if (!leave_interpreted(walk, at))
				return false;
		} else {
			bool is_known = jvm_find_blob(jvm, at->pc, &blob);
			if (is_known && name_matches(blob.name, "UpcallStub upcall_stub*"))
				break;
			if (!is_known || !blob.frame_size || !show_blob(walk, &blob, at))
				return false;
			*at = caller_at(walk, sp + blob.frame_size, !blob.method);
		}
		if (at->sp <= sp)
			return false;
	}
	return at->fp >= at->sp &&
	       target_module(jvm->process->target, stack_word(walk, at->fp, RETURN_SLOT));
}

// Takes the first guess that leads to a call from native code. Failing that, it keeps the frames of
// the one that went furthest, if there are at least that many, and returns false.
static bool try_guesses(struct java_walk *walk, const struct cursor *guesses, size_t count,
			size_t least, struct cursor *ret)
{
	struct progress start = progress_of(walk);
	const struct cursor *best = NULL;
	enum trace_end end = TRACE_GENERATED_CODE;
	for (const struct cursor *guess = guesses; guess < guesses + count; guess++) {
		*ret = *guess;
		if (guess->pc && follow_run(walk, ret))
			return true;
		if (walk->trace->frames.count >= start.trace + least) {
			best = guess;
			least = walk->trace->frames.count - start.trace + 1;
		}
		end = walk->end == TRACE_GENERATED_CODE ? end : walk->end;
		go_back(walk, start);
	}
	walk->end = end;
	if (best) {
		*ret = *best;
		follow_run(walk, ret);
	}
	return false;
}

// A frame may be half built or half gone, and most stubs have none or keep only a frame pointer.
static bool follow_from_interruption(struct java_walk *walk, struct cursor *at)
{
	struct blob blob;
	if (extent_has(walk->jvm->interpreter, at->pc))
		return try_guesses(walk, (struct cursor[]){*at}, 1, 1, at);
	if (!jvm_find_blob(walk->jvm, at->pc, &blob) || !show_blob(walk, &blob, at))
		return false;
	bool is_leaf = !blob.method;
	struct cursor none = {0};
	struct cursor whole =
		blob.frame_size ? caller_at(walk, at->sp + blob.frame_size, is_leaf) : none;
	struct cursor guesses[] = {
		at->exact && at->pc < blob.frame_complete ? none : whole,
		{stack_word(walk, at->sp, 0), at->sp + WORD, at->fp, .after_leaf = is_leaf},
		caller_at(walk, at->sp + 2ULL * WORD, is_leaf),
		at->fp >= at->sp ? caller_at(walk, at->fp + 2ULL * WORD, is_leaf) : none,
		whole,
	};
	return try_guesses(walk, guesses, ARRAY_SIZE(guesses), CONVINCING_FRAMES, at);
}

// Where a thread last left Java code for the JVM or a native method.
static struct cursor read_anchor(struct java_walk *walk, uint64_t anchor)
{
	const struct jvm_layout *at = &walk->jvm->at;
	struct excerpt fields = {.size = 4 * (size_t)WORD};
	if (!stack_copy_read(&walk->sample->copy, anchor, fields.bytes, fields.size))
		excerpt_take(&fields, walk->jvm, anchor, fields.size);
	struct cursor ret = {excerpt_read(&fields, at->anchor_pc, WORD),
			     excerpt_read(&fields, at->anchor_sp, WORD),
			     excerpt_read(&fields, at->anchor_fp, WORD), .after_leaf = true};
	ret.pc = ret.sp ? ret.pc ?: stack_word(walk, ret.sp, -1) : 0;
	return ret;
}

// Gives the first frame of a native trace that is in generated code, and drops it and the rest.
static struct cursor cut_at_generated(const struct jvm *jvm, struct trace *trace)
{
	const struct arch *arch = jvm->process->target->arch;
	for (size_t i = 0; i < trace->frames.count; i++) {
		const struct trace_frame *frame = &trace->frames.at[i];
		if (!extent_has(jvm->code, frame->pc))
			continue;
		struct registers registers = trace_registers(trace, arch, i);
		trace->frames.count = i;
		return (struct cursor){frame->pc, frame->sp,
				       register_known(&registers, arch->frame_pointer)
					       ? registers.value[arch->frame_pointer]
					       : 0,
				       frame->exact, .after_leaf = true};
	}
	return (struct cursor){0};
}

// Adds the native frames beyond a call stub, and gives the generated frame that they end at.
static struct cursor follow_native(struct java_walk *walk, const struct cursor *stub)
{
	static const int saved[] = {RBX, R12, R13, R14, R15};
	const struct arch *arch = walk->jvm->process->target->arch;
	// The unwinder takes its first pc for an interrupted one, so give it one inside the call.
	struct registers registers = {.pc = stack_word(walk, stub->fp, RETURN_SLOT) - 1};
	register_set(&registers, arch->stack_pointer, stub->fp + 2ULL * WORD);
	register_set(&registers, arch->frame_pointer, stack_word(walk, stub->fp, 0));
	for (int i = 0; stub->pc == walk->jvm->call_stub_return && i < (int)ARRAY_SIZE(saved); i++)
		register_set(&registers, saved[i], stack_word(walk, stub->fp, CALL_SAVED_SLOT - i));
	struct trace native = {0};
	unwind(walk->jvm->process->unwinder, &registers, &walk->sample->copy, true, &native);
	native.frames.at->pc++;
	native.frames.at->exact = false;
	struct cursor next = cut_at_generated(walk->jvm, &native);
	walk->end = native.end;
	vec_each (frame, &native.frames) {
		frame->saved = trace_keep_saved(walk->trace, walk->jvm->process->target->arch,
						frame->saved);
		add_physical(walk, *frame);
	}
	trace_deinit(&native);
	return next;
}

// The native frames may have lost the frame pointer, or their way. The anchor then has both.
static bool follow_from(struct java_walk *walk, struct cursor seen, struct cursor anchor,
			struct cursor *ret)
{
	struct progress start = progress_of(walk);
	if (start.trace && anchor.sp < vec_last(&walk->trace->frames)->sp)
		anchor.pc = 0;
	walk->end = TRACE_GENERATED_CODE;
	if (!seen.exact && try_guesses(walk, (struct cursor[]){seen, anchor}, 2, 1, ret))
		return true;
	if (!seen.pc || walk->trace->frames.count > start.trace)
		return false;
	*ret = seen;
	if (follow_from_interruption(walk, ret))
		return true;
	if (walk->trace->frames.count == start.trace && add_cursor(walk, &seen))
		show_stub(walk, extent_has(walk->jvm->interpreter, seen.pc) ? "Interpreter"
									    : "generated code");
	return false;
}

static void follow_runs(struct java_walk *walk, struct cursor seen, struct cursor anchor)
{
	const struct jvm *jvm = walk->jvm;
	for (struct cursor stub; seen.pc || anchor.pc;) {
		if (!follow_from(walk, seen, anchor, &stub) || !add_cursor(walk, &stub))
			return;
		bool is_call_stub = stub.pc == jvm->call_stub_return;
		show_stub(walk, is_call_stub ? "call_stub" : "upcall_stub");
		seen = follow_native(walk, &stub);
		anchor = is_call_stub
				 ? read_anchor(walk, stack_word(walk, stub.fp, CALL_WRAPPER_SLOT) +
							     (uint64_t)jvm->at.wrapper_anchor)
				 : (struct cursor){0};
	}
}

void jvm_extend_trace(struct jvm *jvm, const struct sample *sample, struct trace *trace)
{
	size_t count = trace->frames.count;
	struct cursor seen = cut_at_generated(jvm, trace), anchor = {0};
	struct java_thread *thread = jvm_meet_thread(jvm, sample->inner_tid, seen.pc);
	struct java_walk walk = {jvm, sample, thread, trace, trace->end};
	thread->frames.count = thread->locked.count = 0;
	thread->cut = NULL;
	// A running thread's anchor is from later than its sample.
	if (thread->address && (sample->blocked || sample->held) &&
	    (seen.pc || trace->end != TRACE_COMPLETE))
		anchor = read_anchor(&walk, thread->address + (uint64_t)jvm->at.thread_anchor);
	if (!thread->address || !(seen.pc || anchor.pc)) {
		trace->frames.count = count;
		return;
	}
	thread->java_sp = seen.sp ?: anchor.sp;
	follow_runs(&walk, seen, anchor);
	trace->end = walk.end == TRACE_GENERATED_CODE ? TRACE_LEFT_TO_RUNTIME : walk.end;
	if (walk.end == TRACE_GENERATED_CODE)
		thread->cut = "the next Java frame is being built or torn down, or is a virtual "
			      "thread's and in the heap";
}
