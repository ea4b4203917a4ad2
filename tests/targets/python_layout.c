// Prints the row of src/runtimes/cpython/layouts.def for the headers that it is compiled against.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <opcode.h>
#include <stddef.h>

#define FROM(minor) (PY_MINOR_VERSION >= (minor))

#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if FROM(11)
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_object.h>
#endif
#if FROM(14)
#include <internal/pycore_interpframe_structs.h>
#endif

#define IS(field, value) printf(" [%s] = %d,", #field, (int)(value))
#define AT(field, type, member) IS(field, offsetof(type, member))
#if FROM(13)
#define LISTED(field, type, member, entry) \
	printf(" [%s] = LISTED + %zu,", #field, offsetof(_Py_DebugOffsets, entry))
#else
#define LISTED(field, type, member, entry) AT(field, type, member)
#endif

static int kind_shift(void)
{
	PyASCIIObject string = {.state.kind = 1};
	uint32_t state;
	memcpy(&state, &string.state, sizeof(state));
	return __builtin_ctz(state);
}

static void print_objects(void)
{
	AT(OBJECT_TYPE, PyObject, ob_type);
	IS(OBJECT_BODY, sizeof(PyObject));
	LISTED(TYPE_NAME, PyTypeObject, tp_name, type_object.tp_name);
	LISTED(TYPE_FLAGS, PyTypeObject, tp_flags, type_object.tp_flags);
	AT(TYPE_SIZE, PyTypeObject, tp_basicsize);
	AT(TYPE_DICT, PyTypeObject, tp_dict);
	AT(TYPE_DICT_OFFSET, PyTypeObject, tp_dictoffset);
	LISTED(TUPLE_ITEMS, PyTupleObject, ob_item, tuple_object.ob_item);
	LISTED(BYTES_TEXT, PyBytesObject, ob_sval, bytes_object.ob_sval);
	LISTED(STRING_STATE, PyASCIIObject, state, unicode_object.state);
	IS(STRING_KIND_SHIFT, kind_shift());
	IS(STRING_ASCII_TEXT, sizeof(PyASCIIObject));
	IS(STRING_WIDE_TEXT, sizeof(PyCompactUnicodeObject));
	AT(FUNCTION_NAME, PyFunctionObject, func_name);
	AT(FUNCTION_CODE, PyFunctionObject, func_code);
	AT(FUNCTION_GLOBALS, PyFunctionObject, func_globals);
	AT(FUNCTION_CLOSURE, PyFunctionObject, func_closure);
	AT(DESCRIPTOR_NAME, PyDescrObject, d_name);
	LISTED(DICT_KEYS, PyDictObject, ma_keys, dict_object.ma_keys);
	LISTED(DICT_VALUES, PyDictObject, ma_values, dict_object.ma_values);
#if FROM(11)
	AT(TYPE_KEYS, PyHeapTypeObject, ht_cached_keys);
	AT(KEYS_INDEX_BYTES, PyDictKeysObject, dk_log2_index_bytes);
	AT(KEYS_KIND, PyDictKeysObject, dk_kind);
	AT(KEYS_COUNT, PyDictKeysObject, dk_nentries);
	AT(KEYS_INDEX, PyDictKeysObject, dk_indices);
	AT(VALUES_ITEMS, PyDictValues, values);
#endif
#if FROM(13)
	IS(MANAGED_DICT_BEFORE, -MANAGED_DICT_OFFSET);
#elif FROM(11)
	IS(MANAGED_DICT_BEFORE, 3 * sizeof(PyObject *));
#endif
}

static void print_states(void)
{
	LISTED(RUNTIME_INTERPRETERS, _PyRuntimeState, interpreters.head,
	       runtime_state.interpreters_head);
	LISTED(INTERPRETER_NEXT, PyInterpreterState, next, interpreter_state.next);
#if FROM(11)
	LISTED(INTERPRETER_STATES, PyInterpreterState, threads.head,
	       interpreter_state.threads_head);
	LISTED(STATE_TID, PyThreadState, native_thread_id, thread_state.native_thread_id);
#else
	AT(INTERPRETER_STATES, PyInterpreterState, tstate_head);
#endif
#if FROM(12)
	LISTED(INTERPRETER_MODULES, PyInterpreterState, imports.modules,
	       interpreter_state.imports_modules);
#else
	AT(INTERPRETER_MODULES, PyInterpreterState, modules);
#endif
	LISTED(STATE_NEXT, PyThreadState, next, thread_state.next);
	LISTED(STATE_IDENT, PyThreadState, thread_id, thread_state.thread_id);
#if FROM(13)
	LISTED(STATE_FRAME, PyThreadState, current_frame, thread_state.current_frame);
#elif FROM(11)
	AT(STATE_C_FRAME, PyThreadState, cframe);
	AT(C_FRAME_FRAME, _PyCFrame, current_frame);
	AT(C_FRAME_PREVIOUS, _PyCFrame, previous);
#else
	AT(STATE_FRAME, PyThreadState, frame);
#endif
#if PY_MINOR_VERSION == 10
	AT(STATE_C_FRAME, PyThreadState, cframe);
	AT(C_FRAME_PREVIOUS, CFrame, previous);
#endif
}

static void print_frames(void)
{
#if FROM(11)
	LISTED(FRAME_PREVIOUS, _PyInterpreterFrame, previous, interpreter_frame.previous);
	LISTED(FRAME_CODE, _PyInterpreterFrame, f_code, interpreter_frame.executable);
	LISTED(FRAME_INSTRUCTION, _PyInterpreterFrame, prev_instr, interpreter_frame.instr_ptr);
	LISTED(FRAME_SLOTS, _PyInterpreterFrame, localsplus, interpreter_frame.localsplus);
	LISTED(FRAME_OWNER, _PyInterpreterFrame, owner, interpreter_frame.owner);
	AT(FRAME_GLOBALS, _PyInterpreterFrame, f_globals);
	AT(GENERATOR_FRAME, PyGenObject, gi_iframe);
#else
	AT(FRAME_PREVIOUS, PyFrameObject, f_back);
	AT(FRAME_CODE, PyFrameObject, f_code);
	AT(FRAME_INSTRUCTION, PyFrameObject, f_lasti);
	AT(FRAME_SLOTS, PyFrameObject, f_localsplus);
	AT(FRAME_GLOBALS, PyFrameObject, f_globals);
	AT(FRAME_STACK, PyFrameObject, f_valuestack);
	AT(FRAME_BLOCK_COUNT, PyFrameObject, f_iblock);
	AT(FRAME_BLOCK_LEVEL, PyFrameObject, f_blockstack[0].b_level);
	AT(GENERATOR_FRAME, PyGenObject, gi_frame);
#endif
#if PY_MINOR_VERSION == 11
	AT(FRAME_IS_ENTRY, _PyInterpreterFrame, is_entry);
#endif
#if FROM(14) && defined(Py_GIL_DISABLED)
	LISTED(FRAME_COPY, _PyInterpreterFrame, tlbc_index, interpreter_frame.tlbc_index);
	LISTED(CODE_COPIES, PyCodeObject, co_tlbc, code_object.co_tlbc);
#endif
}

static void print_code(void)
{
	LISTED(CODE_FILE, PyCodeObject, co_filename, code_object.filename);
	LISTED(CODE_NAME, PyCodeObject, co_name, code_object.name);
	LISTED(CODE_FIRST_LINE, PyCodeObject, co_firstlineno, code_object.firstlineno);
	AT(CODE_NAMES, PyCodeObject, co_names);
	AT(CODE_STACK_SIZE, PyCodeObject, co_stacksize);
#if FROM(10)
	LISTED(CODE_LINES, PyCodeObject, co_linetable, code_object.linetable);
#else
	AT(CODE_LINES, PyCodeObject, co_lnotab);
#endif
#if FROM(11)
	LISTED(CODE_LOCAL_NAMES, PyCodeObject, co_localsplusnames, code_object.localsplusnames);
	LISTED(CODE_BYTECODE, PyCodeObject, co_code_adaptive, code_object.co_code_adaptive);
	AT(CODE_HANDLERS, PyCodeObject, co_exceptiontable);
#else
	AT(CODE_LOCAL_NAMES, PyCodeObject, co_varnames);
	AT(CODE_CELL_NAMES, PyCodeObject, co_cellvars);
	AT(CODE_FREE_NAMES, PyCodeObject, co_freevars);
	AT(CODE_BYTECODE, PyCodeObject, co_code);
#endif
#if defined(BEFORE_WITH)
	IS(WITH_OPCODE, BEFORE_WITH);
#elif !FROM(11)
	IS(WITH_OPCODE, SETUP_WITH);
#endif
}

int main(void)
{
#ifdef Py_GIL_DISABLED
	printf("{%d, true, {", PY_MINOR_VERSION);
#else
	printf("{%d, false, {", PY_MINOR_VERSION);
#endif
	print_objects();
	print_states();
	print_frames();
	print_code();
	puts("}},");
}
