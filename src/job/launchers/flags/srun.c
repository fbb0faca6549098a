/* The flags of srun, and of the other schedulers' launchers. No dialect translates these. */
#include "job/launchers/flags.h"

static const struct launcher_flag of_srun[] = {
    {"-n --ntasks", .means = KEY_RANKS},
    {"--ntasks-per-node", .means = KEY_RANKS_PER_NODE},
    {"-N --nodes", .means = KEY_NODES},
    {"-w --nodelist", .means = "-H"},
    {"-c --cpus-per-task", .means = "--cpus-per-rank"},
    {"-p --partition", .means = "--partition"},
    {"-A --account", .means = "--account"},
    {"-D --chdir", .means = "--chdir"},
    {"--mpi", .means = KEY_PMI},
    {"-l --label -u --unbuffered -K --kill-on-bad-exit --overlap", .means = KEY_NEEDLESS,
     .fixed = "1"},
    /* These are listed so that the program is not taken for their value. */
    {"--exclusive --exact --pty --contiguous -v --verbose -Q --quiet -O --overcommit "
     "-s --oversubscribe -k --no-kill -E --preserve-env --container-writable "
     "--container-remap-root --no-container-mount-home --no-container-entrypoint",
     .fixed = "1"},
    {.names = "--container"}, /* which would otherwise abbreviate a flag above */
    {0},
};

static const struct launcher_flag of_size[] = {
    {"-n -np -nrs -num-instances", .means = KEY_RANKS},
    {0},
};

const struct launcher_flags srun_flags = {.list = of_srun};
const struct launcher_flags size_flags = {of_size, .has_one_dash = true};
