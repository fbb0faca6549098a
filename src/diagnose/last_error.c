#include "diagnose/last_error.h"

#include "base/digest.h"
#include "base/json.h"
#include "base/mem.h"
#include "base/regex.h"
#include "base/text.h"
#include "diagnose/known_errors.h"
#include "diagnose/last_lines.h"
#include "diagnose/printed_errors.h"

#include <ctype.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

/* After so many more lines, a rank has gone on from an error. A victim's libraries print much. */
enum {
    LINES_AFTER_UNKNOWN_ERROR = 6,
    LINES_AFTER_TRACEBACK = 15,
    LINES_AFTER_LOG_LINE = 10,
    LINES_AFTER_LOST_PEER = 100
};
enum {
    MOST_LINES_READ = 3000,
    MOST_NAMED_RANKS = 64,
    SIGNED_LETTERS = 200,
    LONGEST_DECISIVE_LINE = 600
};

/* What an error, or a chain of errors, means. `decisive` is the error that says the most about the
 * cause, and `last` is the error with which the rank ended. */
struct reading {
    enum error_class error_class;
    const struct known_error *known;
    const struct printed_error *decisive;
    const struct printed_error *last;
};

struct stream_reading {
    struct strv lines;
    struct printed_errors errors;
    bool is_stale; /* the rank has gone on in the other stream */
    struct reading reading;
};

static void list_named_ranks(const struct known_error *known, const char *message,
                             struct numbers *ranks)
{
    for (struct regex_match match = {0};
         known && known->ranks && regex_next(known->ranks, message, &match);)
        for (const char *at = match.group; at < match.group + match.length; at++)
            if (isdigit((unsigned char)*at) &&
                (at == match.group || !isdigit((unsigned char)at[-1])))
                numbers_add(ranks, (uint32_t)strtoul(at, NULL, 10));
}

static bool names_rank(const struct known_error *known, const char *message, uint32_t rank)
{
    struct numbers ranks = {0};
    bool names = false;
    list_named_ranks(known, message, &ranks);
    for (size_t i = 0; i < ranks.count; i++)
        names = names || ranks.items[i] == rank;
    numbers_free(&ranks);
    return names;
}

static struct reading read_error(struct printed_error *error, uint32_t rank)
{
    const char *message = buffer_text(&error->message);
    const struct known_error *known = known_errors_find(message, error->frame, NULL);
    while (names_rank(known, message, rank))
        known = known_errors_find(message, error->frame, known);
    return (struct reading){known ? known->error_class : ERROR_CLASS_OWN_ERROR, known, error,
                            error};
}

static bool is_explained(struct reading reading)
{
    return reading.known && !reading.known->is_vague;
}

/* The first exception of a chain tells whether the rank is a victim. Any exception of the chain may
 * tell what happened. */
static struct reading extend_chain(struct reading chain, struct reading next)
{
    if (chain.last->type && text_ends_with(chain.last->type, "ExceptionGroup"))
        return next;
    bool is_open = chain.error_class == ERROR_CLASS_OWN_ERROR && !is_explained(chain);
    if (is_open && next.known && (next.error_class == ERROR_CLASS_OWN_ERROR || chain.known))
        chain = next;
    chain.last = next.last;
    return chain;
}

/* For two errors that are not chained, with little between them. */
static struct reading combine(struct reading earlier, struct reading later)
{
    bool is_vague = later.known && later.known->is_vague;
    if (earlier.error_class == ERROR_CLASS_NONE)
        return later;
    if (later.decisive->is_ignored || later.error_class == ERROR_CLASS_NONE)
        return earlier;
    if (earlier.error_class == ERROR_CLASS_BLAMES_PEER) {
        bool says_more = later.error_class == ERROR_CLASS_BLAMES_PEER && !earlier.known->words &&
                         !earlier.known->ranks;
        return says_more ? later : earlier;
    }
    if (later.error_class == ERROR_CLASS_BLAMES_PEER && earlier.known && earlier.known->is_vague)
        return later;
    if (later.error_class == ERROR_CLASS_ABORTED)
        earlier.error_class = ERROR_CLASS_ABORTED;
    else if (later.error_class == ERROR_CLASS_BLAMES_PEER && !is_explained(earlier))
        earlier.error_class = ERROR_CLASS_OWN_THEN_PEER;
    else if (is_vague && is_explained(earlier))
        earlier.last = later.last;
    else if (later.error_class == ERROR_CLASS_OWN_ERROR &&
             (later.last->has_traceback || (is_explained(later) && !is_explained(earlier))))
        return later;
    return earlier;
}

static bool was_survived(struct reading reading, size_t lines_after)
{
    if (reading.error_class != ERROR_CLASS_OWN_ERROR)
        return lines_after > LINES_AFTER_LOST_PEER;
    return lines_after >
           (reading.last->has_traceback ? LINES_AFTER_TRACEBACK : LINES_AFTER_LOG_LINE);
}

