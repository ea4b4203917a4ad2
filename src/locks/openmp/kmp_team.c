// libomp's threads and teams. Offsets come from the code of its public functions, and each record
// must point back to what led to it.
#include "locks/openmp/kmp_team.h"

#include "base/hash.h"
#include "infer/dry_run.h"
#include "locks/glibc/thread.h"

struct kmp_layout {
	uint64_t records; // the address of __kmp_threads
	uint64_t number;  // in a record: its number in its team, between its pthread_t and gtid
	uint64_t team;	  // in a record
	uint64_t size;	  // in a team
};

// The runtime in one process.
struct kmp {
	struct process_state *process;
	struct kmp_layout at;
	uint64_t members; // in a team; found in memory
};

enum { LARGEST_GTID = 1 << 20, LARGEST_TEAM_HEADER = 4096 };
enum { GTID_AFTER_NUMBER = 4, PTHREAD_BEFORE_NUMBER = 8 };

// The offsets of the loads that follow __kmp_threads[gtid], each from the result of the last.
// Returns the address of __kmp_threads, or 0.
static uint64_t find_loads(struct process_state *process, uint64_t runtime, const char *name,
			   uint64_t *ret, size_t wanted)
{
	struct dry_run run;
	const struct operand *from = &run.insn.src;
	uint64_t origins[MAX_REGISTERS] = {0}, records = 0;
	size_t found = 0;
	dry_run_begin(&run, process, runtime, name);
	while (found < wanted && dry_run_step(&run)) {
		if (run.insn.op != INSN_MOVE || from->kind != OPERAND_MEMORY ||
		    run.insn.dst.kind != OPERAND_REGISTER)
			continue;
		uint64_t address = dry_run_loaded_from(&run);
		if (records && address - PRETEND_OBJECT >= LARGEST_TEAM_HEADER)
			return 0;
		if (records)
			ret[found++] = address - PRETEND_OBJECT;
		else if (from->reg != NO_REGISTER && from->index != NO_REGISTER && from->scale == 8)
			records = origins[from->reg];
		origins[run.insn.dst.reg] = address;
		if (records)
			dry_run_pretend(&run);
	}
	return found == wanted ? records : 0;
}

static void derive(struct process_state *process, uint64_t runtime, void *ret)
{
	struct kmp_layout *layout = ret;
	uint64_t members[2] = {0};
	layout->records = find_loads(process, runtime, "omp_get_thread_num", &layout->number, 1);
	if (find_loads(process, runtime, "__kmpc_bound_num_threads", members, 2)) {
		layout->team = members[0];
		layout->size = members[1];
	}
}

static const char members_question;

static struct kmp kmp_in(struct process_state *process, uint64_t runtime)
{
	struct kmp kmp = {.process = process};
	omp_layout(process, runtime, derive, &kmp.at, sizeof(kmp.at));
	code_recall(&process->code, &members_question, runtime, &kmp.members);
	return kmp;
}

static uint64_t record_at(const struct kmp *kmp, uint32_t gtid)
{
	uint64_t records = gtid < LARGEST_GTID ? pointer_at(kmp->process, kmp->at.records) : 0;
	uint64_t record = records ? pointer_at(kmp->process, records + 8ULL * gtid) : 0;
	return record && number_at(kmp->process, record + kmp->at.number + GTID_AFTER_NUMBER) ==
				       gtid
		       ? record
		       : 0;
}

static uint64_t pthread_of(const struct kmp *kmp, uint64_t record)
{
	return record ? pointer_at(kmp->process, record + kmp->at.number - PTHREAD_BEFORE_NUMBER)
		      : 0;
}

static const struct task *task_of(const struct kmp *kmp, uint64_t record)
{
	pid_t id = glibc_thread_id(kmp->process, pthread_of(kmp, record));
	return id ? process_inner_task(kmp->process, id) : NULL;
}

