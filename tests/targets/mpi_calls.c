/* Usage: mpirun mpi_calls skips|receives|computes. Each rank says its pid before its last call. */
#include <mpi.h>

#include "target.h"

int main(int argc, char **argv)
{
	int rank, size, value = 0;
	MUST(MPI_Init(&argc, &argv) || argc != 2);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	MUST(MPI_Comm_rank(MPI_COMM_WORLD, &rank) || MPI_Comm_size(MPI_COMM_WORLD, &size));
	MUST(MPI_Barrier(MPI_COMM_WORLD));
	say("rank %d %d", rank, getpid());
	if (strcmp(argv[1], "receives") == 0)
		MPI_Recv(&value, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD,
			 MPI_STATUS_IGNORE);
	else if (rank != 1)
		MPI_Bcast(&value, 1, MPI_INT, 1, MPI_COMM_WORLD);
	else if (strcmp(argv[1], "computes") == 0)
		sleep(3600);
	MPI_Barrier(MPI_COMM_WORLD);
	return MPI_Finalize();
}
