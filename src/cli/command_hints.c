#include "cli/command_hints.h"

#include "base/text.h"
#include "cli/commands.h"

enum { MOST_HABITS = 12 };

static const struct {
    const char *meant;
    const char *words[MOST_HABITS];
} habits[] = {
    {"ps",
     {"status", "list", "ls", "queue", "jobs", "runs", "show", "info", "describe", "squeue",
      "qstat", "bjobs"}},
    {"ps --all", {"history", "sacct"}},
    {"stop", {"cancel", "kill", "abort", "terminate", "scancel", "qdel", "bkill"}},
    {"logs", {"log", "output"}},
    {"logs -f", {"tail", "follow"}},
    {"top", {"watch", "monitor", "stats"}},
    {"attach", {"debug", "sattach"}},
    {"run", {"start", "launch", "srun"}},
    {"submit", {"batch", "sbatch", "qsub", "bsub"}},
    {"rerun", {"restart", "retry", "resume", "resubmit", "requeue"}},
    {"prune", {"clean", "cleanup", "delete", "remove", "rm", "gc"}},
    {"check", {"doctor", "diagnose", "verify"}},
    {"plan", {"dry-run", "preview"}},
    {"sync", {"copy", "push", "upload"}},
    {"sync --pull", {"pull", "download"}},
    {"bench", {"benchmark", "sweep"}},
    {"help", {"usage", "commands"}},
    {"help all", {"options"}},
};

static const char *find_habit(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(habits); i++)
        for (size_t j = 0; j < MOST_HABITS && habits[i].words[j]; j++)
            if (text_equal(word, habits[i].words[j]))
                return habits[i].meant;
    return NULL;
}

bool command_hint_is_exact(const char *word)
{
    return find_habit(word) != NULL;
}

const char *command_hint_find(const char *word)
{
    /* Such a word is a path, as "run.py" is. */
    if (strpbrk(word, "./"))
        return NULL;
    struct suggestion suggestion = {.typed = word};
    for (const struct command *command = commands; command->name; command++)
        if (command->summary)
            suggestion_offer(&suggestion, command->name);
    for (size_t i = 0; i < COUNT_OF(habits); i++)
        for (size_t j = 0; j < MOST_HABITS && habits[i].words[j]; j++)
            suggestion_offer(&suggestion, habits[i].words[j]);
    const char *closest = suggestion_if_close(&suggestion);
    return !closest || command_find(closest) ? closest : find_habit(closest);
}
