/* A user's own keys, and the host keys that the user knows, by way of ssh-keygen.
 * A key is written "TYPE BASE64". */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* A file in ~/.ssh, or that directory for "". The caller frees it. */
char *keys_path(const char *name);
/* The key that follows so many words of a line, or NULL. The caller frees it. */
char *keys_read_line(const char *line, size_t words_before);

/* Returns the public key of the first usable file. If none is usable, makes a key. Returns NULL
 * with the error set. The caller frees the key. */
char *keys_provide(const struct strv *files, bool may_have_passphrase, bool *was_made,
                   struct error *err);
/* The first of the files that keys_provide has made, or NULL. Such a key is never deleted, as its
 * owner may have authorized it anywhere since. */
const char *keys_find_made(const struct strv *files);
void keys_add_usual_files(struct strv *files);

/* Each entry reads "LABEL NAME TYPE BASE64", and the entries of one name are adjacent. Adds the
 * entries that the file lacks, and returns how many. Fails if the file has another key for
 * a name. */
int keys_record_hosts(const char *known_hosts, const struct strv *entries, struct error *err);
