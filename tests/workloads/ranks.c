/* An MPI program with a planted imbalance. In the phase "setup" every rank burns 200 ms in
 * prepare(). In "solve", rank 2 burns 800 ms in solve(), rank 1 burns 80 ms and the others 200 ms;
 * then all meet at a barrier. Rank 3 alone holds 32 MiB and burns 60 ms in write_output().
 *
 *     ranks [DIR [OPTIONS]]   with DIR, it starts its own recording */
#include "burn.h"

#include <mpi.h>
#include <vigil.h>

NAMED static void prepare(void)
{
    burn(200 * MS);
}

NAMED static void solve(int rank)
{
    burn((rank == 2 ? 800 : rank == 1 ? 80 : 200) * MS);
}

NAMED static void write_output(void)
{
    void *volatile block = malloc(32 << 20);

    burn(60 * MS);
    free(block);
}

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 1)
        CHECK(vigil_start(argv[1], argv[2]) == 0);
    vigil_phase("setup");
    prepare();
    vigil_phase("solve");
    solve(rank);
    vigil_phase(NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 3)
        write_output();
    MPI_Finalize();
    printf("rank %d done\n", rank);
    return 0;
}
