#include "infer/calls.h"

#include "base/hash.h"
#include "base/text.h"

enum { LARGEST_FUNCTION = 1 << 17, LARGEST_FATAL_FUNCTION = 512 };

static const char SYSTEM_MODULES[] =
	"libc.so* libc-*.so libpthread* ld-* libm.so* libm-*.so libdl* librt* [vdso] libstdc++* "
	"libgcc_s* libc++* libgomp* libomp* libiomp* libtbb* libgfortran* libasan* libubsan*";
static const char ABORTING[] =
	"abort assert_fail assert_perror_fail stack_chk_fail chk_fail fortify_fail libc_fatal "
	"cxa_throw cxa_rethrow cxa_bad_* cxa_throw_* Unwind_Resume ZSt*__throw_* ZSt9terminatev "
	"clang_call_terminate *4core9panicking* *unwrap_failed* *expect_failed* "
	"gfortran_runtime_error* gfortran_os_error* g_assertion_message_expr";
static const char EXITING[] =
	"exit Exit quick_exit pthread_exit thrd_exit err errx verr verrx "
	"longjmp siglongjmp longjmp_chk gfortran_stop_* gfortran_error_stop_*";

static const char ALLOCATING[] = "malloc calloc realloc aligned_alloc memalign strdup strndup "
				 "Znwm Znam Znwj Znaj rust_alloc rust_alloc_zeroed rust_realloc";

uint64_t code_answer(struct code *code, code_finder *find, uint64_t address)
{
	uint64_t answer;
	return code_recall(code, find, address, &answer)
		       ? answer
		       : code_remember(code, find, address, find(code, address));
}

bool callee_is(struct code *code, struct callee callee, const char *patterns)
{
	uint64_t answer;
	if (!callee.name || !patterns)
		return false;
	// Names are interned, and no code lies at the address of one of ours but by chance.
	uint64_t key = ~(uintptr_t)callee.name;
	if (code_recall(code, patterns, key, &answer))
		return answer;
	return code_remember(code, patterns, key, symbol_matches(callee.name, patterns));
}

bool callee_is_lock_like(struct code *code, struct callee callee)
{
	return callee_is(code, callee, "*lock* *Lock* *critical* *guard* *mutex*") &&
	       !callee_is(code, callee, "*clock_* *flock* *block* ZNSt6chrono*");
}

bool callee_allocates(struct code *code, struct callee callee)
{
	return callee_is(code, callee, ALLOCATING);
}

bool is_system_code(struct code *code, uint64_t address)
{
	const struct module *module = target_module(code->target, address);
	uint64_t answer;
	if (!module || module->main)
		return false;
	if (code_recall(code, SYSTEM_MODULES, module->start, &answer))
		return answer;
	return code_remember(code, SYSTEM_MODULES, module->start,
			     name_matches(module->name, SYSTEM_MODULES));
}

// What the dynamic linker would bind name to.
static uint64_t find_definition(struct code *code, const char *name)
{
	struct elf_symbol symbol;
	return symbols_find(code->symbols, NULL, name, &symbol) &&
			       code_is_executable(code, symbol.address)
		       ? symbol.address
		       : 0;
}

struct callee resolve_callee(struct code *code, const struct insn *insn, uint64_t target)
{
	static const char address_question, name_question;
	bool is_fixed = insn->src.kind == OPERAND_CONSTANT || operand_is_global(&insn->src);
	uint64_t key = insn->src.kind == OPERAND_CONSTANT
			       ? (uint64_t)insn->src.value
			       : hash_mix(is_fixed ? insn->address : 0, target);
	uint64_t address, name;
	if (code_recall(code, &address_question, key, &address) &&
	    code_recall(code, &name_question, key, &name))
		return (struct callee){address, (const char *)name};

	struct callee callee = code_callee(code, insn);
	if (!callee.name && !callee.address && code_is_executable(code, target))
		callee = code_callee_at(code, target);
	if (callee.name && !callee.address)
		callee.address = find_definition(code, callee.name);
	code_remember(code, &address_question, key, callee.address);
	code_remember(code, &name_question, key, (uintptr_t)callee.name);
	return callee;
}

struct extent function_around(struct code *code, uint64_t address)
{
	static const char start_question, end_question;
	struct extent body = {0};
	if (code_recall(code, &start_question, address, &body.start) &&
	    code_recall(code, &end_question, address, &body.end))
		return body;
	if (!code_function(code, address, &body))
		body = (struct extent){0};
	code_remember(code, &start_question, address, body.start);
	code_remember(code, &end_question, address, body.end);
	return body;
}

