/* The flags of DeepSpeed's launcher. */
#include "job/launchers/flags.h"

#define NOT_ELASTIC "give rankrun's --nodes MIN:MAX and --restarts before the launcher's name"

static const struct launcher_flag flags[] = {
    {"-H --hostfile", .means = "--hostfile"},
    {"-i --include", .means = KEY_INCLUDE, .may_be_empty = true},
    {"-e --exclude", .may_be_empty = true},
    {"--num_nodes", .means = KEY_NODES},
    {"--num_accelerators --num_gpus", .means = KEY_RANKS_PER_NODE},
    {"--master_addr", .means = KEY_ADDRESS, .may_be_empty = true},
    {"--master_port", .means = KEY_PORT},
    {"--node_rank", .means = KEY_NODE_RANK},
    {"--launcher", .means = KEY_NEEDLESS, .choices = "pdsh openmpi mpich impi slurm"},
    {"--launcher_args", .may_be_empty = true},
    {"--ssh_port", .means = "--ssh-port"},
    {.names = "--venv_script"},
    {.names = "--enable_each_rank_log"},
    {"--log_level", .choices = "debug info warning error critical"},
    {"-q --quiet", .means = KEY_NEEDLESS, .fixed = "1"},
    {"--module", .means = KEY_MODULE, .fixed = "1"},
    {"--no_python", .means = KEY_NO_PYTHON, .fixed = "1"},
    {"--no_local_rank", .means = KEY_NO_LOCAL_RANK, .fixed = "1"},
    {"--no_ssh", .means = KEY_NEEDLESS, .fixed = "1"},
    {"--no_ssh_check", .means = KEY_NEEDLESS,
     .fixed = "1"}, /* rankrun makes no login just to check */
    {"--force_multi", .means = KEY_NEEDLESS, .fixed = "1"},
    {"--bind_cores_to_rank", .means = KEY_NEEDLESS, .fixed = "1"},
    {"--bind_core_list", .refusal = "run rankrun under taskset, with --bind_cores_to_rank"},
    {"--save_pid", .fixed = "1", .refusal = "use 'rankrun ps' and 'rankrun stop'"},
    {"--autotuning", .refusal = "run DeepSpeed's own launcher for that, or use 'rankrun bench'"},
    {"--elastic_training", .fixed = "1", .refusal = NOT_ELASTIC},
    {"--min_elastic_nodes", .refusal = NOT_ELASTIC},
    {"--max_elastic_nodes", .refusal = NOT_ELASTIC},
    {0},
};

const struct launcher_flags deepspeed_flags = {.list = flags};
