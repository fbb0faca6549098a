#include "base/text_decode.h"

#include "base/text.h"

#include <errno.h>
#include <iconv.h>
#include <stdint.h>

static void convert(struct buffer *text, struct text_decoding *decoding)
{
    iconv_t converter = iconv_open("UTF-8//IGNORE", decoding->encoding);
    if ((intptr_t)converter == -1)
        return;
    struct buffer saved = {0};
    buffer_add(&saved, decoding->unfinished, decoding->unfinished_length);
    buffer_add(&saved, text->data, text->length);
    char *in = saved.data;
    size_t in_left = saved.length;
    size_t room = 2 * in_left;
    text->length = 0;
    char *out = buffer_reserve(text, room);
    /* glibc stops at the end of each of its own blocks in which it has ignored something. */
    while (iconv(converter, &in, &in_left, &out, &room) == SIZE_MAX && errno == EILSEQ &&
           in_left >= sizeof decoding->unfinished)
        continue;
    iconv_close(converter);
    text->length = (size_t)(out - text->data);
    decoding->unfinished_length = min_size(in_left, sizeof decoding->unfinished);
    memcpy(decoding->unfinished, in, decoding->unfinished_length);
    buffer_free(&saved);
}

void text_decode(struct buffer *text, struct text_decoding *decoding)
{
    static const char mark[] = "\xef\xbb\xbf";
    struct text_decoding whole = {0};
    decoding = decoding ? decoding : &whole;
    if (!decoding->has_begun && text_starts_with(buffer_text(text), "\xff\xfe"))
        decoding->encoding = "UTF-16LE";
    if (!decoding->has_begun && text_starts_with(buffer_text(text), "\xfe\xff"))
        decoding->encoding = "UTF-16BE";
    decoding->has_begun = true;
    if (decoding->encoding && text->length)
        convert(text, decoding);
    size_t kept = 0;
    for (const char *at = buffer_text(text); at < text->data + text->length;) {
        if (*at == *mark && text_starts_with(at, mark))
            at += strlen(mark);
        else
            text->data[kept++] = *at++;
    }
    text->length = kept;
}
