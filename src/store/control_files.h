/* How ps, top, attach and stop reach a run: through files in the run's directory.
 *
 * That needs no port and no process id, and works from any host that shares the directory, as a
 * login node does with a submitted job. Only the run's own user can write requests. */
#pragma once

#include "base/worker.h"

#define CONTROL_FILES_NAME ".mailbox"
#define ASK_PING "ping"
#define ASK_RANKS "ranks"
#define ASK_STACKS "stacks"
#define ASK_STOP "stop"
#define ASK_TOP "top"
/* The body of this request has `rank`, which may be null, and maybe a `line` for that rank's
 * debugger. */
#define ASK_DEBUGGER "debugger"

/* The controller's side. The owner sets the first two fields, and zeroes the others. */
struct control_files {
    /* A request's name starts with what it asks. Its body is "", or one line of JSON. */
    void (*received)(void *context, const char *request, const char *body);
    void *context;
    char *path;
    struct event *timer;
    struct worker look;
    bool was_made;
    millis hurry_until; /* someone is typing at a debugger */
};

void control_files_open(struct control_files *control_files, const char *run_directory);
void control_files_answer(const struct control_files *control_files, const char *request,
                          const char *text);
void control_files_close(struct control_files *control_files);

/* The asker's side. */
struct control_request {
    char *box;
    char *name;
    const char *body; /* borrowed; may be NULL */
    enum {
        CONTROL_REQUEST_UNSENT,
        CONTROL_REQUEST_SENT,
        CONTROL_REQUEST_ANSWERED,
        CONTROL_REQUEST_REFUSED
    } state;
    int error; /* the errno, if the request was refused */
    struct buffer answer;
};

struct control_request control_request_create(const char *run_directory, const char *question);
/* Sends the requests, and blocks until each is answered or refused, or the time is up. */
void control_requests_exchange(struct control_request *requests, size_t count, millis patience);
/* Also withdraws the request, if the controller has not taken it. */
void control_request_free(struct control_request *request);
