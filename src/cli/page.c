#include "cli/page.h"

#include <stdbool.h>

enum { CONTINUED_TERM_COLUMN = 6, TEXT_COLUMN = 30, PAGE_WIDTH = 80 };

/* The line has `column` letters already. The text starts at `margin`, on every line. */
static void add_wrapped(struct buffer *page, size_t column, size_t margin, const char *text)
{
    for (bool first = true; *text; first = false) {
        size_t length = strcspn(text, " ");
        if (first ? column && column + 1 >= margin : column + 1 + length > PAGE_WIDTH) {
            buffer_add_text(page, "\n");
            column = 0;
        }
        size_t gap = column <= margin ? margin - column : 1;
        buffer_printf(page, "%*s%.*s", (int)gap, "", (int)length, text);
        column += gap + length;
        text += length + (text[length] == ' ');
    }
    buffer_add_text(page, "\n");
}

void page_add_entry(struct buffer *page, const char *term, const char *text)
{
    size_t indent = 2;
    const char *bar = NULL;
    /* Only a list of choices can be wider than the page. */
    while (indent + strlen(term) > PAGE_WIDTH && (bar = memrchr(term, '|', PAGE_WIDTH - indent))) {
        buffer_printf(page, "%*s%.*s\n", (int)indent, "", (int)(bar + 1 - term), term);
        term = bar + 1;
        indent = CONTINUED_TERM_COLUMN;
    }
    buffer_printf(page, "%*s%s", (int)indent, "", term);
    add_wrapped(page, indent + strlen(term), TEXT_COLUMN, text);
}

static void add_heading(struct buffer *page, const char *title)
{
    buffer_printf(page, "\n%s:\n", title);
}

static void add_paragraph(struct buffer *page, const char *text)
{
    buffer_add_text(page, "\n");
    add_wrapped(page, 0, 0, text);
}

static void add_example(struct buffer *page, const char *purpose, const char *line)
{
    buffer_printf(page, "  # %s\n  %s\n", purpose, line);
}

const struct page_format page_for_terminal = {add_heading, add_paragraph, add_example,
                                              page_add_entry};
