/* The ranks that the benchmarks launch. */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LINE_LENGTH = 100, FAILURE = 7 };

static int own_rank(void)
{
    static const char *const names[] = {"RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *value = getenv(names[i]);
        if (value)
            return (int)strtol(value, NULL, 10);
    }
    return 0;
}

/* Each rank repeats a letter of its own, so that a torn line shows. */
static int write_lines(const char *count, int buffering)
{
    char line[LINE_LENGTH];
    memset(line, 'a' + own_rank(), sizeof line);
    line[sizeof line - 1] = '\n';
    setvbuf(stdout, NULL, buffering, 0);
    for (long left = strtol(count, NULL, 10); left > 0; left--)
        fwrite(line, 1, sizeof line, stdout);
    return 0;
}

/* Rank 1 prints the monotonic clock and fails. The others would sleep for long. */
static int fail_one(void)
{
    sleep(own_rank() == 1 ? 1 : 60);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("failing at %lld.%09ld\n", (long long)now.tv_sec, now.tv_nsec);
    return FAILURE;
}

/* Says that it is up. SIGUSR1 makes it write lines, to both streams; SIGUSR2 makes rank 1 fail. */
static int obey(const char *count)
{
    sigset_t orders;
    sigemptyset(&orders);
    sigaddset(&orders, SIGUSR1);
    sigaddset(&orders, SIGUSR2);
    sigprocmask(SIG_BLOCK, &orders, NULL);
    dprintf(STDOUT_FILENO, "up ~\n");
    for (;;) {
        int order = sigwaitinfo(&orders, NULL);
        if (order == SIGUSR2 && own_rank() == 1)
            return FAILURE;
        for (long left = order == SIGUSR1 ? strtol(count, NULL, 10) : 0; left > 0; left--)
            dprintf(left % 2 ? STDOUT_FILENO : STDERR_FILENO, "%0*ld%s\n", LINE_LENGTH - 2, left,
                    "~");
    }
}

static void set_number(const char *name, long number)
{
    char text[32];
    snprintf(text, sizeof text, "%ld", number);
    setenv(name, text, 1);
}

/* The least that any launcher has to do. */
static int start_bare(const char *count, char **argv)
{
    enum { FIRST_PORT = 20000, PORTS = 10000 };
    int failures = 0;
    setenv("WORLD_SIZE", count, 1);
    setenv("MASTER_ADDR", "127.0.0.1", 1);
    set_number("MASTER_PORT", FIRST_PORT + (getpid() % PORTS));
    if (strcmp(count, "1") != 0)
        setenv("OMP_NUM_THREADS", "1", 1);
    for (long left = strtol(count, NULL, 10); left > 0; left--) {
        set_number("RANK", left - 1);
        failures += posix_spawn(NULL, argv[0], NULL, NULL, argv, environ) != 0;
    }

    while (wait(NULL) > 0)
        continue;
    return failures > 0;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "blocks") == 0)
        return write_lines(argv[2], _IOFBF);
    if (argc == 3 && strcmp(argv[1], "lines") == 0)
        return write_lines(argv[2], _IOLBF);
    if (argc == 3 && strcmp(argv[1], "obey") == 0)
        return obey(argv[2]);
    if (argc == 2 && strcmp(argv[1], "fail") == 0)
        return fail_one();
    if (argc > 3 && strcmp(argv[1], "bare") == 0)
        return start_bare(argv[2], argv + 3);
    fputs("usage: workload bare COUNT PROGRAM | blocks COUNT | lines COUNT | obey COUNT | fail\n",
          stderr);
    return 2;
}