static struct reading read_errors(const struct printed_errors *errors, uint32_t rank)
{
    struct reading whole = {0};
    for (size_t i = 0; i < errors->count; i++) {
        struct reading chain = read_error(&errors->items[i], rank);
        while (i + 1 < errors->count && errors->items[i + 1].is_chained)
            chain = extend_chain(chain, read_error(&errors->items[++i], rank));
        whole = combine(whole, chain);
        /* A lost peer counts for many lines if no error follows. Before another error, the lost
         * peer counts only as long as a traceback does. */
        size_t after = errors->items[i].lines_after;
        if (was_survived(whole, after) ||
            (i + 1 < errors->count && after > LINES_AFTER_TRACEBACK) || whole.decisive->is_ignored)
            whole = (struct reading){0};
    }
    return whole;
}

static size_t count_plain_lines(const struct stream_tail *tail, size_t length)
{
    struct strv lines = {0};
    size_t count = 0;
    length = min_size(length, tail->bytes.length);
    if (length)
        text_last_lines(
            &(struct buffer){tail->bytes.data + tail->bytes.length - length, length, length},
            LINES_AFTER_LOST_PEER, &lines);
    for (size_t i = 0; i < lines.count; i++)
        count += !line_is_remark(lines.items[i]);
    strv_free(&lines);
    return count;
}

/* Whether the rank went on working after the error. Programs often catch and print their own
 * errors, but seldom a known error. Status 0 suggests that the error was caught. */
static bool has_gone_on(const struct rank_evidence *evidence, enum stream stream,
                        struct reading reading)
{
    const struct stream_tail *other = &evidence->tails->streams[!stream];
    size_t newer_lines = stream == STREAM_ERR ? count_plain_lines(other, other->newer_length) : 0;
    if (stream == STREAM_ERR && evidence->has_advanced)
        return true;
    if (is_explained(reading) && evidence->wait_status)
        return count_plain_lines(other, other->much_later_length) ||
               newer_lines >= LINES_AFTER_TRACEBACK;
    if (!evidence->wait_status && !is_explained(reading) && reading.last &&
        (newer_lines || reading.last->lines_after > 1))
        return true;
    return count_plain_lines(other, other->later_length) ||
           newer_lines >= LINES_AFTER_UNKNOWN_ERROR;
}

static bool holds_traceback(const struct buffer *bytes)
{
    static const char sign[] = "Traceback (most";
    return bytes->length && memmem(bytes->data, bytes->length, sign, strlen(sign));
}

static struct stream_reading read_stream(const struct rank_evidence *evidence, enum stream stream)
{
    struct stream_reading result = {0};
    const struct buffer *bytes = &evidence->tails->streams[stream].bytes;

    /* Most ranks succeed, and their end must cost no time. */
    bool is_of_interest = evidence->wait_status || holds_traceback(bytes);
    text_last_lines(bytes, is_of_interest ? MOST_LINES_READ : LAST_LINES_SHOWN, &result.lines);
    if (!is_of_interest || result.lines.count == 0)
        return result;
    result.errors = printed_errors_find(&result.lines);
    result.reading = read_errors(&result.errors, evidence->rank);
    result.is_stale = has_gone_on(evidence, stream, result.reading);
    bool is_own = result.reading.error_class == ERROR_CLASS_OWN_ERROR;
    if ((is_own && result.is_stale) ||
        (result.reading.last && !evidence->wait_status && !result.reading.last->has_traceback))
        result.reading = (struct reading){0};
    return result;
}

static struct printed_errors list_raised(const json_t *chain)
{
    struct printed_errors errors = {0};
    for (size_t i = 0; i < json_array_size(chain); i++) {
        const json_t *raised = json_array_get(chain, i);
        struct printed_error *error = printed_errors_add(&errors);
        *error = (struct printed_error){.line = SIZE_MAX,
                                        .type = str_copy(json_text_at(raised, "type")),
                                        .has_traceback = true,
                                        .is_chained = i > 0,
                                        .frame = str_copy_or_null(json_string_value(
                                            json_array_get(json_object_get(raised, "frames"), 0)))};
        buffer_printf(&error->message, "%s: %s", error->type, json_text_at(raised, "message"));
        for (char *at = buffer_text(&error->message); (at = strchr(at, '\n'));)
            *at = ' ';
    }
    return errors;
}

/* NCCL and many loggers write to standard output. */
static struct reading read_output(const struct stream_reading *streams)
{
    struct reading errors = streams[STREAM_ERR].reading;
    struct reading output = streams[STREAM_OUT].reading;
    if (errors.error_class == ERROR_CLASS_NONE)
        return output;
    if (errors.known && errors.known->is_vague && is_explained(output))
        return (struct reading){output.error_class, output.known, output.decisive, errors.last};
    /* A logger's traceback on standard output comes before what the libraries print on the
     * way out. */
    bool was_logged = output.error_class == ERROR_CLASS_OWN_ERROR && output.last->has_traceback &&
                      !errors.last->has_traceback;
    return was_logged ? combine(output, errors) : errors;
}

/* The output may explain the exception: by a line before it, or by a library's words about
 * a peer. */
