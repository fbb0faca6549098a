/* Reads logs that rankrun never saw into a study. */
#pragma once

#include "bench/report/study.h"

struct log_folder {
    const char *directory;
    const struct strv *names;
    const char *title; /* of the case, if they make only one */
    bool are_chosen;   /* the user named the files, and not their directory */
};

int foreign_add_logs(struct study *study, struct log_folder folder,
                     const struct measuring *measuring, struct error *err);
