/* Adds lines to authorized_keys or known_hosts, and removes exactly those lines again. Each line
 * ends in a mark with a host's label. Adding only appends to the file. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define KEYFILE_EDIT_MARK "rankrun-trust"
/* Comments in known_hosts, which say for which hosts a home's lines are there. Hosts may share a
 * home with each other, and with the machine that has trusted them. */
#define KEYFILE_EDIT_HOME_OF "# is the home of: "
#define KEYFILE_EDIT_CALLER_OF "# has a key of ours: "

/* Skips the lines that the file has. Returns how many it added, or -1 with the error set. */
int keyfile_edit_add(const char *path, const struct strv *lines, struct error *err);
/* Removes the lines of the hosts that these labels or addresses name, or with NULL of all.
 * Returns how many, or -1. */
int keyfile_edit_remove(const char *path, const struct strv *names, struct error *err);
bool keyfile_edit_has_lines(const char *path);
/* Adds the comment of that kind for a host. Returns as keyfile_edit_add does. */
int keyfile_edit_add_comment(const char *path, const char *kind, const char *label,
                             struct error *err);
/* Looks at the marked lines that begin with `start`, and adds their labels unless `names` has the
 * host. Returns whether there is any such line. */
bool keyfile_edit_list_others(const char *path, const char *start, const struct strv *names,
                              struct strv *others);
