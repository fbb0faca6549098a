#include "prepare/chores.h"

#include "agent/context.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/text.h"

#include <stdlib.h>

enum { LINES_SHOWN = 6 };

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
    strv_add_packed(answer, buffer_text(out), out->length);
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
    return context_move_home(path, *caller_home ? caller_home : NULL, getenv("HOME"));
}
