/* A chore is a piece of rankrun that a crew's agent runs on its host. It takes words, and answers
 * with NAME=VALUE entries. */
#pragma once

#include "control/crew.h"

typedef int chore_fn(char **words, struct strv *answer, struct error *err);

void chore_start(struct crew *crew, size_t host, const char *name, const struct strv *words,
                 const struct conversation *conversation);
/* These return one answer for each host. A failure becomes the host's problem, and leaves its
 * answer empty. */
struct strv *chore_ask_all(struct crew *crew, const char *name, const struct strv *words,
                           millis timeout);
struct strv *chore_await_answers(struct crew *crew, millis timeout);
void chore_answers_free(struct strv *answers, size_t count);

/* Adds the caller's home as a word, with which a chore can find the caller's paths on its host. */
void chore_add_home(const struct mission *mission, struct strv *words);
/* The caller frees it. */
char *chore_locate(const char *caller_home, const char *path);
