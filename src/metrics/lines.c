#include "metrics/lines.h"

#include "base/mem.h"
#include "metrics/scan.h"

#include <ctype.h>

enum { ESCAPE = '\033', LONGEST_LABEL = 120 };

static size_t strip_colours(char *text, size_t length)
{
    char *out = memchr(text, ESCAPE, length);
    if (!out)
        return length;
    for (const char *at = out; *at;) {
        if (*at != ESCAPE) {
            *out++ = *at++;
            continue;
        }
        at++;
        if (*at == '[' || *at == '(')
            at += 1 + strspn(at + 1, "0123456789;:?");
        at += *at != '\0';
    }
    *out = '\0';
    return (size_t)(out - text);
}

/* Open MPI's [1,0]<stdout>:, Horovod's [0]<stdout>:, torchrun's [default0]:, Hydra's [0], and our
 * own [0] and [node1:0]. Returns what follows it, or NULL. */
static const char *read_bracket(const char *text, size_t length, uint64_t *rank, bool *is_weak)
{
    const char *close = memchr(text, ']', min_size(length, LONGEST_LABEL));
    const char *digits = close;
    if (!close || !scan_whole_back(text, &digits, rank))
        return NULL;
    const char *rest = close + 1;
    if (scan_text(&rest, "<stdout>:") || scan_text(&rest, "<stderr>:"))
        return rest;
    size_t name_length = (size_t)(digits - text);
    if (*text != '[' || memchr(text, ' ', name_length))
        return NULL;
    bool is_named = isalpha((unsigned char)text[1]);
    if (is_named && scan_text(&rest, ":"))
        return rest;
    *is_weak = !is_named;
    return (is_named ? digits[-1] == ':' : name_length == 1) && scan_text(&rest, " ") ? rest : NULL;
}

static void read_label(struct line *line)
{
    uint64_t rank = 0;
    const char *rest = line->text + strspn(line->text, " ");
    bool is_weak = scan_whole(&rest, &rank) && scan_text(&rest, ": "); /* srun's */
    if (!is_weak)
        rest = read_bracket(line->text, line->length, &rank, &is_weak);
    if (!rest || rank >= MOST_LABELLED_RANKS)
        return;
    line->length -= (size_t)(rest - line->text);
    line->text = rest;
    line->rank = (uint32_t)rank;
    line->has_weak_label = is_weak;
}

static void end_line(struct splitter *splitter, char ending)
{
    struct line *line = &splitter->line;
    if (!splitter->is_redrawn)
        *line = (struct line){.rank = NO_RANK};
    if (splitter->length && splitter->length <= LONGEST_LINE) {
        splitter->text[splitter->length] = '\0';
        line->text = splitter->text;
        line->length = strip_colours(splitter->text, splitter->length);
        line->may_be_cut = !ending;
        if (splitter->may_have_labels)
            read_label(line);
        splitter->take(splitter->context, line);
    }
    splitter->length = 0;
    splitter->is_redrawn = ending == '\r';
}

static void add(struct splitter *splitter, const char *bytes, size_t length)
{
    if (splitter->length + length <= LONGEST_LINE)
        memcpy(splitter->text + splitter->length, bytes, length);
    splitter->length += length;
}

struct splitter *splitter_create_for_stream(void (*take)(void *context, const struct line *line),
                                            void *context)
{
    struct splitter *splitter = mem_array(1, sizeof *splitter);
    splitter->take = take;
    splitter->context = context;
    splitter->decoding.has_begun = true;
    return splitter;
}

void splitter_feed(struct splitter *splitter, const char *bytes, size_t length)
{
    struct buffer decoded = {0};
    if (!splitter->decoding.has_begun || splitter->decoding.encoding) {
        buffer_add(&decoded, bytes, length);
        text_decode(&decoded, &splitter->decoding);
        bytes = buffer_text(&decoded);
        length = decoded.length;
    }
    const char *end = bytes + length;
    while (bytes < end) {
        size_t plain = strcspn(bytes, "\n\r");
        add(splitter, bytes, plain);
        bytes += plain;
        if (*bytes)
            end_line(splitter, *bytes);
        else if (bytes < end)
            add(splitter, "\x7f", 1); /* so that digits on both sides make no number */
        bytes++;
    }
    buffer_free(&decoded);
}

void splitter_finish(struct splitter *splitter)
{
    end_line(splitter, '\0');
}

bool splitter_holds_whole_bar(const struct splitter *splitter)
{
    size_t length = splitter->length <= LONGEST_LINE ? splitter->length : 0;
    while (length && splitter->text[length - 1] == ' ')
        length--;
    return length && splitter->text[length - 1] == ']' && memchr(splitter->text, '[', length) &&
           memchr(splitter->text, '/', length);
}
