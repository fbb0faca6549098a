/* The flags of torchrun and of torch.distributed.launch, as of PyTorch 2.13. */
#include "job/launchers/flags.h"

#define NO_FILTERS "rankrun keeps each rank's whole output, so filter its logs instead"

static const struct launcher_flag flags[] = {
    {"--nnodes", .means = KEY_NODES},
    {"--nproc-per-node", .means = KEY_RANKS_PER_NODE},
    {"--node-rank", .means = KEY_NODE_RANK},
    {"--master-addr", .means = KEY_ADDRESS},
    {"--master-port", .means = KEY_PORT},
    {"--local-addr", .means = KEY_NEEDLESS},
    {"--rdzv-backend", .means = KEY_BACKEND},
    {"--rdzv-endpoint", .means = KEY_ADDRESS, .may_be_empty = true},
    {"--rdzv-id", .means = KEY_NEEDLESS},
    {"--rdzv-conf", .means = KEY_NEEDLESS, .may_be_empty = true},
    {"--standalone", .means = KEY_NEEDLESS, .fixed = "1"},
    {"--max-restarts", .means = "--restarts"},
    {"--monitor-interval", .means = KEY_NEEDLESS}, /* rankrun notices at once */
    {"--start-method", .means = KEY_NEEDLESS,
     .choices = "spawn fork forkserver"}, /* torchrun too ignores it for a script */
    {.names = "--role"},
    {.names = "--event-log-handler"},
    {"-m --module", .means = KEY_MODULE, .fixed = "1"},
    {"--no-python", .means = KEY_NO_PYTHON, .fixed = "1"},
    {"--run-path", .means = KEY_NEEDLESS, .fixed = "1"},
    {.names = "--log-dir"},
    {.names = "-r --redirects"},
    {.names = "-t --tee"},
    {"--local-ranks-filter", .may_be_empty = true},
    {.names = "--numa-binding"},
    {.names = "--signals-to-handle"},
    {.names = "--shutdown-timeout"},
    {"--virtual-local-rank", .means = "--isolate-devices", .fixed = "1"},
    {"--logs-specs", .choices = "default"},
    {"--log-line-prefix-template", .may_be_empty = true},
    {.names = "--exit-barrier-timeout"}, /* every host stays until the job has ended */
    {"--duplicate-stdout-filters", .refusal = NO_FILTERS},
    {"--duplicate-stderr-filters", .refusal = NO_FILTERS},
    {0},
};

static const struct launcher_flag of_launch[] = {
    {"--use-env", .means = KEY_NO_LOCAL_RANK, .fixed = "1"},
    {0},
};

static const struct launcher_flag of_similar_launchers[] = {
    {"--devices", .means = KEY_RANKS_PER_NODE},         {"--num-nodes", .means = KEY_NODES},
    {"--main-address --master", .means = KEY_ADDRESS},  {"--main-port", .means = KEY_PORT},
    {"--use-env", .means = KEY_NEEDLESS, .fixed = "1"}, {0},
};

const struct launcher_flags torchrun_flags = {.list = flags};
const struct launcher_flags torch_launch_flags = {flags, .extra = of_launch};
const struct launcher_flags torchrun_like_flags = {flags, .extra = of_similar_launchers};