static struct reading prefer_exception(const struct rank_evidence *evidence, struct reading raised,
                                       struct reading printed)
{
    if (!raised.last || (evidence->exception_state == EXCEPTION_HANDLED && printed.last))
        return printed;
    if (is_explained(raised) || !printed.last)
        return raised;
    bool is_earlier_cause = printed.decisive != printed.last && is_explained(printed);
    if (raised.known ? is_explained(printed)
                     : is_earlier_cause && printed.last->type &&
                           text_equal(printed.last->type, raised.last->type))
        return (struct reading){printed.error_class, printed.known, printed.decisive, raised.last};
    return raised;
}

/* NCCL's watchdog ends a victim with abort(), and rankrun ends ranks with SIGTERM or SIGKILL. Any
 * other signal has cut the rank short. */
static bool was_cut_short(const struct rank_evidence *evidence)
{
    int number = WIFSIGNALED(evidence->wait_status) ? WTERMSIG(evidence->wait_status) : 0;
    return number && number != SIGABRT && number != SIGTERM && !evidence->was_forced &&
           evidence->exception_state != EXCEPTION_UNCAUGHT;
}

/* Digits are left out, so that one error has the same signature in every rank. */
static uint32_t signature_of(const char *text)
{
    struct buffer letters = {0};
    for (; *text && letters.length < SIGNED_LETTERS; text++)
        if (!isdigit((unsigned char)*text))
            buffer_add(&letters, text, 1);
    uint32_t signature =
        letters.length ? (uint32_t)digest_bytes(letters.data, letters.length) | 1 : 0;
    buffer_free(&letters);
    return signature;
}

static struct last_error describe(struct reading reading, const struct strv *error_lines)
{
    struct last_error error = {.error_class = reading.error_class,
                               .known_error = known_errors_number(reading.known)};
    if (!reading.last) {
        error.signature =
            error_lines->count ? signature_of(error_lines->items[error_lines->count - 1]) : 0;
        return error;
    }
    const char *message = reading.decisive->message.data ? reading.decisive->message.data : "";
    error.exception = str_copy_or_null(reading.last->type);
    error.signature = signature_of(message);
    const char *origin = strstr(message, " Exception raised from ");
    struct buffer line = {0};
    text_add_printable(
        &line, message,
        min_size(LONGEST_DECISIVE_LINE, origin ? (size_t)(origin - message) : strlen(message)));
    error.decisive_line = buffer_take(&line);
    list_named_ranks(reading.known, message, &error.named_ranks);
    error.named_ranks.count = min_size(error.named_ranks.count, MOST_NAMED_RANKS);
    if (reading.error_class == ERROR_CLASS_BLAMES_PEER)
        error.peer_address = regex_capture(
            "(?:peer|error|timeout|closed|from|to) \\[?([0-9a-fA-F.:]{3,})(?:\\]:|<)\\d", message);
    return error;
}

static struct marked_lines mark(const struct stream_reading *stream, struct reading printed)
{
    const struct printed_error *first = stream->errors.items;
    struct marked_lines marked = {&stream->lines, SIZE_MAX, SIZE_MAX};
    for (size_t i = 0; first && i < stream->errors.count; i++) {
        marked.decisive = printed.decisive == &first[i] ? first[i].line : marked.decisive;
        marked.last = printed.last == &first[i] ? first[i].line : marked.last;
    }
    return marked;
}

static void choose_lines(const struct stream_reading *streams, struct reading printed,
                         struct strv *lines)
{
    struct marked_lines output = mark(&streams[STREAM_OUT], printed);
    struct marked_lines errors = mark(&streams[STREAM_ERR], printed);
    bool is_in_output =
        errors.last == SIZE_MAX &&
        (output.last != SIZE_MAX || streams[STREAM_ERR].is_stale || errors.lines->count == 0);
    last_lines_choose(is_in_output ? errors : output, is_in_output ? output : errors, lines);
}

struct last_error last_error_read(const struct rank_evidence *evidence)
{
    struct stream_reading streams[] = {read_stream(evidence, STREAM_OUT),
                                       read_stream(evidence, STREAM_ERR)};
    struct printed_errors raised = list_raised(evidence->exception);
    struct reading printed = read_output(streams);
    struct reading reading =
        prefer_exception(evidence, read_errors(&raised, evidence->rank), printed);
    if (was_cut_short(evidence))
        reading = (struct reading){0};

    struct last_error error = describe(reading, &streams[STREAM_ERR].lines);
    /* An exception that is being handled is shown, but is not yet an error. */
    if (!printed.last && evidence->exception_state == EXCEPTION_HANDLED &&
        error.error_class == ERROR_CLASS_OWN_ERROR)
        error.error_class = error.known_error = 0;
    error.is_uncaught = raised.count && evidence->exception_state == EXCEPTION_UNCAUGHT;
    choose_lines(streams, printed, &error.lines);
    if (reading.last && reading.last->line == SIZE_MAX)
        last_lines_add_exception(evidence->exception,
                                 evidence->exception_state == EXCEPTION_HANDLED, &error.lines);
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        strv_free(&streams[i].lines);
        printed_errors_free(&streams[i].errors);
    }
    printed_errors_free(&raised);
    return error;
}
