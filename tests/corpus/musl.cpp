// musl's plain mutex, which records no owner.
#include "scenes.h"

namespace
{

struct Mutex {
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	bool try_lock()
	{
		return !pthread_mutex_trylock(&mutex);
	}
	void lock()
	{
		pthread_mutex_lock(&mutex);
	}
	void unlock()
	{
		pthread_mutex_unlock(&mutex);
	}
};

} // namespace

int main(int, char **argv)
{
	static const scenario families[] = {{"musl-mutex", perform<Family<Mutex>>}};
	return run_family(argv, families, COUNT(families));
}
