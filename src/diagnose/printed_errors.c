#include "diagnose/printed_errors.h"

#include "base/mem.h"
#include "base/regex.h"
#include "base/text.h"
#include "diagnose/known_errors.h"

#include <ctype.h>
#include <stdlib.h>

// clang-format off
/* Before a line: a data loader's NUL, PyTorch's [rank0]:, and an exception group's margin. */
static const char label[] = "^(?:\\\\x00)*(?:\\[rank\\d+\\]: ?)?(?: +[|+](?: |$))?";
static const char traceback_opening[] = "Traceback \\(most recent call last\\)";
static const char python_frame[] = "^[ >]*File \".*\", line \\d+(?:, in |$)";
static const char chain_link[] = "During handling of the above exception|The above exception was the direct cause|^ *\\+-[-+]-{5}";
static const char exception_line[] = "^(?:[A-Za-z_][\\w.<>]*)(?=:|$)";
static const char bare_exception[] = "^[\\w.]*(?:Error|Exception)(?=: )";
static const char fatal_opening[] = "^terminate called|^F\\d{4} |: F \\S+:\\d+\\] ";
static const char log_label[] = "^\\[?(?:[EFIW]\\d{3,4} |[EFIW] \\S+:\\d|\\d{4}-\\d\\d-\\d\\d|\\d\\d:\\d\\d:\\d\\d)|^\\S+:\\d+:\\d+ \\[\\d+\\] ";
static const char warning[] = "(?:^|\\[|: )W(?:\\d{3,4} | \\S+:\\d+\\])|(?<!NCCL )\\bWARN(?:ING)?\\b|(?:Warning|\\bwarning)[:\\]]";
static const char note[] = "NCCL INFO|[Rr]etrying|will retry|[Ss]kipping|^ +warnings\\.warn\\(";
static const char native_frame[] =
    "^(?:\\[rank\\d+\\]: ?)?(?:frame #\\d+: | *#\\d+ +\\S| +@ +(?:0x|\\.\\.\\.)|\\[\\S+:\\d+\\] \\[ ?\\d+\\] | *\\d+ +0x[0-9a-f]{8}"
    "|  File \".*\", line \\d+ in |  Binary file |(?:Current t|T)hread 0x|Extension modules: )";
// clang-format on

enum { MOST_MESSAGE_LINES = 16 };

struct reader {
    struct printed_errors errors;
    enum { OUTSIDE, IN_FRAMES, IN_MESSAGE } place;
    char *prefix; /* that a logger has put before the last traceback's opening */
    char *frame;
    size_t message_lines;
    bool is_chained; /* these two are about the next error */
    bool is_ignored;
};

bool line_is_warning(const char *line)
{
    return regex_matches(warning, line);
}

bool line_is_remark(const char *line)
{
    return line_is_warning(line) || regex_matches(note, line);
}

bool line_is_native_frame(const char *line)
{
    return regex_matches(native_frame, line);
}

struct printed_error *printed_errors_add(struct printed_errors *errors)
{
    errors->items = mem_grow(errors->items, errors->count, sizeof *errors->items);
    return &errors->items[errors->count++];
}

/* The numbers in a prefix, such as the time, may differ from line to line. */
static const char *without_prefix(const char *line, const char *prefix)
{
    static const char digits[] = "0123456789";
    const char *rest = line;
    while (prefix && *prefix && *rest) {
        bool are_numbers = isdigit((unsigned char)*prefix) && isdigit((unsigned char)*rest);
        if (!are_numbers && *prefix != *rest)
            return line;
        rest += are_numbers ? strspn(rest, digits) : 1;
        prefix += are_numbers ? strspn(prefix, digits) : 1;
    }
    return rest;
}

static void begin_error(struct reader *reader, size_t index, const char *line, char *type)
{
    struct printed_error *error = printed_errors_add(&reader->errors);
    bool has_traceback = reader->place == IN_FRAMES;
    *error = (struct printed_error){.line = index,
                                    .type = type,
                                    .frame = has_traceback ? str_copy_or_null(reader->frame) : NULL,
                                    .has_traceback = has_traceback,
                                    .is_chained = reader->is_chained && has_traceback,
                                    .is_ignored = reader->is_ignored};
    buffer_add_text(&error->message, line);
    reader->place = IN_MESSAGE;
    reader->message_lines = 0;
    reader->is_chained = reader->is_ignored = false;
}

