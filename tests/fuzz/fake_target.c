#include "fake_target.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "target/modules.h"
#include "unwind/unwind.h"

enum { PAGE = 4096, DATA_SIZE = 0x4000, STACK_SIZE = 0x2000, MAX_PROGRAM = DATA_AT - PROGRAM_AT };

uint64_t fake_value(uint16_t value)
{
	static const uint64_t bases[] = {0, PROGRAM_AT, DATA_AT, STACK_AT};
	return bases[value >> 14] + (value & 0x3fff);
}

static uint8_t byte_at(const struct fake *fake, uint64_t address)
{
	if (address < DATA_AT)
		return address - PROGRAM_AT < fake->program_size
			       ? fake->program[address - PROGRAM_AT]
			       : 0;
	unsigned size = fake->target.arch->pointer_size;
	uint16_t word = address < STACK_AT ? fake->header.data[address / size % DATA_WORDS]
					   : fake->header.stack[address / size % STACK_WORDS];
	return (uint8_t)(fake_value(word) >> 8 * (address % size));
}

static size_t read_memory(struct target *target, uint64_t address, void *buffer, size_t size)
{
	const struct fake *fake = (struct fake *)target;
	const struct mapping *mapping = target_mapping(target, address);
	size = mapping ? MIN(size, mapping->end - address) : 0;
	size_t done = 0;
	if (address - PROGRAM_AT < fake->program_size) {
		done = MIN(size, fake->program_size - (address - PROGRAM_AT));
		memcpy(buffer, fake->program + (address - PROGRAM_AT), done);
	}
	for (; done < size; done++)
		((uint8_t *)buffer)[done] = byte_at(fake, address + done);
	return size;
}

static struct error *read_mappings(struct target *target)
{
	size_t size = roundup(((struct fake *)target)->program_size, (size_t)PAGE);
	const struct mapping mappings[] = {
		{PROGRAM_AT, PROGRAM_AT + size, .inode = 1, .path = "/fake/program",
		 .readable = true, .executable = true},
		{DATA_AT, DATA_AT + DATA_SIZE, .path = "", .readable = true, .writable = true},
		{STACK_AT, STACK_AT + STACK_SIZE, .path = "[stack]", .readable = true,
		 .writable = true}};
	target->mappings.count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(mappings); i++)
		vec_push(&target->mappings, mappings[i]);
	return NULL;
}

static int open_path(struct target *target, const char *path)
{
	(void)path;
	struct fake *fake = (struct fake *)target;
	return fcntl(fake->file.fd, F_DUPFD_CLOEXEC, 0);
}

static int open_module(struct target *target, const struct module *module)
{
	return open_path(target, module->path);
}

static void destroy(struct target *target)
{
	memory_file_deinit(&((struct fake *)target)->file);
}

static const struct target_ops fake_ops = {.read = read_memory,
					   .read_mappings = read_mappings,
					   .open_module = open_module,
					   .open_path = open_path,
					   .destroy = destroy};

static void add_task(struct fake *fake)
{
	const struct fake_header *header = &fake->header;
	const struct arch *arch = fake->target.arch;
	enum { COPIED = 1024 };
	struct sample sample = {.tid = 1, .inner_tid = 1};
	sample.blocked = header->flags & FAKE_BLOCKED;
	sample.state = sample.blocked ? THREAD_PARKED : THREAD_RUNNING;
	sample.registers = (struct registers){.pc = fake_value(header->pc),
					      .has_flags = !sample.blocked,
					      .flags.zero = header->flags & FAKE_ZERO_FLAG,
					      .thread_pointer = DATA_AT + PAGE};
	for (int i = 0; i < arch->register_count; i++)
		if (i == arch->stack_pointer || !(header->unknown_registers >> i % 16 & 1))
			register_set(&sample.registers, i, fake_value(header->registers[i]));
	sample.call =
		arch_call(arch, header->flags & FAKE_IN_CALL ? header->registers[0] % 512 : -1,
			  &sample.registers);
	sample_copy_stack(&sample, &fake->target, COPIED);
	fake->task = process_new_task(&fake->process, &sample);
}

bool fake_init(struct fake *fake, const uint8_t *data, size_t size)
{
	static const struct arch *const cpus[] = {&arch_x86_64, &arch_i386, &arch_aarch64};
	if (size <= sizeof(fake->header) || size > MAX_PROGRAM)
		return false;
	*fake = (struct fake){.program = data + sizeof(fake->header),
			      .program_size = size - sizeof(fake->header),
			      .file.fd = -1};
	memcpy(&fake->header, data, sizeof(fake->header));
	if (fake->header.flags & FAKE_HAS_FILE)
		fake->file = memory_file_create(fake->program, fake->program_size);
	fake->target = (struct target){.ops = &fake_ops,
				       .arch = cpus[fake->header.cpu % ARRAY_SIZE(cpus)],
				       .entry = PROGRAM_AT,
				       .owner = geteuid()};
	MUST_HOLD(!target_refresh(&fake->target));
	process_init(&fake->process, &fake->target, NULL);
	add_task(fake);
	return true;
}

void fake_deinit(struct fake *fake)
{
	process_deinit(&fake->process);
}

void fake_unwind(struct fake *fake)
{
	struct task *task = fake->task;
	unwind(fake->process.unwinder, &task->sample.registers, &task->sample.copy,
	       fake->header.flags & FAKE_LAST_RESORT, &task->trace);
	MUST_HOLD(task->trace.frames.count >= 1 && task->trace.frames.count <= MAX_TRACE_FRAMES);
}
