#include "job/options.h"

#include "job/bounds.h"
#include "job/values.h"

#include <stddef.h>

#define FLAG(field) .kind = OPTION_FLAG, .offset = offsetof(struct job, field)
#define COUNT(field, limit)                                                                        \
    .kind = OPTION_COUNT, .offset = offsetof(struct job, field), .most = (limit)
#define DURATION(field)                                                                            \
    .kind = OPTION_DURATION, .offset = offsetof(struct job, field), .value_name = "TIME"
#define TEXT(field) .kind = OPTION_TEXT, .offset = offsetof(struct job, field)
#define CHOICE(field) .kind = OPTION_CHOICE, .offset = offsetof(struct job, field)
#define LIST(field) .kind = OPTION_LIST, .offset = offsetof(struct job, field)

// clang-format off
const struct option options[] = {
    {.group = "Size", .name = "ranks", .short_name = "-n", .alias = "-np", .value_name = "N",
     COUNT(ranks, MAX_RANKS),
     .help = "Ranks in all. They fill stated slots in order, or else spread evenly."},
    {.group = "Size", .name = "nodes", .short_name = "-N", .value_name = "N",
     COUNT(nodes, MAX_HOSTS),
     .help = "Use the first N hosts."},
    {.group = "Size", .name = "ranks-per-node", .value_name = "N",
     COUNT(ranks_per_node, MAX_RANKS_PER_HOST),
     .help = "Ranks on each host, whatever its slots."},

    {.group = "Hosts", .name = "hosts", .short_name = "-H", .value_name = "LIST",
     LIST(host_lists),
     .help = "Hosts as [user@]name[:slots][:port=N], with Slurm ranges: node[1-4]:8."},
    {.group = "Hosts", .name = "hostfile", .alias = "-hostfile", .value_name = "FILE",
     LIST(hostfiles),
     .help = "A hostfile of Open MPI, Hydra, Horovod, DeepSpeed or PBS."},
    {.group = "Hosts", .name = "exclude", .value_name = "LIST",
     LIST(excluded),
     .help = "Leave these hosts out."},
    {.group = "Hosts", .name = "ssh-port", .value_name = "PORT",
     COUNT(ssh_port, MAX_PORT),
     .help = "The ssh port of hosts that state none."},
    {.group = "Hosts", .name = "ssh-option", .value_name = "KEY=VALUE",
     LIST(ssh_options), .check = value_check_ssh_option,
     .help = "An option for ssh, as after its -o."},
    {.group = "Hosts", .name = "ssh-persist",
     DURATION(ssh_persist), .preset = "60s",
     .help = "Keep idle ssh connections this long for the next run; 0 keeps none."},
    {.group = "Hosts", .name = "agent-path", .value_name = "FILE",
     TEXT(agent_path), .check = value_check_one_line,
     .help = "Use the rankrun at this path on ssh hosts, instead of sending a copy."},

    {.group = "Engine", .name = "engine", .value_name = "auto|local|ssh",
     CHOICE(engine), .preset = "auto",
     .help = "How to reach hosts. auto uses ssh for every host but this one."},

    {.group = "Network", .name = "iface", .value_name = "NAME|CIDR",
     TEXT(iface), .check = value_check_interface,
     .help = "The interface or subnet on which ranks talk."},
    {.group = "Network", .name = "master-addr", .value_name = "ADDRESS",
     TEXT(master_addr),
     .help = "The address at which ranks reach rank 0."},
    {.group = "Network", .name = "master-port", .value_name = "PORT",
     COUNT(master_port, MAX_PORT),
     .help = "The port on which rank 0 listens, instead of a free one."},

    {.group = "Environment", .name = "env", .short_name = "-e", .value_name = "NAME=VALUE",
     LIST(env), .check = value_check_variable, .may_hold_secret = true,
     .help = "Set a variable. NAME alone passes on the value it has here."},
    {.group = "Environment", .name = "unset", .value_name = "NAME",
     LIST(unset), .check = value_check_variable_name,
     .help = "Remove a variable."},
    {.group = "Environment", .name = "prepend", .value_name = "NAME=DIR",
     LIST(prepend), .check = value_check_prepend, .may_hold_secret = true,
     .help = "Put DIR first in a path variable, as it stands on each host."},
    {.group = "Environment", .name = "setup", .value_name = "FILE|LINES",
     LIST(setup), .may_hold_secret = true,
     .help = "Source a file, or run shell lines, once on each host before its ranks."},
    {.group = "Environment", .name = "venv", .value_name = "DIR",
     TEXT(venv),
     .help = "Use this Python environment."},
    {.group = "Environment", .name = "chdir", .value_name = "DIR",
     TEXT(chdir),
     .help = "Run in this directory instead of the current one."},
    {.group = "Environment", .name = "module", .short_name = "-m", .value_name = "MODULE",
     TEXT(module),
     .help = "Run a Python module in place of PROGRAM. Its arguments follow."},

    {.group = "Supervision", .name = "start-timeout",
     DURATION(start_timeout), .preset = "2m", .least = 1,
     .help = "Give up if the hosts are not ready by then."},
    {.group = "Supervision", .name = "lost-timeout",
     DURATION(lost_timeout), .preset = "5m", .least = SECOND / 2,
     .help = "Call a host lost after this much silence."},
    {.group = "Supervision", .name = "grace",
     DURATION(grace), .preset = "30s",
     .help = "Time between asking ranks to stop and killing them."},

    {.group = "Output", .name = "label", .value_name = "rank|host|none",
     CHOICE(label),
     .help = "Start lines with [RANK], [HOST:RANK] or nothing. A lone rank has no label."},
    {.group = "Output", .name = "show-ranks", .value_name = "LIST",
     TEXT(show_ranks), .check = value_check_rank_list,
     .help = "Show only these ranks (0,4-7), or none. Logs keep them all."},
    {.group = "Output", .name = "log", .value_name = "FILE",
     TEXT(log),
     .help = "Also append the labelled output of all ranks to FILE."},
    {.group = "Output", .name = "run-dir", .value_name = "DIR",
     TEXT(run_dir),
     .help = "Keep run.json and the ranks' logs in DIR."},
    {.group = "Output", .name = "json",
     FLAG(json),
     .help = "Print the run's record on stdout. Ranks' stdout then goes to stderr."},
    {.group = "Output", .name = "quiet", .short_name = "-q",
     FLAG(quiet),
     .help = "Of rankrun's own words, print only errors."},
    {.group = "Output", .name = "verbose", .short_name = "-v",
     FLAG(verbose),
     .help = "Also print the plan, and what setup printed."},
    {.group = "Output", .name = "help", .short_name = "-h",
     FLAG(help),
     .help = "Print this list."},
    {0},
};
// clang-format on
