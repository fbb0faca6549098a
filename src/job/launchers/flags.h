/* The flags of other launchers. cli/foreign translates a whole line by these tables, and line.c
 * finds by them where the program starts. Each launcher's table is a file in flags/. */
#pragma once

#include "base/strv.h"

/* The meanings of flags. A meaning that starts with a dash is the option of rankrun that takes the
 * same value. A meaning in capitals is the variable that the launcher would set for its ranks. */
#define KEY_RANKS "-n"
#define KEY_RANKS_PER_NODE "--ranks-per-node"
#define KEY_NODES "nodes"
#define KEY_NODE_RANK "node-rank"
#define KEY_ADDRESS "address" /* perhaps with a port */
#define KEY_PORT "port"
#define KEY_BACKEND "backend"
#define KEY_MODULE "module"
#define KEY_NO_PYTHON "no-python"
#define KEY_NO_LOCAL_RANK "no-local-rank"
#define KEY_INCLUDE "include" /* DeepSpeed's hosts and their GPUs */
#define KEY_MCA "mca"
#define KEY_PMI "pmi"
#define KEY_NEEDLESS "needless" /* rankrun needs no option for this flag */
#define KEY_UNKNOWN "unknown"   /* stands for a flag without a meaning; the value is that flag */

struct launcher_flag {
    const char *names; /* its spellings, between spaces. "_" and "-" match each other */
    const char *fixed; /* the value that the flag sets; NULL if the flag takes a value */
    /* For the line that a refusal offers: one of the meanings above. NULL leaves the flag out. */
    const char *means;
    bool accumulates; /* repeated values are joined by commas */
    bool repeats;     /* each value is a setting of its own, and may be secret */
    bool takes_pair;  /* NAME VALUE, which is kept as NAME=VALUE */

    /* The rest is for a translation. */
    bool may_be_empty;
    const char *key;     /* of the flag's setting; NULL for the last name without its dashes */
    const char *choices; /* between spaces, in any case; NULL if the flag takes any value */
    const char *refusal; /* why the flag cannot be honoured, and what to do; or NULL */
    /* For a flag that the launcher passes on as a variable: */
    const char *variable; /* if empty or ending in "_", the key follows in capitals */
    const char *preset;   /* the value without the flag, or NULL */
    const char *needs;    /* the setting without which there is no variable, or NULL */
};

/* Both lists end with an entry without names. */
struct launcher_flags {
    const struct launcher_flag *list;
    const struct launcher_flag *extra; /* of a launcher that borrows another's list; or NULL */
    bool has_one_dash;                 /* a second dash is optional, and no flag is abbreviated */
};

extern const struct launcher_flags torchrun_flags;
extern const struct launcher_flags torch_launch_flags;
extern const struct launcher_flags torchrun_like_flags; /* of Fabric, Colossal-AI and Paddle */
extern const struct launcher_flags accelerate_flags;
extern const struct launcher_flags deepspeed_flags;
extern const struct launcher_flags horovodrun_flags;
extern const struct launcher_flags mpirun_flags;
extern const struct launcher_flags srun_flags;
extern const struct launcher_flags size_flags; /* of the launchers whose other flags are unknown */

/* The refusals that a config file or an operand can earn too. */
#define ACCELERATE_NO_CLOUD                                                                        \
    "rankrun launches on neither TPUs nor SageMaker; use Accelerate's own launcher"
#define ACCELERATE_NO_FILTER "choose the hosts with rankrun's -H or --exclude"
#define MPIRUN_SEVERAL_PROGRAMS "for several programs, write a job file with roles"

struct flag_match {
    const struct launcher_flag *flag;  /* NULL if the word is no flag of the launcher */
    const struct launcher_flag *rival; /* a second flag that the word abbreviates, or NULL */
    size_t value_start;                /* in the word, as in --nnodes=2 and -t3; or 0 */
};

struct flag_match launcher_flags_match(const struct launcher_flags *flags, const char *word);
/* The flag that the first `length` letters of the word spell in full, or NULL. */
const struct launcher_flag *launcher_flags_find(const struct launcher_flag *list, const char *word,
                                                size_t length);
/* Whether there is a word at that index, and it begins with a dash and is not "--". */
bool launcher_flags_is_flag(const struct strv *words, size_t at);
/* Adds a KEY_UNKNOWN setting for the flag at `at`, and guesses whether a value follows. Returns the
 * index of the next flag or of the program. */
size_t launcher_flags_skip_unknown(const struct strv *words, size_t at, struct strv *settings);
