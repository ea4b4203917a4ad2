// One frame at a time through libdwfl, which reads the module's file.
#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include "unwind/walk.h"

struct file_unwinder {
	Dwfl *dwfl;
	unsigned generation;
	VEC(uint64_t) tried; // starts of the modules that were offered to dwfl
	bool attached;

	// The step in progress.
	struct walk *walk;
	int frames_seen;
	struct registers caller;
	bool interrupted;
};

static pid_t next_thread(Dwfl *dwfl, void *argument, void **thread_argument)
{
	(void)dwfl;
	if (*thread_argument)
		return 0;
	*thread_argument = argument;
	return 1;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *ret, void *argument)
{
	(void)dwfl;
	return walk_read(((struct file_unwinder *)argument)->walk, address, ret);
}

static bool set_registers(Dwfl_Thread *thread, void *argument)
{
	const struct walk *walk = ((struct file_unwinder *)argument)->walk;
	for (int i = 0; i < walk->code->arch->register_count; i++)
		if (register_known(&walk->registers, i))
			dwfl_thread_state_registers(thread, i, 1, &walk->registers.value[i]);
	dwfl_thread_state_register_pc(thread, frame_address(walk_last(walk)));
	return true;
}

// Left to itself, libdwfl would open paths that the target chose.
static int find_no_debuginfo(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
			     const char *file, const char *link, GElf_Word crc, char **ret)
{
	(void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)crc;
	(void)ret;
	return -1;
}

struct file_unwinder *file_unwinder_create(void)
{
	return allocate(1, sizeof(struct file_unwinder));
}

static void reset(struct file_unwinder *unwinder)
{
	dwfl_end(unwinder->dwfl);
	unwinder->dwfl = NULL;
	unwinder->attached = false;
	unwinder->tried.count = 0;
}

void file_unwinder_destroy(struct file_unwinder *unwinder)
{
	dwfl_end(unwinder->dwfl);
	vec_free(&unwinder->tried);
	free(unwinder);
}

static void report_module(struct file_unwinder *unwinder, struct target *target,
			  const struct module *module)
{
	static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_no_debuginfo};
	static const Dwfl_Thread_Callbacks thread_callbacks = {.next_thread = next_thread,
							       .memory_read = read_word,
							       .set_initial_registers =
								       set_registers};
	vec_each (start, &unwinder->tried)
		if (*start == module->start)
			return;
	vec_push(&unwinder->tried, module->start);
	if (!unwinder->dwfl)
		unwinder->dwfl = dwfl_begin(&callbacks);
	int fd = unwinder->dwfl ? target_open_module(target, module) : -1;
	if (fd < 0)
		return;
	dwfl_report_begin_add(unwinder->dwfl);
	if (!dwfl_report_elf(unwinder->dwfl, module->name, module->name, fd, module->bias, true))
		close(fd);
	dwfl_report_end(unwinder->dwfl, NULL, NULL);
	if (!unwinder->attached)
		unwinder->attached =
			dwfl_attach_state(unwinder->dwfl, NULL, 1, &thread_callbacks, unwinder);
}

// libdwfl reports success for a missing register, and guesses where it has no entry. So read the
// entry first, and let it step only when it can.
static bool entry_allows_step(struct walk *walk, Dwarf_CFI *cfi, Dwarf_Addr address)
{
	Dwarf_Frame *frame = NULL;
	if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) != 0)
		return false;
	walk->had_entry = true;
	Dwarf_Op scratch[3], *ops;
	size_t count;
	int return_column = dwarf_frame_info(frame, NULL, NULL, NULL);
	if (dwarf_frame_register(frame, return_column, scratch, &ops, &count) == 0 && !count && ops)
		walk_end(walk, TRACE_COMPLETE);
	else if (dwarf_frame_cfa(frame, &ops, &count) == 0 && count && ops->atom == DW_OP_bregx)
		walk->needs_register = ops->number >= MAX_REGISTERS ||
				       !register_known(&walk->registers, (int)ops->number);
	free(frame);
	return !walk->over && !walk->needs_register;
}

static int take_caller(Dwfl_Frame *frame, void *argument)
{
	struct file_unwinder *unwinder = argument;
	if (unwinder->frames_seen++ == 0)
		return DWARF_CB_OK;
	const struct walk *walk = unwinder->walk;
	const struct arch *arch = walk->code->arch;
	dwfl_frame_pc(frame, &unwinder->caller.pc, NULL);
	unwinder->interrupted = is_signal_trampoline(walk->code, walk_last(walk)->pc);
	for (int i = -1; i < arch->saved_count; i++) {
		int number = i < 0 ? arch->stack_pointer : arch->saved[i];
		Dwarf_Word value;
		if (dwfl_frame_reg(frame, (unsigned)number, &value) == 0)
			register_set(&unwinder->caller, number, value);
		// libdwfl 0.188 forgets rbx in a function that leaves it alone.
		else if (i >= 0 && register_known(&walk->registers, number))
			register_set(&unwinder->caller, number, walk->registers.value[number]);
	}
	return DWARF_CB_ABORT;
}

bool step_with_file(struct file_unwinder *unwinder, struct walk *walk)
{
	struct target *target = walk->code->target;
	uint64_t address = frame_address(walk_last(walk));
	const struct module *module = target_module(target, address);
	if (!module)
		return false;
	if (unwinder->generation != target->generation)
		reset(unwinder);
	unwinder->generation = target->generation;
	report_module(unwinder, target, module);
	Dwfl_Module *file = unwinder->attached ? dwfl_addrmodule(unwinder->dwfl, address) : NULL;
	if (!file)
		return false;

	Dwarf_Addr bias = 0;
	Dwarf_CFI *cfi = dwfl_module_eh_cfi(file, &bias);
	bool can_step = entry_allows_step(walk, cfi, address - bias);
	if (!walk->had_entry) {
		cfi = dwfl_module_dwarf_cfi(file, &bias);
		can_step = entry_allows_step(walk, cfi, address - bias);
	}
	if (!can_step)
		return walk->over;

	unwinder->walk = walk;
	unwinder->frames_seen = 0;
	unwinder->caller = (struct registers){0};
	dwfl_getthread_frames(unwinder->dwfl, 1, take_caller, unwinder);
	if (!unwinder->caller.pc || !register_known(&unwinder->caller, target->arch->stack_pointer))
		return false;
	walk_push(walk, &unwinder->caller, unwinder->interrupted);
	return true;
}