bool leaves_function(struct code *code, const struct insn *jump, struct callee callee)
{
	// A jump within a module can simply be followed; names and other modules need a decision.
	if (callee.name)
		return callee.address != function_around(code, jump->address).start &&
		       !callee_is(code, callee, "*.cold*");
	return callee.address && target_module(code->target, callee.address) !=
					 target_module(code->target, jump->address);
}

bool callee_never_returns(struct code *code, struct callee callee)
{
	return callee_is(code, callee, ABORTING) ||
	       (callee_is(code, callee, EXITING) && !callee_is(code, callee, "*longjmp*"));
}

// It has no way out and no loop, as a function that reports a failure has. Such are nameless in
// stripped Rust, and too long to follow.
static uint64_t is_fatal(struct code *code, uint64_t address)
{
	struct extent body = function_around(code, address);
	if (body.start != address || body.end - body.start > LARGEST_FATAL_FUNCTION)
		return false;
	struct insn last = {0};
	each_insn (insn, code, body, LARGEST_FATAL_FUNCTION) {
		uint64_t ahead = (uint64_t)insn.src.value - insn_next(&insn);
		bool jumps = insn.op == INSN_JUMP || insn.op == INSN_BRANCH;
		if (!insn.length || insn.op == INSN_RETURN || insn.atomic ||
		    (jumps &&
		     (insn.src.kind != OPERAND_CONSTANT || ahead >= body.end - insn_next(&insn))))
			return false;
		last = insn.op == INSN_NOP ? last : insn;
	}
	return last.op == INSN_CALL || last.op == INSN_TRAP;
}

enum call_end call_end(struct code *code, const struct insn *insn, struct callee callee)
{
	if (callee_is(code, callee, ABORTING))
		return CALL_ABORTS;
	if (callee_is(code, callee, EXITING))
		return CALL_EXITS;
	if (insn->op == INSN_CALL && is_program_call(code, callee) &&
	    code_answer(code, is_fatal, callee.address))
		return CALL_ABORTS;
	// Nothing follows it in its function. It may well be a loop without end.
	uint64_t end = function_around(code, insn->address).end;
	if (insn->op == INSN_CALL && end == insn_next(insn))
		return CALL_EXITS;
	return CALL_RETURNS;
}

static bool is_jump_target(struct code *code, struct extent body, uint64_t first, uint64_t last)
{
	each_insn (insn, code, body, LARGEST_FUNCTION) {
		if (!insn.length)
			return true;
		// A jump table could lead anywhere.
		if ((insn.op == INSN_JUMP || insn.op == INSN_BRANCH) &&
		    (insn.src.kind == OPERAND_CONSTANT
			     ? (uint64_t)insn.src.value >= first && (uint64_t)insn.src.value <= last
			     : !operand_is_global(&insn.src)))
			return true;
	}
	return body.end - body.start > LARGEST_FUNCTION;
}

// Code that no jump leads to is there for the call to return to, unless it catches exceptions.
static uint64_t is_reached_only_by_return(struct code *code, uint64_t return_address)
{
	struct extent body = function_around(code, return_address - 1);
	struct insn next = code_decode(code, return_address);
	for (int padding = 0; next.op == INSN_NOP && padding < 16; padding++)
		next = code_decode(code, insn_next(&next));
	bool may_catch =
		next.op == INSN_JUMP ||
		(next.op == INSN_MOVE && operand_is_register(&next.src, code->arch->return_value));
	return next.address < body.end && !may_catch &&
	       !is_jump_target(code, body, return_address, next.address);
}

bool call_is_meant_to_return(struct code *code, uint64_t return_address)
{
	return code_answer(code, is_reached_only_by_return, return_address);
}

static uint64_t find_popped(struct code *code, uint64_t address)
{
	struct extent body = function_around(code, address);
	each_insn (insn, code, body, LARGEST_FUNCTION)
		if (insn.op == INSN_RETURN || !insn.length)
			return insn.src.kind == OPERAND_CONSTANT ? (uint64_t)insn.src.value : 0;
	return 0;
}

uint64_t bytes_popped_by(struct code *code, uint64_t address)
{
	return code->arch->arguments_on_stack && address ? code_answer(code, find_popped, address)
							 : 0;
}