const struct task *kmp_task_of(struct process_state *process, uint64_t runtime, uint32_t gtid)
{
	struct kmp kmp = kmp_in(process, runtime);
	return task_of(&kmp, record_at(&kmp, gtid));
}

uint64_t kmp_record_of(const struct task *task, uint64_t runtime)
{
	// A gtid is the lowest that was free, and a few are set aside for the runtime's own
	// threads.
	enum { SPARE_GTIDS = 256 };
	static const char question;
	struct process_state *process = task->process;
	struct kmp kmp = kmp_in(process, runtime);
	uint64_t block = task_pthread(task), hint;
	if (!block || !kmp.at.records)
		return 0;
	if (code_recall(&process->code, &question, block, &hint)) {
		uint64_t record = record_at(&kmp, (uint32_t)hint);
		if (pthread_of(&kmp, record) == block)
			return record;
	}
	uint64_t found = 0;
	for (uint32_t gtid = 0; gtid < task->sample.thread_count + (found ? 0 : SPARE_GTIDS);
	     gtid++) {
		uint64_t record = record_at(&kmp, gtid);
		uint64_t its_block = pthread_of(&kmp, record);
		if (its_block)
			code_remember(&process->code, &question, its_block, gtid);
		found = its_block == block ? record : found;
	}
	return found;
}

// Returns how many of a team's members were read, which is all unless most is less.
static uint32_t read_members(const struct kmp *kmp, uint64_t team, uint64_t *ret, uint32_t most)
{
	uint32_t size = team && kmp->members ? number_at(kmp->process, team + kmp->at.size) : 0;
	if (!size || size > OMP_MAX_TEAM)
		return 0;
	size = size < most ? size : most;
	uint64_t list = pointer_at(kmp->process, team + kmp->members);
	return target_read(kmp->process->target, list, ret, size * sizeof(*ret)) ? size : 0;
}

// Whether its first and last entries are the records of two threads.
static bool lists_the_team(const struct kmp *kmp, uint64_t team, uint64_t list)
{
	uint64_t size = number_at(kmp->process, team + kmp->at.size);
	uint64_t first = pointer_at(kmp->process, list);
	uint64_t last = size > 1 ? pointer_at(kmp->process, list + 8 * (size - 1)) : 0;
	return last && last != first &&
	       is_thread_block(kmp->process->target, pthread_of(kmp, first)) &&
	       is_thread_block(kmp->process->target, pthread_of(kmp, last));
}

// The list of members has each record at its own number.
static uint64_t find_members_offset(const struct kmp *kmp, uint64_t team, uint64_t record)
{
	uint64_t words[LARGEST_TEAM_HEADER / 8];
	uint64_t number = number_at(kmp->process, record + kmp->at.number);
	size_t size = target_read_some(kmp->process->target, team, words, sizeof(words));
	for (size_t i = 1; i < size / 8; i++)
		if (words[i] && pointer_at(kmp->process, words[i] + 8 * number) == record &&
		    lists_the_team(kmp, team, words[i]))
			return 8 * i;
	return 0;
}

// A team's first pointer to another that has its primary thread as a member is to its parent.
static uint64_t find_parent_offset(const struct kmp *kmp, uint64_t team, uint64_t primary)
{
	uint64_t words[LARGEST_TEAM_HEADER / 8], members[OMP_MAX_TEAM];
	if (!target_read(kmp->process->target, team, words, kmp->at.size))
		return 0;
	for (size_t i = 1; i < kmp->at.size / 8; i++) {
		uint32_t size = words[i] != team && words[i] % 64 == 0
					? read_members(kmp, words[i], members, OMP_MAX_TEAM)
					: 0;
		for (uint32_t member = 0; member < size; member++)
			if (members[member] == primary)
				return 8 * i;
	}
	return 0;
}

