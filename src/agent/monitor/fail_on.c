#include "agent/monitor/fail_on.h"

#include "agent/warning.h"
#include "base/regex.h"

#include <stdlib.h>

enum { LONGEST_QUOTE = 1000 };

struct fail_on {
    struct channel *channel;
    struct strv patterns;
    struct user_regex **compiled;
    enum regex_result worst_result; /* that has been warned of */
    uint32_t rank;                  /* whose line is being read */
    bool has_matched;
};

struct fail_on *fail_on_create(struct channel *channel, const struct strv *patterns)
{
    if (patterns->count == 0)
        return NULL;
    struct fail_on *fail_on = mem_array(1, sizeof *fail_on);
    *fail_on = (struct fail_on){
        .channel = channel, .compiled = mem_array(patterns->count, sizeof(struct user_regex *))};
    strv_add_all(&fail_on->patterns, patterns);
    for (size_t i = 0; i < patterns->count; i++)
        fail_on->compiled[i] = user_regex_compile(patterns->items[i], &(struct error){0});
    return fail_on;
}

static void warn_of_limit(struct fail_on *fail_on, size_t index, enum regex_result result)
{
    if (result <= fail_on->worst_result)
        return;
    fail_on->worst_result = result;
    warning_send(fail_on->channel,
                 "--fail-on '%.200s' takes too long to match, so %s; start it with plain "
                 "text, and put no repetition inside another, as (a+)+ does",
                 fail_on->patterns.items[index],
                 result == REGEX_TOO_SLOW ? "it is no longer looked for"
                                          : "some lines are passed over");
}

static void take_line(void *context, const struct line *line)
{
    struct fail_on *fail_on = context;
    for (size_t i = 0; !fail_on->has_matched && i < fail_on->patterns.count; i++) {
        struct user_regex *regex = fail_on->compiled[i];
        enum regex_result result =
            regex ? user_regex_find(regex, line->text, line->length) : REGEX_NO_MATCH;
        if (result >= REGEX_TOO_HARD)
            warn_of_limit(fail_on, i, result);
        if (result != REGEX_MATCH)
            continue;
        fail_on->has_matched = true;
        size_t start = *user_regex_span(regex, 0);
        start -= min_size(start, LONGEST_QUOTE / 2);
        char *quote = str_slice(line->text + start, min_size(line->length - start, LONGEST_QUOTE));
        channel_send(
            fail_on->channel,
            &(struct message){.type = MSG_MATCHED, .matched = {fail_on->rank, (uint32_t)i, quote}});
        free(quote);
    }
}

void fail_on_read(struct fail_on *fail_on, struct rank_lines *lines, enum stream stream,
                  struct bytes bytes)
{
    if (!fail_on || fail_on->has_matched)
        return;
    struct splitter **splitter = &lines->splitters[stream];
    if (!*splitter)
        *splitter = splitter_create_for_stream(take_line, fail_on);
    fail_on->rank = lines->rank;
    splitter_feed(*splitter, bytes.data, bytes.length);
    if ((*splitter)->is_redrawn && splitter_holds_whole_bar(*splitter))
        splitter_finish(*splitter);
}

void fail_on_finish(struct fail_on *fail_on, struct rank_lines *lines)
{
    for (size_t stream = 0; stream < STREAM_COUNT; stream++) {
        if (lines->splitters[stream]) {
            fail_on->rank = lines->rank;
            splitter_finish(lines->splitters[stream]);
        }
    }
}

void rank_lines_free(struct rank_lines *lines)
{
    for (size_t stream = 0; stream < STREAM_COUNT; stream++)
        free(lines->splitters[stream]);
}

void fail_on_destroy(struct fail_on *fail_on)
{
    if (!fail_on)
        return;
    for (size_t i = 0; i < fail_on->patterns.count; i++)
        user_regex_destroy(fail_on->compiled[i]);
    strv_free(&fail_on->patterns);
    free(fail_on->compiled);
    free(fail_on);
}
