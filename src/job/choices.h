/* The enums of the options that take one of a fixed set of words. Each list of words is in the
 * order of its enum. If the option has no default, the enum starts with an extra value for "not
 * given". */
#pragma once

#include <stdbool.h>

#define VERB_WORDS                                                                                 \
    "run|plan|submit|trust|sync|check|exec|ps|top|logs|attach|stop|wait|rerun|prune|bench|report"
enum verb {
    VERB_RUN,
    VERB_PLAN,
    VERB_SUBMIT,
    VERB_TRUST,
    VERB_SYNC,
    VERB_CHECK,
    VERB_EXEC,
    VERB_PS,
    VERB_TOP,
    VERB_LOGS,
    VERB_ATTACH,
    VERB_STOP,
    VERB_WAIT,
    VERB_RERUN,
    VERB_PRUNE,
    VERB_BENCH,
    VERB_REPORT
};

#define ENGINE_WORDS "auto|local|ssh|slurm|openmpi|hydra|horovod|poprun|join"
enum engine_choice {
    ENGINE_AUTO,
    ENGINE_LOCAL,
    ENGINE_SSH,
    ENGINE_SLURM,
    ENGINE_OPENMPI, /* from here to ENGINE_POPRUN are the launchers */
    ENGINE_HYDRA,
    ENGINE_HOROVOD,
    ENGINE_POPRUN,
    ENGINE_JOIN,
    ENGINE_CHOICE_COUNT
};

#define ACCELERATOR_WORDS "auto|none|cpu|gpu|cuda|rocm|hpu|ipu"
enum accelerator {
    ACCELERATOR_AUTO,
    ACCELERATOR_NONE,
    ACCELERATOR_CPU,
    ACCELERATOR_GPU,
    ACCELERATOR_CUDA,
    ACCELERATOR_ROCM,
    ACCELERATOR_HPU,
    ACCELERATOR_IPU
};

#define BIND_WORDS "auto|cores|none"
enum bind { BIND_AUTO, BIND_CORES, BIND_NONE };

#define FRAMEWORK_WORDS "pytorch|lightning|accelerate|deepspeed|jax|tensorflow|horovod|mpi4py|none"
enum framework {
    FRAMEWORK_UNSET,
    FRAMEWORK_PYTORCH,
    FRAMEWORK_LIGHTNING,
    FRAMEWORK_ACCELERATE,
    FRAMEWORK_DEEPSPEED,
    FRAMEWORK_JAX,
    FRAMEWORK_TENSORFLOW,
    FRAMEWORK_HOROVOD,
    FRAMEWORK_MPI4PY,
    FRAMEWORK_NONE, /* the ranks are independent */
};

#define RUNTIME_WORDS "auto|apptainer|enroot|pyxis|podman"
enum container_runtime {
    RUNTIME_AUTO,
    RUNTIME_APPTAINER,
    RUNTIME_ENROOT,
    RUNTIME_PYXIS,
    RUNTIME_PODMAN
};

#define LABEL_WORDS "rank|host|none"
enum label { LABEL_UNSET, LABEL_RANK, LABEL_HOST, LABEL_NONE };

struct choice_word {
    char text[16];
};

/* The word at that place of a list, counted from 0. */
struct choice_word choice_word(const char *words, unsigned place);
/* Returns false if the word is not in the list. */
bool choice_find(const char *words, const char *word, unsigned *place);

/* For ps, logs, stop and their like. */
static inline bool verb_is_about_runs(enum verb verb)
{
    return verb >= VERB_PS && verb <= VERB_PRUNE;
}
