#include "cli/page.h"

#include <stdbool.h>

enum { TEXT_COLUMN = 30, PAGE_WIDTH = 80 };

void page_add_entry(struct buffer *page, const char *term, const char *text)
{
    buffer_printf(page, "  %s", term);
    size_t column = 2 + strlen(term);
    for (bool first = true; *text; first = false) {
        size_t length = strcspn(text, " ");
        if (first ? column >= TEXT_COLUMN - 1 : column + 1 + length > PAGE_WIDTH) {
            buffer_add_text(page, "\n");
            column = 0;
        }
        size_t gap = column < TEXT_COLUMN ? TEXT_COLUMN - column : 1;
        buffer_printf(page, "%*s%.*s", (int)gap, "", (int)length, text);
        column += gap + length;
        text += length + (text[length] == ' ');
    }
    buffer_add_text(page, "\n");
}
