#include "supervise/symptoms.h"

#include "base/text.h"

#include <signal.h>
#include <sys/wait.h>

/* A data loader's HTTP client has lost connections too, so a line needs one of each. */
static const char *const libraries[] = {
    "gloo",    "Gloo", "NCCL", "nccl",    "c10d",  "TCPStore", "torch.distributed",
    "Horovod", "UCX",  "ucx",  "btl_tcp", "MPIDI", NULL};
static const char *const complaints[] = {
    "closed by peer",
    "reset by peer",
    "closed by remote peer",
    "remote process exited",
    "was likely closed",
    "has been shut down",
    "Broken pipe",
    "Timed out",
    "timed out",
    "operation timeout",
    "Read timeout",
    "reset by remote peer",
    NULL,
};

static const char *const aborts[] = {"application called MPI_Abort", "MPI_ABORT was invoked", NULL};

/* NCCL's watchdog ends a victim with abort(); no other signal is a rank's own reaction. */
static bool chose_to_end(int wait_status)
{
    return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGABRT : wait_status != 0;
}

enum symptom symptoms_read(const struct buffer *errors, int wait_status)
{
    struct strv lines = {0};
    text_last_lines(errors, SIZE_MAX, &lines);
    enum symptom symptom = SYMPTOM_NONE;
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        if (strstr(line, "Traceback (most recent call last)"))
            symptom = SYMPTOM_OWN_ERROR;
        else if (text_holds_any(line, aborts) && symptom != SYMPTOM_BLAMES_PEER)
            symptom = SYMPTOM_ABORTED;
        else if (text_holds_any(line, libraries) && text_holds_any(line, complaints))
            symptom = SYMPTOM_BLAMES_PEER;
    }
    strv_free(&lines);
    bool stopped_by_us = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGTERM;
    return symptom != SYMPTOM_BLAMES_PEER || chose_to_end(wait_status) || stopped_by_us
               ? symptom
               : SYMPTOM_NONE;
}
