#include "cli/foreign/torchrun_output.h"

#include "base/env.h"
#include "base/text.h"
#include "cli/foreign/translation.h"

#include <stdlib.h>

/* If the number of ranks is not known yet, the first MOST_RANKS are examined. */
enum { BOTH_STREAMS = 3, MOST_RANKS = 1024 };

/* The value is one number for all ranks, or a list such as 0:3,7:1. A stream is a bit. */
static int read_streams(const struct translation *translation, const char *key, uint32_t rank,
                        uint32_t *streams)
{
    const char *stated = translation_get(translation, key);
    *streams = 0;
    if (!stated || text_to_number(stated, 0, BOTH_STREAMS, streams))
        return 0;
    struct strv pairs = {0};
    strv_add_split(&pairs, stated, ',');
    bool is_valid = true;
    for (size_t i = 0; i < pairs.count && is_valid; i++) {
        char *colon = strchr(pairs.items[i], ':');
        uint32_t named = 0;
        uint32_t value = 0;
        if (colon)
            *colon = '\0';
        is_valid = colon && text_to_number(pairs.items[i], 0, INT32_MAX, &named) &&
                   text_to_number(colon + 1, 0, BOTH_STREAMS, &value);
        *streams = is_valid && named == rank ? value : *streams;
    }
    strv_free(&pairs);
    return is_valid ? 0
                    : fail(translation->err,
                           "--%s '%.80s': expected 0, 1, 2 or 3, or a list such as 0:3,7:1", key,
                           stated);
}

/* torchrun passes over numbers beyond its ranks. */
static int read_filter(const struct translation *translation, uint32_t rank, bool *passes)
{
    const char *filter = translation_get(translation, "local-ranks-filter");
    struct strv numbers = {0};
    bool is_valid = true;
    *passes = !filter;
    if (filter)
        strv_add_split(&numbers, filter, ',');
    for (size_t i = 0; i < numbers.count && is_valid; i++) {
        uint32_t named = 0;
        is_valid =
            text_to_number(numbers.items[i] + strspn(numbers.items[i], " "), 0, INT32_MAX, &named);
        *passes = *passes || named == rank;
    }
    strv_free(&numbers);
    return is_valid ? 0
                    : fail(translation->err,
                           "--local-ranks-filter '%.80s': expected numbers, as in 0,1", filter);
}

/* A rank is hidden only if neither of its streams would reach the console. */
static int add_shown_ranks(struct translation *translation, uint32_t ranks, bool *is_teed)
{
    struct strv shown = {0};
    bool is_counted = ranks && ranks <= MOST_RANKS && !translation->chooses_hosts;
    uint32_t count = is_counted ? ranks : MOST_RANKS;
    bool is_last_shown = false;
    int result = 0;
    for (uint32_t rank = 0; rank < count && result == 0; rank++) {
        uint32_t teed = 0;
        uint32_t redirected = 0;
        bool passes = true;
        if (read_streams(translation, "tee", rank, &teed) < 0 ||
            read_streams(translation, "redirects", rank, &redirected) < 0 ||
            read_filter(translation, rank, &passes) < 0)
            result = -1;
        *is_teed = *is_teed || teed;
        is_last_shown = passes && (redirected & ~teed) != BOTH_STREAMS;
        if (is_last_shown)
            strv_printf(&shown, "%u", rank);
    }
    char *list = strv_join(&shown, ",");
    /* A list cannot say "all but these" of ranks that are not counted. */
    if (shown.count < count && (is_counted || !is_last_shown))
        translation_add(translation, "--show-ranks", shown.count ? list : "none");
    free(list);
    strv_free(&shown);
    return result;
}

static void add_literal(struct buffer *format, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        buffer_add(format, text[i] == '%' ? "%%" : text + i, text[i] == '%' ? 2 : 1);
}

/* Returns the length of $NAME or ${NAME} if the text begins with either, and else 0. */
static size_t measure_macro(const char *text, const char *name)
{
    size_t length = strlen(name);
    if (*text == '$' && text_starts_with(text + 1, name))
        return length + 1;
    return text_starts_with(text, "${") && text_starts_with(text + 2, name) &&
                   text[length + 2] == '}'
               ? length + 3
               : 0;
}

static void add_label_format(struct translation *translation, const char *template,
                             const char *role)
{
    static const char *const codes[][2] = {
        {"rank", "%r"}, {"local_rank", "%l"}, {"hostname", "%h"}};
    struct buffer format = {0};
    for (size_t length = 0; *template; template += length ? length : 1) {
        if ((length = measure_macro(template, "role_name")))
            add_literal(&format, role, strlen(role));
        for (size_t i = 0; i < COUNT_OF(codes) && !length; i++)
            if ((length = measure_macro(template, codes[i][0])))
                buffer_add_text(&format, codes[i][1]);
        if (!length)
            add_literal(&format, template, 1);
    }
    translation_add(translation, "--label-format", buffer_text(&format));
    buffer_free(&format);
}

int torchrun_output_add(struct translation *translation, uint32_t ranks)
{
    bool is_teed = false;
    if (add_shown_ranks(translation, ranks, &is_teed) < 0)
        return -1;
    env_offer(&translation->settings, "log-line-prefix-template",
              env_text(translation->env, "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE"));
    const char *template = translation_get(translation, "log-line-prefix-template");
    const char *role = translation_get(translation, "role");
    if (is_teed && (template || role) && !env_get(&translation->own, "--label"))
        add_label_format(translation, template ? template : "[${role_name}${local_rank}]:",
                         role ? role : "default");
    else
        translation_add_default(translation, "--label", is_teed ? "rank" : "none");
    translation_pass_log_directory(translation, "log-dir");
    return 0;
}
