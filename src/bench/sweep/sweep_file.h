/* A sweep's directory, and its sweep.json. How far it has come is in its runs' own records. */
#pragma once

#include "bench/stored.h"
#include "job/command_flags.h"
#include "store/run_dir.h"

struct sweep_file {
    struct run_dir directory;
    json_t *record;
    bool is_directory_new;
    const struct strv *secrets; /* to be masked wherever they recur */
};

/* Finds this command's unfinished sweep, or makes a place for a new one, and locks it. `words` are
 * the command line's. Close the sweep file even after a failure. */
int sweep_file_open(struct sweep_file *sweep_file, const struct job *sweep,
                    const struct command_flags *flags, const struct strv *words,
                    const struct strv *secrets, struct error *err);
void sweep_file_close(struct sweep_file *sweep_file);
/* The first time, it keeps copies of the job's files too. */
int sweep_file_save(const struct sweep_file *sweep_file, const struct job *sweep,
                    const struct command_flags *flags, struct error *err);

/* The entry for the case, which is made if there is none. Borrowed. */
json_t *sweep_file_case(struct sweep_file *sweep_file, const struct strv *assignments);

/* The case's name, with aliases for its secrets. The caller frees it. */
char *sweep_file_name_case(const struct sweep_file *sweep_file, const struct strv *assignments);
/* Refuses a case that is new to the sweep, if its directory is there already. */
int sweep_file_check_room(const struct sweep_file *sweep_file, const json_t *entry,
                          struct error *err);
/* Notes that the sweep goes on from runs that an earlier command has made. */
void sweep_file_note_resumption(const struct sweep_file *sweep_file);

/* Always fails, saying what has changed and what to do. */
int sweep_file_refuse_change(const struct sweep_file *sweep_file, const char *what,
                             struct error *err);
