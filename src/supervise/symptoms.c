#include "supervise/symptoms.h"

#include "base/digest.h"
#include "base/text.h"

#include <ctype.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

/* An error from which the rank recovered, longer ago, is not why it ended. */
enum { RECENT_LINES = 15 };

/* PyTorch starts a traceback's lines with "[rank3]: ". */
static const char *without_label(const char *line)
{
    const char *end = text_starts_with(line, "[rank") ? strstr(line, "]: ") : NULL;
    return end ? end + strlen("]: ") : line;
}

size_t symptoms_find_exception(const struct strv *lines)
{
    size_t found = SIZE_MAX;
    bool is_within = false;
    for (size_t i = 0; i < lines->count; i++) {
        const char *line = without_label(lines->items[i]);
        size_t name =
            strspn(line, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.");
        if (is_within && name && (!line[name] || line[name] == ':'))
            found = i;
        is_within =
            *line == ' ' && (is_within || (strstr(line, "File \"") && strstr(line, ", in ")));
    }
    return found;
}

char *symptoms_name_exception(const char *line)
{
    line = without_label(line);
    return str_slice(line, strcspn(line, ":"));
}

static uint64_t sign(const struct strv *lines)
{
    size_t exception = symptoms_find_exception(lines);
    struct buffer letters = {0};
    for (const char *at =
             lines->count ? without_label(lines->items[min_size(exception, lines->count - 1)]) : "";
         *at; at++)
        if (!isdigit((unsigned char)*at))
            buffer_add(&letters, at, 1);
    uint64_t signature = letters.length ? digest_bytes(letters.data, letters.length) : 0;
    buffer_free(&letters);
    return signature;
}

/* NCCL's watchdog ends a victim with abort(); no other signal is a rank's own reaction. */
static bool chose_to_end(int wait_status)
{
    return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGABRT : wait_status != 0;
}

/* Of exceptions that were raised while another was handled, the first is the one that counts. */
static struct symptoms read_lines(const struct strv *lines)
{
    struct symptoms found = {0};
    bool is_chained = false;
    for (size_t i = 0; i < lines->count && !is_chained; i++) {
        const char *line = lines->items[i];
        const struct ailment *ailment = ailments_find(line);
        is_chained = found.symptom && strstr(line, "During handling of the above exception");
        if (strstr(line, "Traceback (most recent call last)"))
            found = (struct symptoms){.symptom = SYMPTOM_OWN_ERROR};
        else if (ailment && ailment->symptom == SYMPTOM_BLAMES_PEER)
            found = found.ailment && found.ailment->words
                        ? found
                        : (struct symptoms){ailment->symptom, ailment, 0};
        else if (ailment && found.symptom != SYMPTOM_BLAMES_PEER &&
                 (!ailment->words || lines->count - i <= RECENT_LINES))
            found = (struct symptoms){
                ailment->symptom,
                found.ailment && found.ailment->words && !ailment->words ? found.ailment : ailment,
                0};
    }
    return found;
}

struct symptoms symptoms_read(const struct buffer *errors, int wait_status, bool went_on)
{
    struct strv lines = {0};
    text_last_lines(errors, SIZE_MAX, &lines);
    struct symptoms found = read_lines(&lines);
    found.signature = sign(&lines);
    size_t exception = symptoms_find_exception(&lines);
    bool is_buried =
        !found.ailment && exception != SIZE_MAX && lines.count - exception > RECENT_LINES;
    if (found.symptom == SYMPTOM_OWN_ERROR && (went_on || is_buried))
        found = (struct symptoms){0};
    strv_free(&lines);
    bool stopped_by_us = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGTERM;
    if (!chose_to_end(wait_status) && !stopped_by_us)
        found = (struct symptoms){.symptom = found.symptom == SYMPTOM_BLAMES_PEER ? SYMPTOM_NONE
                                                                                  : found.symptom};
    return found;
}

char *symptoms_find_peer(const struct buffer *errors)
{
    char *text = text_ending(errors, SIZE_MAX);
    const char *start = strstr(text, "by peer [");
    start = start ? strchr(start, '[') + 1 : NULL;
    char *address = start ? str_slice(start, strcspn(start, "]")) : NULL;
    free(text);
    return address;
}
