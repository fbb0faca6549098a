#include "supervise/symptoms.h"

#include "base/text.h"

/* Enough for the lines that NCCL and the C++ runtime add after the error itself. */
enum { LINES_READ = 6 };

static const char *const peer_gone[] = {
    "Connection closed by peer",        /* Gloo */
    "Connection reset by peer",         /* Gloo, the TCP store */
    "Connection closed by remote peer", /* NCCL */
    "remote process exited",            /* NCCL */
    "Connection was likely closed",     /* the TCP store */
    "Horovod has been shut down",
    NULL,
};

bool symptoms_blame_peer(const struct buffer *errors)
{
    struct strv lines = {0};
    text_last_lines(errors, LINES_READ, &lines);
    bool blames = false;
    for (size_t i = 0; i < lines.count; i++) {
        /* A traceback after such a message is a new and separate error. */
        if (text_starts_with(lines.items[i], "Traceback ("))
            blames = false;
        blames = blames || text_holds_any(lines.items[i], peer_gone);
    }
    strv_free(&lines);
    return blames;
}
