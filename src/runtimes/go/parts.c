#include "runtimes/go/parts.h"

#include "base/memory.h"
#include "base/text.h"

// The first row that fits decides. A star in a method's name is a wildcard here, so RWMutex goes
// before Mutex.
static const struct {
	enum go_part part;
	const char *functions;
} parts[] = {
	{PART_SEMACQUIRE, "runtime.semacquire1"},
	{PART_NOTIFY_LIST, "sync.runtime_notifyListWait"},
	{PART_RECEIVE, "runtime.chanrecv"},
	{PART_SEND, "runtime.chansend"},
	{PART_SELECT, "runtime.selectgo"},
	{PART_BLOCK, "runtime.block"},
	{PART_PLAIN_RECEIVE, "runtime.chanrecv1 runtime.chanrecv2"},
	{PART_PLAIN_SEND, "runtime.chansend1"},
	{PART_INJECTED, "runtime.asyncPreempt runtime.sigpanic runtime.sigpanic0"},
	{PART_SYSTEM_STACK, "runtime.systemstack"},
	{PART_C_STACK, "runtime.asmcgocall"},
	{PART_CALL_C, "runtime.cgocall"},
	{PART_NO_RETURN, "runtime.panic* runtime.goPanic* runtime.gopanic runtime.throw "
			 "runtime.fatal runtime.morestack* runtime.Goexit sync.throw sync.fatal "
			 "os.Exit log.*Fatal* log.*Panic*"},
	{PART_KEEPS_REGISTERS, "runtime.gcWriteBarrier* gcWriteBarrier runtime.duff*"},
	{PART_DEFER_ON_STACK, "runtime.deferprocStack"},
	{PART_DEFER_ON_HEAP, "runtime.deferproc"},
	{PART_RUN_DEFERRED, "runtime.deferreturn"},
	{PART_LOCK_SLOW, "sync.(*Mutex).lockSlow internal/sync.(*Mutex).lockSlow"},
	{PART_UNLOCK_SLOW, "sync.(*Mutex).*nlockSlow internal/sync.(*Mutex).unlockSlow"},
	{PART_WRITE_LOCK, "sync.(*RWMutex).Lock sync.(*RWMutex).TryLock"},
	{PART_WRITE_UNLOCK, "sync.(*RWMutex).Unlock"},
	{PART_READ_LOCK, "sync.(*RWMutex).RLock sync.(*RWMutex).TryRLock"},
	{PART_READ_UNLOCK, "sync.(*RWMutex).RUnlock"},
	{PART_LOCK, "sync.(*Mutex).*Lock internal/sync.(*Mutex).*Lock"},
	{PART_UNLOCK, "sync.(*Mutex).Unlock internal/sync.(*Mutex).Unlock"},
	{PART_WAIT_GROUP, "sync.(*WaitGroup).Wait"},
	{PART_RUNTIME, "runtime.* runtime/internal/* internal/runtime/* sync.runtime_* "
		       "internal/sync.runtime_* internal/poll.runtime_* time.Sleep"},
};

enum go_part go_part_of(const char *function)
{
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (name_matches(function, parts[i].functions))
			return parts[i].part;
	return PART_OTHER;
}

uint32_t go_closed_package(const char *function)
{
	static const char *const packages[] = {
		"fmt.* strconv.* strings.* bytes.* errors.* reflect.*",
		"log.* log/slog.*",
		"net.*",
		"net/*",
		"os.* syscall.* internal/poll.*",
		"io.* bufio.*",
		"time.*",
		"context.*",
		"encoding/*",
		"crypto/*",
		"database/sql.*",
		"sync.(*Pool).* sync.(*Map).*"};
	for (size_t i = 0; i < ARRAY_SIZE(packages); i++)
		if (name_matches(function, packages[i]))
			return 1U << i;
	return 0;
}

bool go_is_library(const char *function)
{
	return name_matches(function,
			    "runtime.* runtime/internal/* sync.* sync/atomic.* internal/* "
			    "syscall.* time.Sleep os/signal.* unique.* *._Cfunc_* _cgoexp_*");
}