/* A data loader and a distributed checkpoint quote a traceback inside their exception's message. */
static bool read_opening(struct reader *reader, const char *line)
{
    struct regex_match opening = {0};
    if (regex_next(traceback_opening, line, &opening)) {
        bool is_quoted = text_starts_with(line, "Original ") || strstr(line, ": (RANK ");
        reader->is_chained = reader->is_chained || is_quoted;
        str_replace(&reader->prefix, str_slice(line, (size_t)(opening.group - line)));
        str_replace(&reader->frame, NULL);
    } else if (regex_matches(python_frame, line)) {
        str_replace(&reader->frame, str_copy(line));
    } else {
        return false;
    }
    reader->place = IN_FRAMES;
    reader->message_lines = 0;
    return true;
}

static bool continues_message(struct reader *reader, size_t index, const char *line)
{
    struct printed_error *error = &reader->errors.items[reader->errors.count - 1];
    if (reader->message_lines++ == MOST_MESSAGE_LINES || regex_matches(log_label, line) ||
        regex_matches(bare_exception, line) || regex_matches(fatal_opening, line) ||
        line_is_warning(line))
        return false;
    if (text_starts_with(line, "  what():"))
        error->line = index;
    buffer_printf(&error->message, " %s", line + strspn(line, " \t"));
    return true;
}

static void read_other_line(struct reader *reader, size_t index, const char *line)
{
    bool is_remark = line_is_remark(line);
    char *type = regex_capture(bare_exception, line);
    if (reader->place == IN_MESSAGE && !continues_message(reader, index, line))
        reader->place = OUTSIDE;
    const struct known_error *known = *line == ' ' ? NULL : known_errors_find(line, NULL, NULL);
    /* Horovod names the ranks that it waits for only in a warning. */
    bool is_error = type || regex_matches(fatal_opening, line) ||
                    (known && (!is_remark || (known->ranks && line_is_warning(line))));
    if (reader->place == OUTSIDE && is_error) {
        begin_error(reader, index, line, type);
        return;
    }
    free(type);
    if (reader->errors.count && !is_remark)
        reader->errors.items[reader->errors.count - 1].lines_after++;
}

static void read_line(struct reader *reader, size_t index, const char *whole)
{
    const char *line = without_prefix(regex_skip(label, whole), reader->prefix);
    if (!*line || line_is_native_frame(line) || read_opening(reader, line))
        return;
    if (regex_matches(chain_link, line) || text_starts_with(line, "Exception ignored ") ||
        text_starts_with(line, "Error in atexit")) {
        reader->is_chained = regex_matches(chain_link, line);
        reader->is_ignored = !reader->is_chained;
        reader->place = OUTSIDE;
        return;
    }
    char *type = reader->place == IN_FRAMES ? regex_capture(exception_line, line) : NULL;
    /* Frames and their source are indented or boxed. Another thread's line may come
     * between them. */
    bool is_frame = reader->place == IN_FRAMES &&
                    (!isalnum((unsigned char)*line) || text_starts_with(line, "File ")) &&
                    *line != '[';
    if (type)
        begin_error(reader, index, line, type);
    else if (!is_frame && reader->place == IN_FRAMES &&
             reader->message_lines++ > MOST_MESSAGE_LINES)
        reader->place = OUTSIDE;
    else if (reader->place != IN_FRAMES)
        read_other_line(reader, index, line);
}

struct printed_errors printed_errors_find(const struct strv *lines)
{
    struct reader reader = {0};
    for (size_t i = 0; i < lines->count; i++)
        read_line(&reader, i, lines->items[i]);
    if (reader.place == IN_FRAMES) /* the rank was stopped before it had printed the rest */
        begin_error(&reader, lines->count - 1, "", NULL);
    free(reader.prefix);
    free(reader.frame);
    return reader.errors;
}

void printed_errors_free(struct printed_errors *errors)
{
    for (size_t i = 0; i < errors->count; i++) {
        free(errors->items[i].type);
        free(errors->items[i].frame);
        buffer_free(&errors->items[i].message);
    }
    free(errors->items);
    *errors = (struct printed_errors){0};
}
