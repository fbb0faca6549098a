/* The one table of commands. Their help, manual pages and completion are made from it. */
#include "base/text.h"
#include "cli/commands.h"

#define JOB_STATUS                                                                                 \
    "The exit status is that of the rank that ended the job, or 125 if rankrun refused the job "   \
    "or lost a host."
#define RUN_NAMES                                                                                  \
    "RUN is a run's directory, its id, either end of that id, its --name, its Slurm job's id, or " \
    "'latest'."
#define LATEST_RUN RUN_NAMES " The default is the latest run."
#define TAKES_JOB "The options of a job are accepted too, so one line can serve several commands."

/* `flags` are those of a typical line of that launcher, and `program` is what follows them. */
// clang-format off
#define LAUNCHER(launcher, flags, program) \
    {launcher, "Run a line of " launcher ".", command_foreign, SECTION_LAUNCHERS, \
     "[FLAG...] PROGRAM [ARG...]", \
     "Takes the flags of " launcher ", and runs the job with rankrun. rankrun's own options, and 'submit' or 'plan', go before the launcher's name.", \
     .examples = {{"Run the line that you have", "rankrun " launcher " " flags " " program}, \
                  {"Print the job as a plain rankrun command", "rankrun " launcher " " flags " --explain " program}}}

const struct command commands[] = {
    {"run", "Start a job (the default).", command_named_run, SECTION_JOBS,
     "[OPTION...] [--] PROGRAM [ARG...]",
     "Starts PROGRAM as the ranks of a distributed job: here, over ssh, or through Slurm, Open MPI, "
     "Hydra, horovodrun or poprun. A PROGRAM that ends in .py runs under the job's Python. The word "
     "'run' may be left out.",
     {{"Two ranks on this machine", "rankrun -n 2 train.py"},
      {"Eight ranks on each of four hosts", "rankrun -H 'node[1-4]:8' --venv ~/venv train.py --lr 0.1"},
      {"Survive logout, and start again after a failure",
       "rankrun --detach --restarts 3 -H 'node[1-4]' train.py"},
      {"A job file, with the settings of one cluster", "rankrun -f job.yaml --site frontier --set batch=256"}},
     JOB_STATUS},

    {"plan", "Show where ranks would run.", command_plan, SECTION_JOBS,
     "[OPTION...] [--] [PROGRAM [ARG...]]",
     "Shows each rank's host, devices and cores, and the engine that would start the job. No rank is "
     "started.",
     {{"Two ranks on this machine", "rankrun plan -n 2 train.py"},
      {"The cores that ranks would get on four hosts", "rankrun plan -H 'node[1-4]' --bind cores train.py"},
      {"Each value of a job file, with its file and line", "rankrun plan -f job.yaml --set batch=256"}},
     TAKES_JOB},

    {"submit", "Queue a job with Slurm.", command_submit, SECTION_JOBS,
     "[OPTION...] [--] PROGRAM [ARG...]",
     "Queues the job with Slurm, and prints the job's id and run directory. 'rankrun submit bench' "
     "queues a sweep.",
     {{"Four nodes for eight hours", "rankrun submit -N 4 --time 8h --gpus-per-node 8 train.py"},
      {"Go on in new allocations until the training is done",
       "rankrun submit -N 4 --time 8h --until-done --name llm train.py"},
      {"See the request to Slurm, and queue nothing",
       "rankrun submit --dry-run -N 4 --slurm-arg=--exclusive train.py"}},
     "'rankrun wait' returns with the job's exit status."},

    {"bench", "Measure how a job scales.", command_bench, SECTION_JOBS,
     "[OPTION...] [--] [PROGRAM [ARG...]]",
     "Runs a job over cases and repeats, and reports how the job scales. The same command resumes an "
     "unfinished sweep.",
     {{"On one, two and four hosts", "rankrun bench -H 'node[1-4]' --vary nodes=1,2,4 train.py"},
      {"Vary a parameter of a job file, and keep the plots",
       "rankrun bench -f job.yaml --vary batch=64,128 --repeat 5 -o scaling.html"},
      {"Queue the sweep with Slurm", "rankrun submit bench --time 2h --vary nodes=1,2,4 train.py"}},
     "The exit status is 1 if a run has failed, or 125 if no run has a figure."},

    {"report", "Make tables and plots.", command_report, SECTION_JOBS,
     "[OPTION...] PATH...",
     "Makes tables and plots of sweeps, runs and logs. A PATH may also be a run's id or name.",
     {{"The loss and the rate of the latest run", "rankrun report latest -o run.html"},
      {"Logs of any launcher", "rankrun report logs/ -o scaling.html"},
      {"Fail if a case has become over 5% slower", "rankrun report new/ --baseline old/ --max-slowdown 5"}},
     NULL},

    {"trust", "Set up ssh keys among hosts.", command_trust, SECTION_JOBS,
     "[OPTION...]",
     "Sets up ssh keys, so that this machine reaches every host and every host reaches every other. "
     "Private keys never move.",
     {{"Once for a new cluster", "rankrun trust -H 'node[1-4]'"},
      {"Remove what was added", "rankrun trust --undo -H 'node[1-4]'"}},
     TAKES_JOB " The exit status is 125 if a host has failed."},

    {"sync", "Copy directories to hosts.", command_sync, SECTION_JOBS,
     "[OPTION...] DIR...",
     "Copies each DIR to the same path on every host. A file that was changed at the destination is "
     "kept.",
     {{"The code and its Python environment", "rankrun sync -H 'node[1-4]' . ~/venv"},
      {"List what would be copied and deleted", "rankrun sync -H 'node[1-4]' --delete --dry-run ."},
      {"Fetch each host's results", "rankrun sync -H 'node[1-4]' --pull results"}},
     TAKES_JOB " The exit status is 125 if a host has failed."},

    {"check", "Find what would break a job.", command_check, SECTION_JOBS,
     "[OPTION...] [--] [PROGRAM [ARG...]]",
     "Tests the hosts for what would break the job, and names the host that differs. PROGRAM is never "
     "started.",
     {{"Before a job, with that job's options", "rankrun check -H 'node[1-4]' --venv ~/venv train.py"},
      {"Compare the data too", "rankrun check -H 'node[1-4]' --path /data/imagenet"},
      {"Find a slow host", "rankrun check --deep -H 'node[1-8]' --venv ~/venv"}},
     TAKES_JOB " The exit status is 1 if a finding is an error."},

    {"exec", "Run a command on each host.", command_exec, SECTION_JOBS,
     "[OPTION...] [--] PROGRAM [ARG...]",
     "Runs PROGRAM once on each host. Identical outputs are printed once, under the hosts' names.",
     {{"List every host's GPUs", "rankrun exec -H 'node[1-4]' nvidia-smi -L"},
      {"A pipe needs a shell", "rankrun exec -H 'node[1-4]' sh -c 'df -h /tmp | tail -1'"}},
     TAKES_JOB " The exit status is the highest of the hosts', with 125 for a host that was not reached."},

    {"ps", "List runs, or a run's ranks.", command_ps, SECTION_RUNS,
     "[OPTION...] [RUN]",
     "Lists the live runs and the latest ten. With RUN, shows that run's health and each rank's state.",
     {{"List the runs", "rankrun ps"},
      {"Each rank's state, CPU, memory and last output", "rankrun ps latest"},
      {"See where a job that seems hung is waiting", "rankrun ps --stacks"}},
     RUN_NAMES},

    {"top", "Watch a run's health, live.", command_top, SECTION_RUNS,
     "[RUN]",
     "Shows a run's health, loss, rate and slow ranks, live.",
     {{"The latest run", "rankrun top"},
      {"The run that was started with --name llm", "rankrun top llm"}},
     LATEST_RUN},

    {"logs", "Print a run's output.", command_logs, SECTION_RUNS,
     "[OPTION...] [RUN]",
     "Prints the lines of a run's ranks, in order of time.",
     {{"All output of the latest run", "rankrun logs"},
      {"Follow rank 0, from its last 20 lines", "rankrun logs -f --rank 0 --tail 20"}},
     LATEST_RUN " With -f, the exit status is the run's."},

    {"attach", "Follow a run, or debug a rank.", command_logs, SECTION_RUNS,
     "[OPTION...] [RUN]",
     "Follows a run's console. What you type goes to the debugger of a rank that waits at a breakpoint.",
     {{"Follow the latest run", "rankrun attach"},
      {"Debug rank 3", "rankrun attach --rank 3"}},
     LATEST_RUN},

    {"stop", "End a run.", command_stop, SECTION_RUNS,
     "[OPTION...] [RUN]",
     "Ends a run as SIGTERM would, and returns when the run has ended. Slurm jobs that rankrun has "
     "queued for the run are cancelled.",
     {{"The only live run", "rankrun stop"},
      {"One of several, by the end of its id", "rankrun stop 33f314"}},
     RUN_NAMES " The default is the only live run."},

    {"wait", "Wait for a run's end.", command_wait, SECTION_RUNS,
     "[OPTION...] [RUN]",
     "Returns when a run has ended, over all of its allocations.",
     {{"The latest run", "rankrun wait"},
      {"Print the record of the run named llm, at its end", "rankrun wait --json llm"}},
     LATEST_RUN " The exit status is the run's. A stopped run gives 143, and a dead run 125."},

    {"rerun", "Start a run's job again.", command_rerun, SECTION_RUNS,
     "[OPTION...] RUN",
     "Starts a run's command line again in the same directory, as a new run. Says first whether the "
     "commit, the code or the settings differ.",
     {{"Repeat the latest run", "rankrun rerun latest"},
      {"Only say what differs", "rankrun rerun --dry-run 33f314"}},
     RUN_NAMES},

    {"prune", "Delete old run directories.", command_prune, SECTION_RUNS,
     "--older-than TIME [OPTION...]",
     "Deletes the logs and records of old runs. Live runs, sweeps and files that a job has saved stay.",
     {{"List the runs that ended over a month ago", "rankrun prune --older-than 30d --dry-run"},
      {"Delete those runs", "rankrun prune --older-than 30d"}},
     NULL},

    LAUNCHER("torchrun", "--nproc_per_node 8", "train.py"),
    LAUNCHER("accelerate", "launch --num_processes 8", "train.py"),
    LAUNCHER("deepspeed", "--num_gpus 8", "train.py"),
    LAUNCHER("horovodrun", "-np 8 -H node1:4,node2:4", "python train.py"),
    LAUNCHER("mpirun", "-np 8", "python train.py"),
    LAUNCHER("mpiexec", "-n 8", "python train.py"),

    {"completion", "Print a shell's completion.", command_completion, SECTION_OTHERS,
     "bash|zsh|fish",
     "Prints the script with which a shell completes rankrun's commands and options.",
     .examples = {{"For bash; source the file in ~/.bashrc", "rankrun completion bash > ~/.rankrun.bash"}}},

    {"schema", "Print the schema of job files.", command_schema, SECTION_OTHERS,
     "",
     "Prints the JSON Schema of job files, with which an editor can check and complete them.",
     .examples = {{"Save the schema", "rankrun schema > job.schema.json"}}},

    {"help", "Print a command's help.", command_help, SECTION_OTHERS,
     "[COMMAND|all]",
     "Lists the commands, or prints one command's examples and options.",
     .examples = {{"The same as 'rankrun submit --help'", "rankrun help submit"},
                  {"Every command and every option", "rankrun help all"}}},

    {"version", "Print the version.", command_version, SECTION_OTHERS,
     "",
     "Prints rankrun's version.",
     .examples = {{"The same as 'rankrun --version'", "rankrun version"}}},

    {"manual-pages", .run = command_manual},
    {"agent", .run = command_agent},
    {0},
};
// clang-format on

const struct command *command_find(const char *name)
{
    for (const struct command *command = commands; command->name; command++)
        if (command->summary && text_equal(name, command->name))
            return command;
    return NULL;
}
