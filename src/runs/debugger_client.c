#include "runs/debugger_client.h"

#include "job/bounds.h"
#include "output/notes.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define ANSWER_PATIENCE (15 * SECOND)
enum { LONGEST_TYPED = 8 << 10 };

static size_t measure_line(const struct debugger_client *client)
{
    const struct buffer *typed = &client->typed;
    const char *end = typed->length ? memchr(typed->data, '\n', typed->length) : NULL;
    if (end)
        return (size_t)(end - typed->data) + 1;
    return typed->length >= LONGEST_TYPED ? typed->length : 0;
}

/* Returns whether it has read anything. */
static bool read_input(struct debugger_client *client, millis longest)
{
    struct buffer *typed = &client->typed;
    bool wants_more = !client->has_input_ended && !measure_line(client);
    if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, wants_more, (int)longest) <= 0)
        return false;
    size_t room = LONGEST_TYPED - typed->length;
    ssize_t got = read(STDIN_FILENO, buffer_reserve(typed, room), room);
    typed->length += got > 0 ? (size_t)got : 0;
    client->has_input_ended = got <= 0;
    if (got <= 0 && typed->length)
        buffer_add_text(typed, "\n");
    return got > 0;
}

/* NULL if the run does not answer. */
static json_t *ask(const struct debugger_client *client, struct known_run *run, size_t length)
{
    char *line = str_slice(length ? client->typed.data : "", length);
    struct buffer body = {0};
    json_append(&body, json_pack("{s:o, s:s?, s:o}", "rank",
                                 client->rank == NO_RANK ? json_null() : json_integer(client->rank),
                                 "role", client->role, "line", json_text(line)));
    json_t *answer = registry_ask(run, ASK_DEBUGGER, buffer_text(&body), ANSWER_PATIENCE);
    buffer_free(&body);
    free(line);
    return answer;
}

bool debugger_client_serve(struct debugger_client *client, struct known_run *run, millis longest)
{
    bool is_terminal = isatty(STDIN_FILENO);
    /* A background job would be stopped for reading. */
    bool may_read = !is_terminal || tcgetpgrp(STDIN_FILENO) == getpgrp();
    if (!may_read)
        poll(NULL, 0, (int)longest);
    bool has_read = may_read && read_input(client, longest);
    size_t length = measure_line(client);
    bool is_last = !length && client->has_input_ended && (client->has_sent || is_terminal);
    if (!length && !is_last)
        return false;
    json_t *answer = is_last && is_terminal ? NULL : ask(client, run, length);
    bool is_prompting = json_is_true(json_object_get(answer, "is_prompting"));
    bool is_stopped = json_is_true(json_object_get(answer, "is_stopped"));
    /* Piped commands wait for the next breakpoint. A line typed at a terminal is dropped instead,
     * because running it later would surprise the user. */
    bool is_dropped = length && (is_terminal ? !is_stopped : !answer && registry_is_running(run));
    if (is_dropped)
        note_print(LEVEL_WARNING,
                   answer ? "no debugger is waiting for that line; Ctrl-C leaves the run going"
                          : "the run does not answer, so that line may be lost");
    if (is_prompting || is_dropped)
        buffer_drop_front(&client->typed, length);
    client->was_not_stopped = answer && !is_stopped;
    client->has_sent = client->has_sent || is_prompting;
    client->is_done = is_last && (is_prompting || !is_stopped);
    json_decref(answer);
    return has_read && is_terminal;
}

void debugger_client_free(struct debugger_client *client)
{
    buffer_free(&client->typed);
}
