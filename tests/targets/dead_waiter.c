/* A process is killed while it waits on a shared condvar. In glibc 2.28, a later signal
   waits for it to leave. */
#include <sys/mman.h>
#include <sys/wait.h>

#include "target.h"

static struct shared {
	pthread_mutex_t mutex;
	pthread_cond_t filled;
	sem_t has_mutex;
} * queue;

static bool is_asleep(pid_t pid)
{
	char path[64], state = 0;
	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	FILE *file = fopen(path, "r");
	MUST(!file || fscanf(file, "%*d %*s %c", &state) != 1);
	fclose(file);
	return state == 'S';
}

static pid_t start_consumer(void)
{
	pid_t pid = fork();
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pthread_mutex_lock(&queue->mutex);
		sem_post(&queue->has_mutex);
		for (;;)
			pthread_cond_wait(&queue->filled, &queue->mutex);
	}
	sem_wait(&queue->has_mutex);
	while (!is_asleep(pid))
		usleep(1000);
	return pid;
}

static void produce(void *unused)
{
	(void)unused;
	pthread_cond_signal(&queue->filled);
}

int main(void)
{
	pthread_mutexattr_t mutex;
	pthread_condattr_t condvar;
	target_init();
	queue = mmap(NULL, sizeof(*queue), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	MUST(queue == MAP_FAILED || sem_init(&queue->has_mutex, 1, 0));
	MUST(pthread_mutexattr_init(&mutex) || pthread_condattr_init(&condvar));
	MUST(pthread_mutexattr_setpshared(&mutex, 1) || pthread_condattr_setpshared(&condvar, 1));
	MUST(pthread_mutex_init(&queue->mutex, &mutex) ||
	     pthread_cond_init(&queue->filled, &condvar));

	pid_t victim = start_consumer();
	MUST(kill(victim, SIGKILL) || waitpid(victim, NULL, 0) != victim);
	pthread_cond_signal(&queue->filled);
	start_consumer();
	spawn("producer", produce, NULL);
	serve(NULL);
}
