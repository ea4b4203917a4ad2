/* An MPI rank in which one thread waits a second for table_lock. */
#include <mpi.h>

#include "target.h"

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

static void read_table(void *unused)
{
	(void)unused;
	MUST(pthread_mutex_lock(&table_lock));
	MUST(pthread_mutex_unlock(&table_lock));
}

int main(int argc, char **argv)
{
	int level;
	MUST(MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level));
	say("pid %d", getpid());
	MUST(pthread_mutex_lock(&table_lock));
	pthread_t reader = spawn("reader", read_table, NULL);
	sleep(1);
	MUST(pthread_mutex_unlock(&table_lock));
	MUST(pthread_join(reader, NULL));
	MUST(MPI_Barrier(MPI_COMM_WORLD));
	return MPI_Finalize();
}
