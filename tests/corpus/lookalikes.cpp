// Busy threads that use atomics and wait for no lock. Several play each scene, each with words of
// its own, so that one dump catches the loop at several places.
#include "stage.h"

#include <atomic>

namespace
{

struct Words {
	std::atomic<unsigned> first{0}, second{0};
	std::atomic<Words *> head{nullptr};
	Words *next = nullptr;
	long total = 0;
};

#define WORDS (*static_cast<Words *>(arg))

void empty_mailbox(void *arg)
{
	arrive();
	while (!WORDS.head.exchange(nullptr))
		sched_yield();
}

void consumes_signal(void *arg)
{
	arrive();
	for (unsigned raised = 1; !WORDS.first.compare_exchange_weak(raised, 0); raised = 1)
		sched_yield();
}

void lock_free_stack(void *arg)
{
	Words &words = WORDS, node;
	arrive();
	while (!stopping) {
		node.next = words.head.load();
		while (!words.head.compare_exchange_weak(node.next, &node))
			continue;
		Words *top = words.head.load();
		while (top && !words.head.compare_exchange_weak(top, top->next))
			continue;
	}
}

void records_maximum(void *arg)
{
	Words &words = WORDS;
	arrive();
	for (unsigned sample = 0; !stopping; sample++) {
		unsigned most = words.first.load();
		while (most < sample && !words.first.compare_exchange_weak(most, sample))
			continue;
	}
}

void counts_references(void *arg)
{
	Words &words = WORDS;
	words.first = 1;
	arrive();
	while (!stopping) {
		words.first.fetch_add(1);
		if (words.first.fetch_sub(1) == 1)
			return;
	}
}

void claims_work(void *arg)
{
	Words &words = WORDS;
	arrive();
	for (unsigned item; (item = words.first.fetch_add(1)) != ~0U;)
		words.total += item;
}

// Like a ticket lock, it adds to one word and watches the next.
void ring_is_full(void *arg)
{
	Words &words = WORDS;
	words.first = 9;
	words.second = 7;
	arrive();
	unsigned slot = words.first.fetch_add(1);
	while (slot - words.second.load() >= 2)
		sched_yield();
}

// Nobody else ever wants this lock.
void uncontended(void *arg)
{
	Words &words = WORDS;
	arrive();
	while (!stopping) {
		while (words.first.exchange(1, std::memory_order_acquire))
			continue;
		words.total++;
		words.first.store(0, std::memory_order_release);
	}
}

// It skips its flush while another is under way, and gets on with its work.
void skips_when_busy(void *arg)
{
	Words &words = WORDS;
	words.first = 1;
	arrive();
	for (unsigned long hash = 1; !stopping;) {
		for (int i = 0; i < 50; i++)
			hash += (hash << 10) ^ (hash >> 6);
		if (!words.first.exchange(1)) {
			sink = hash;
			words.first = 0;
		}
	}
}

void perform(char **names)
{
	static const struct {
		const char *name;
		Body body;
	} parts[] = {
		{"computes", computes},
		{"polls-flag", polls_flag},
		{"counts-atomically", counts_atomically},
		{"empty-mailbox", empty_mailbox},
		{"consumes-signal", consumes_signal},
		{"lock-free-stack", lock_free_stack},
		{"records-maximum", records_maximum},
		{"counts-references", counts_references},
		{"claims-work", claims_work},
		{"ring-is-full", ring_is_full},
		{"uncontended", uncontended},
		{"skips-when-busy", skips_when_busy},
	};
	static Words words[3];
	for (const auto &part : parts) {
		if (!names[0])
			say("scene %s", part.name);
		for (size_t i = 0; names[0] && !strcmp(names[0], part.name) && i < COUNT(words);
		     i++)
			cast("lookalike", part.name, part.body, &words[i], true);
	}
	if (!names[0])
		_exit(0);
	await_arrivals();
}

} // namespace

int main(int, char **argv)
{
	static const scenario families[] = {{"no-lock", perform}};
	return run_family(argv, families, COUNT(families));
}
