/* A remote operation is a piece of rankrun that a remote exec's agent runs on its host. It takes
 * words, and answers with NAME=VALUE entries. */
#pragma once

#include "control/remote_exec.h"

typedef int remote_op_fn(char **words, struct strv *answer, struct error *err);

void remote_op_start(struct remote_exec *remote, size_t host, const char *name,
                     const struct strv *words, const struct exec_io *io);
/* These return one answer for each host. A failure becomes the host's problem, and leaves its
 * answer empty. */
struct strv *remote_op_ask_all(struct remote_exec *remote, const char *name,
                               const struct strv *words, millis timeout);
struct strv *remote_op_await_answers(struct remote_exec *remote, millis timeout);
void remote_op_answers_free(struct strv *answers, size_t count);

/* Adds the caller's home as a word, with which a remote operation can find the caller's paths on
 * its host. */
void remote_op_add_home(const struct run_spec *spec, struct strv *words);
/* Returns where the caller's path is on this host. The caller frees the result. */
char *remote_op_locate(const char *caller_home, const char *path);
