/* The ranks that the benchmarks launch. */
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

/* The least that any launcher has to do. */
static int start_bare(const char *count, char **argv)
{
    int failures = 0;
    for (long left = strtol(count, NULL, 10); left > 0; left--)
        failures += posix_spawn(NULL, argv[0], NULL, NULL, argv, environ) != 0;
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
    if (argc == 2 && strcmp(argv[1], "fail") == 0)
        return fail_one();
    if (argc > 3 && strcmp(argv[1], "bare") == 0)
        return start_bare(argv[2], argv + 3);
    fputs("usage: workload bare COUNT PROGRAM | blocks COUNT | lines COUNT | fail\n", stderr);
    return 2;
}
