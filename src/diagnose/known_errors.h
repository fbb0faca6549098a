/* The messages that rankrun knows, what each means, and what to do about it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum error_class {
    ERROR_CLASS_NONE,
    ERROR_CLASS_OWN_ERROR,     /* an error that has nothing to do with its peers */
    ERROR_CLASS_ABORTED,       /* it called MPI_Abort */
    ERROR_CLASS_BLAMES_PEER,   /* another rank went away, never answered, or disagreed */
    ERROR_CLASS_OWN_THEN_PEER, /* the same after an error of its own, which it may have survived */
};

#define KNOWN_ERROR_MISMATCH "collective-mismatch"

struct known_error {
    const char *name; /* for run.json */
    enum error_class error_class;
    const char *words; /* that follow "exited with status 1", or NULL */
    const char *remedy;
    const char *const *signs; /* the message holds one of these texts */
    /* Unless NULL, the message or its innermost frame holds one of these texts too. */
    const char *const *context;
    /* A regular expression whose group holds the ranks that the message blames; or NULL. For a rank
     * that is among them, the entry does not apply. */
    const char *ranks;
    bool is_lack_of_memory;
    bool is_hosts_fault;     /* no program can cause it */
    bool may_be_hosts_fault; /* but a program can cause it too */
    bool is_vague;           /* an earlier line may tell what has really happened */
    bool blames_no_rank;     /* unless some rank has an error of its own */
};

/* The first entry after `after` that fits, or NULL. `frame` and `after` may be NULL. */
const struct known_error *known_errors_find(const char *message, const char *frame,
                                            const struct known_error *after);
/* Agents send an entry as its place in the table, counted from 1. NULL is 0. */
uint32_t known_errors_number(const struct known_error *error);
const struct known_error *known_errors_get(uint32_t number);
