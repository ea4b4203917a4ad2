#include "runtimes/hotspot/calls.h"

#include "base/text.h"

enum { DEEPEST_CALL = 12 };

#define CONCURRENT "java.util.concurrent."

static const struct {
	const char *methods;
	const struct lock_kind *kind;
} results[] = {
	{CONCURRENT "CountDownLatch.await", &kind_latch},
	{CONCURRENT "Semaphore.*cquire*", &kind_semaphore},
	{CONCURRENT "CyclicBarrier.await " CONCURRENT "Phaser.*waitAdvance*", &kind_cxx_barrier},
	{CONCURRENT "FutureTask.get " CONCURRENT "CompletableFuture.*Get " CONCURRENT
		    "ForkJoinTask.*waitDone " CONCURRENT "ForkJoinPool.awaitJoin",
	 &kind_future},
	{CONCURRENT "*Queue.put " CONCURRENT "*Deque.put*", &kind_full_queue},
};

bool thread_is_in(const struct java_thread *thread, const char *patterns)
{
	return thread->frames.count &&
	       name_matches(thread->frames.at->shown.frame.function, patterns);
}

bool thread_has_called(const struct java_thread *thread, const char *patterns)
{
	for (size_t i = 0; i < thread->frames.count && i < DEEPEST_CALL; i++) {
		const struct frame *frame = &thread->frames.at[i].shown.frame;
		if (!frame->runtime)
			break;
		if (name_matches(frame->function, patterns))
			return true;
	}
	return false;
}

bool thread_is_under(const struct java_thread *thread, const char *patterns)
{
	vec_each (frame, &thread->frames)
		if (name_matches(frame->shown.frame.function, patterns))
			return true;
	return false;
}

const struct lock_kind *thread_awaited_kind(const struct java_thread *thread,
					    const struct lock_kind *otherwise)
{
	for (size_t i = 0; i < ARRAY_SIZE(results); i++)
		if (thread_has_called(thread, results[i].methods))
			return results[i].kind;
	return otherwise;
}
