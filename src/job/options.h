/* The one table of options. The command line, the help and the manual are all made from it. */
#pragma once

#include "job/command_flags.h"
#include "job/job.h"

/* The groups that code tests for. The group of a single command's options starts with "For ". */
#define GROUP_ALLOCATION "Slurm allocation"
#define GROUP_SUPERVISION "Supervision"
#define GROUP_OUTPUT "Output"
#define GROUP_FILES "Files"
#define GROUP_ROLES "Roles"
#define GROUP_FOR "For "

/* The commands that place ranks. */
#define LAUNCHING "run plan submit check bench"

enum option_kind {
    OPTION_FLAG,     /* bool */
    OPTION_COUNT,    /* uint32_t, from 1 to `most` */
    OPTION_DURATION, /* millis, at least `least` */
    OPTION_SIZE,     /* uint64_t, in bytes, at least `least` */
    OPTION_TEXT,     /* char * */
    OPTION_CHOICE,   /* char *, one of the words that | separates in `value_name` */
    OPTION_LIST,     /* struct strv; the option may be repeated */
};

struct option {
    const char *name;
    const char *short_name; /* with its dash */
    const char *alias;      /* another launcher's spelling, with its dashes */
    const char *value_name;
    const char *group;
    const char *help;
    const char *verbs; /* the commands that take it, between spaces; NULL for all that use hosts */
    /* Those of the verbs on which the option has an effect. The others take the option only so that
     * one line serves several commands. NULL stands for `verbs`, or else for LAUNCHING. */
    const char *matters_to;
    const char *preset; /* the default, as a user would type it */
    int (*check)(const char *value, struct error *err);
    size_t offset;        /* in struct job, or in struct command_flags */
    size_t fewest_offset; /* of a count that may be MIN:MAX, where MIN goes; else 0 */
    int64_t least;
    enum option_kind kind;
    uint32_t most;
    bool is_of_command; /* its field is in struct command_flags */
    bool is_enum;       /* a choice that is stored as one of choices.h, and not as its word */
    bool may_hold_secret;
    bool takes_slurm_times; /* so a bare number is minutes */
    bool may_be_zero;       /* for a count, which otherwise starts at 1 */
    bool is_of_bench; /* in a file it stands under "bench:", so its name is free for a parameter */
    bool passes_through; /* its values are another program's arguments */
};

/* Ends with an entry whose name is NULL. */
extern const struct option options[];

/* `owner` is the struct that has the option's field. An error says what is wrong with the value;
 * the caller adds where it came from. */
int option_apply(const struct option *option, void *owner, const char *value, struct error *err);
void option_release(const struct option *option, void *owner);
bool option_serves(const struct option *option, enum verb verb);
/* Whether the command's help lists the option. */
bool option_matters(const struct option *option, enum verb verb);
/* The option of that name under "bench:", or NULL. */
const struct option *option_find_of_bench(const char *name);
/* Adds the option's values in the job, as texts. Adds nothing for an option of `command_flags`. */
void option_list_values(const struct option *option, const struct job *job, struct strv *values);