uint64_t kmp_active_team(struct process_state *process, uint64_t runtime, uint64_t record)
{
	static const char question;
	struct kmp kmp = kmp_in(process, runtime);
	uint64_t team = record && kmp.at.team ? pointer_at(process, record + kmp.at.team) : 0;
	uint64_t primary, parent = 0;
	if (team && !kmp.members) {
		kmp.members = find_members_offset(&kmp, team, record);
		if (kmp.members)
			code_remember(&process->code, &members_question, runtime, kmp.members);
	}
	if (!read_members(&kmp, team, &primary, 1))
		return 0;
	// Workers keep their team between regions. Only the primary thread leaves it.
	uint64_t inner = pointer_at(process, primary + kmp.at.team);
	if (inner != team && !code_recall(&process->code, &question, runtime, &parent)) {
		parent = find_parent_offset(&kmp, team, primary);
		if (parent)
			code_remember(&process->code, &question, runtime, parent);
	}
	for (int level = 0; parent && inner && inner != team && level < OMP_MAX_NESTING; level++)
		inner = pointer_at(process, inner + parent);
	return inner == team ? team : 0;
}

static bool is_asleep_now(const struct task *task)
{
	struct proc_stat stat;
	return task->sample.blocked &&
	       (task->sample.held ||
		(task->process->host && host_stat(task->process->host, task->sample.tid, &stat) &&
		 stat.state == 'S'));
}

// An open barrier wakes its threads one by one, each from a member with a lower number, so one may
// sleep on while another is well past it. Then some waiter is awake. A cycle among waiters that
// all spin is proved by watching instead.
static bool may_be_opening(const struct task *const *members, uint32_t size,
			   const struct wait *wait)
{
	bool any_asleep = false;
	for (uint32_t i = 0; i < size; i++)
		any_asleep |= members[i] && omp_is_at_barrier(members[i], wait) &&
			      !members[i]->wait.spinning;
	for (uint32_t i = 0; any_asleep && i < size; i++)
		if (!members[i] ||
		    (members[i]->sample.state == THREAD_RUNNING &&
		     !members[i]->trace.frames.count) ||
		    (omp_is_at_barrier(members[i], wait) && !is_asleep_now(members[i])))
			return true;
	return false;
}

static bool could_close_a_cycle(const struct task *task)
{
	return task->wait.family && task->wait.kind->role != ROLE_EVENT;
}

// The counts of a team's three kinds of barrier are in its first cache lines.
static uint64_t barriers_passed(struct process_state *process, uint64_t team)
{
	uint64_t words[32], hash = 0;
	if (target_read(process->target, team, words, sizeof(words)))
		for (size_t i = 8; i < ARRAY_SIZE(words); i += 8)
			hash = hash_mix(hash, words[i]);
	return hash;
}

void kmp_inspect_barrier(const struct wait *wait, struct reading *ret)
{
	struct process_state *process = ret->process;
	struct kmp kmp = kmp_in(process, wait->runtime);
	uint64_t records[OMP_MAX_TEAM];
	const struct task *members[OMP_MAX_TEAM];
	uint32_t size = read_members(&kmp, wait->address, records, OMP_MAX_TEAM);
	uint32_t arrived = 0;
	bool risky = false;
	for (uint32_t i = 0; i < size; i++) {
		members[i] = task_of(&kmp, records[i]);
		if (members[i] && omp_is_at_barrier(members[i], wait))
			arrived++;
		else if (members[i])
			risky |= could_close_a_cycle(members[i]);
	}
	ret->more_holders = true;
	if (!arrived)
		return;
	ret->state = LOCK_HELD;
	ret->progress = barriers_passed(process, wait->address);
	reading_note(ret, "%u of %u threads have arrived", arrived, size);
	bool opening = risky && may_be_opening(members, size, wait);
	for (uint32_t i = 0; i < size; i++)
		if (members[i] && !omp_is_at_barrier(members[i], wait) &&
		    !(opening && could_close_a_cycle(members[i])))
			omp_add_late(ret, members[i]);
	ret->more_holders = arrived + ret->claims.count < size;
}
