/* Sums the ranks' numbers over MPI_COMM_WORLD. With arguments HOW and RANK, that rank first leaves
 * the others waiting: by "abort", "exit", "leave" or "crash". With "wait", all of them do.
 * With "skip 0", none calls MPI_Finalize. With "stay SECONDS", rank 0 works on after it. */
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FAILURE = 7, LENGTH = 1 << 16 };

static volatile sig_atomic_t was_stopped;

static void on_stop(int number)
{
    was_stopped = number;
}

static void misbehave(const char *how)
{
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, FAILURE);
    if (strcmp(how, "crash") == 0)
        raise(SIGKILL);
    exit(strcmp(how, "leave") == 0 ? 0 : FAILURE);
}

static void await_stop(void)
{
    signal(SIGTERM, on_stop);
    puts("waiting");
    while (!was_stopped)
        usleep(10000);
}

/* Open MPI aborts a rank that is still inside a call when its peer exits. */
static void await_all_outside_mpi(int rank, int size)
{
    char name[32];
    snprintf(name, sizeof name, "summed-%d", rank);
    close(creat(name, S_IRUSR));
    for (int other = 0; other < size; other++) {
        snprintf(name, sizeof name, "summed-%d", other);
        while (access(name, F_OK) < 0)
            usleep(10000);
    }
}

int main(int argc, char **argv)
{
    /* Long enough for shared memory to take its single-copy path. */
    static int numbers[LENGTH];
    int rank = 0;
    int size = 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    bool is_chosen = argc == 3 && rank == strtol(argv[2], NULL, 10);
    bool stays = argc == 3 && strcmp(argv[1], "stay") == 0;
    bool skips = argc == 3 && strcmp(argv[1], "skip") == 0;
    if (is_chosen && !stays && !skips)
        misbehave(argv[1]);
    if (argc == 2)
        await_stop();
    numbers[LENGTH - 1] = rank + 1;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): that is what MPI_IN_PLACE is
    MPI_Allreduce(MPI_IN_PLACE, numbers, LENGTH, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d of %d sum %d\n", rank, size, numbers[LENGTH - 1]);
    if (skips)
        await_all_outside_mpi(rank, size);
    else
        MPI_Finalize();
    if (stays && rank == 0)
        sleep((unsigned)strtol(argv[2], NULL, 10));
    return 0;
}
