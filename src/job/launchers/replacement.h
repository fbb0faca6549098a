/* Turns a command that runs a launcher into options of rankrun's, and the command for each rank. */
#pragma once

#include "job/job.h"

struct replacement {
    struct strv command;
    struct strv options;   /* as own_options_read gives them */
    struct strv left_out;  /* the launchers' flags that no option replaces */
    char *launcher;        /* the first that was found; NULL if there was none */
    bool keeps_launcher;   /* the launcher stays, and runs once on each host */
    bool counts_all_hosts; /* the kept launcher's size counts the ranks of all hosts */
};

/* `has_hosts` if options or an allocation give the job its hosts. */
void replacement_make(struct replacement *replacement, const struct job *job, bool has_hosts);
void replacement_free(struct replacement *replacement);
