/* The agent's ends of a rank's standard streams. */
#pragma once

#include "base/spool.h"
#include "link/channel.h"

typedef void output_fn(void *context, const struct output *output);

/* Carries one output stream to the controller, as far as its credit goes. Without credit the
 * stream is not read, so the rank waits. While the controller is suspended or cut off, the output
 * goes to a spool on disk instead. */
struct rank_output {
    struct channel *channel;
    uint32_t rank;
    uint32_t stream;
    int64_t credit;
    void (*spool_changed)(void *context); /* the spool has become empty, or full */
    void (*read)(void *context, enum stream stream, struct bytes bytes); /* a NUL follows them */
    void *owner;
    bool may_spool;
    struct event *readable; /* NULL once closed */
    struct spool spool;
    output_fn *divert; /* unless NULL, it gets the output in place of the channel */
    void *context;
};

/* The fields up to `may_spool` are filled in first. Takes over the descriptor. */
void rank_output_open(struct rank_output *output, int fd);
void rank_output_grant(struct rank_output *output, int64_t amount);
void rank_output_allow_spooling(struct rank_output *output, bool may_spool);
/* Empties the pipe now, even without credit: a rank's last words precede its exit. */
void rank_output_drain(struct rank_output *output);
/* Adds text as if the rank had written it, after what is in the pipe. */
void rank_output_insert(struct rank_output *output, const char *text);
/* Sends the end of the spool without credit, after a line that says how much is left out. */
void rank_output_cut_spool(struct rank_output *output, const char *why);
/* Closes the pipe. What is in the spool is still sent. */
void rank_output_close(struct rank_output *output);

/* Carries the controller's standard input to a rank. */
struct rank_stdin {
    struct channel *channel;
    struct bufferevent *pipe; /* NULL once closed */
    uint32_t unreceipted;     /* bytes for which no MSG_INPUT_TAKEN has been sent yet */
    int unread_fd;            /* the pipe's other end, which outlasts the rank; or -1 */
};

/* The first field is filled in, and the last is -1. Takes over the end for writing. */
void rank_stdin_open(struct rank_stdin *input, const int ends[2]);
/* No bytes means end of file. */
void rank_stdin_write(struct rank_stdin *input, struct bytes bytes);
/* Answers MSG_RECLAIM_INPUT. */
void rank_stdin_reclaim_line(const struct rank_stdin *input);
void rank_stdin_close(struct rank_stdin *input);
