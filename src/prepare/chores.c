#include "prepare/chores.h"

#include "agent/context.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/text.h"
#include "prepare/check/contents.h"
#include "prepare/check/gauge.h"
#include "prepare/sync/claim.h"
#include "prepare/sync/manifest.h"
#include "prepare/sync/rsync.h"
#include "prepare/sync/venv.h"
#include "prepare/trust/account.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LINES_SHOWN = 6 };

static const struct {
    const char *name;
    chore_fn *perform;
    size_t least_words;
} chores[] = {
    {"claim", claim_chore, 4},
    {"release", claim_release_chore, 0},
    {"rsync", rsync_chore, 3},
    {"manifest", manifest_chore, 2},
    {"venv", venv_chore, 3},
    {"describe", account_describe_chore, 0},
    {"install", account_install_chore, 0},
    {"prove", account_prove_chore, 0},
    {"undo", account_undo_chore, 0},
    {"contents", contents_chore, 1},
    {"listen", gauge_listen_chore, 1},
    {"reach", gauge_reach_chore, 0},
    {"load", gauge_load_chore, 3},
};

int chore_run(const char *name, char **words)
{
    struct strv answer = {0};
    struct error err = {"this rankrun has no such chore; check that --agent-path is this release"};
    size_t count = 0;
    while (words[count])
        count++;
    int result = -1;
    for (size_t i = 0; i < COUNT_OF(chores); i++)
        if (text_equal(name, chores[i].name) && count >= chores[i].least_words)
            result = chores[i].perform(words, &answer, &err);
    for (size_t i = 0; i < answer.count; i++)
        fd_write_all(STDOUT_FILENO, answer.items[i], strlen(answer.items[i]) + 1);
    if (result < 0)
        fprintf(stderr, "%s\n", err.text);
    strv_free(&answer);
    return result < 0;
}

void chore_start(struct crew *crew, size_t host, const char *name, const struct strv *words,
                 const struct conversation *conversation)
{
    struct strv argv = {0};
    strv_add_each(&argv, "/proc/self/exe", "agent", "--chore");
    strv_add(&argv, name);
    strv_add_all(&argv, words);
    crew_start(crew, host, &argv, conversation);
    strv_free(&argv);
}

static void read_answer(struct crew *crew, size_t host, struct strv *answer)
{
    struct hand *hand = &crew->hands[host];
    if (!hand->has_ended || (hand->wait_status && crew->stop_signal))
        return;
    if (hand->wait_status) {
        char *said = text_ending(&hand->output[STREAM_ERR], LINES_SHOWN);
        if (!*said)
            str_replace(&said, str_format("rankrun's helper %s",
                                          signal_describe_end(hand->wait_status).text));
        crew_note_problem(crew, host, said);
        return;
    }
    struct buffer *out = &hand->output[STREAM_OUT];
    const char *start = buffer_text(out);
    for (const char *entry = start; entry < start + out->length; entry += strlen(entry) + 1)
        strv_add(answer, entry);
}

struct strv *chore_await_answers(struct crew *crew, millis timeout)
{
    struct strv *answers = mem_array(crew->count, sizeof *answers);
    crew_wait(crew, timeout);
    for (size_t i = 0; i < crew->count; i++) {
        read_answer(crew, i, &answers[i]);
        crew->hands[i].has_ended = false;
    }
    return answers;
}

struct strv *chore_ask_all(struct crew *crew, const char *name, const struct strv *words,
                           millis timeout)
{
    for (size_t i = 0; i < crew->count; i++)
        chore_start(crew, i, name, words, NULL);
    return chore_await_answers(crew, timeout);
}

void chore_answers_free(struct strv *answers, size_t count)
{
    for (size_t i = 0; answers && i < count; i++)
        strv_free(&answers[i]);
    free(answers);
}

void chore_add_home(const struct mission *mission, struct strv *words)
{
    strv_add(words, mission->briefing.caller_home ? mission->briefing.caller_home : "");
}

char *chore_locate(const char *caller_home, const char *path)
{
    struct briefing briefing = {.caller_home = *caller_home ? str_copy(caller_home) : NULL};
    char *located =
        context_locate(&(struct context){.briefing = &briefing, .home = getenv("HOME")}, path);
    free(briefing.caller_home);
    return located;
}
