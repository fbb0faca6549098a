#include "bench/report/markup.h"

#include "base/text.h"

#include <ctype.h>

void markup_add_plain(struct buffer *out, const char *text)
{
    size_t first = out->length;
    text_add_printable(out, text, strlen(text));
    for (size_t i = first; i < out->length; i++)
        if (iscntrl((unsigned char)out->data[i]))
            out->data[i] = ' ';
}

static void add_escaped(struct buffer *out, const char *text, const char *special,
                        void (*escape)(struct buffer *out, const char *at))
{
    struct buffer plain = {0};
    markup_add_plain(&plain, text);
    for (const char *at = buffer_text(&plain); *at; at++) {
        if (text_starts_with(at, "\xef\xbf\xbe") || text_starts_with(at, "\xef\xbf\xbf"))
            at += 2; /* valid UTF-8, but no character, and fatal to XML */
        else if (strchr(special, *at))
            escape(out, at);
        else
            buffer_add(out, at, 1);
    }
    buffer_free(&plain);
}

static void add_entity(struct buffer *out, const char *at)
{
    buffer_printf(out, "&#%d;", *at);
}

static void add_backslashed(struct buffer *out, const char *at)
{
    if (strchr("<>&", *at))
        add_entity(out, at);
    else
        buffer_printf(out, "\\%c", *at);
}

static void add_doubled(struct buffer *out, const char *at)
{
    buffer_printf(out, "%c%c", *at, *at);
}

void markup_add_xml(struct buffer *out, const char *text)
{
    add_escaped(out, text, "<>&\"'", add_entity);
}

void markup_add_markdown(struct buffer *out, const char *text)
{
    add_escaped(out, text, "\\`*_[]<>&|~$#", add_backslashed);
}

void markup_add_csv(struct buffer *out, const char *text)
{
    const char *first = text + strspn(text, " \t\r\n");
    bool is_formula = *first && strchr("=+-@", *first);
    buffer_add_text(out, is_formula ? "\"'" : "\"");
    add_escaped(out, text, "\"", add_doubled);
    buffer_add_text(out, "\"");
}

size_t markup_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}
