#include "agent/warning.h"

#include <stdarg.h>

void warning_send(struct channel *channel, const char *format, ...)
{
    struct buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    channel_send(channel, &(struct message){.type = MSG_WARNING, .reason = buffer_text(&text)});
    buffer_free(&text);
}
