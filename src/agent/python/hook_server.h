/* The agent's end of the Python hook.
 *
 * Each Python that loads the hook connects to one Unix socket, and writes lines of JSON.
 * The keys are:
 *   thread        the id of the hook's thread, which only a program with a framework gets
 *   progress      the rank has entered a collective
 *   uncaught      a chain of exceptions, the oldest first, each with type, message and frames
 *   collectives   objects with the fields of struct collective
 *   stack         the main thread's frames, with `handling` for a chain that the thread is handling
 *   world_of_one  a framework's name, with `remedy`
 *   figures       a line with the step and the loss, for a program that prints none
 *   training_bar  the length of a bar that is to be the training's
 *   arrivals      the fields of struct arrivals, with the hook's own clock, and maybe a `profile`
 * Any other line is part of a dump by faulthandler.
 *
 * The agent asks the hook's thread with lines: "stack", or "arrivals MOST IS_PROFILED". Where the
 * hook has no thread, SIGWINCH asks for the stack.
 *
 * A debugger has a connection of its own, on which the agent writes what the user types. Its keys:
 *   printed       text for the rank's standard output
 *   stopped       it has stopped the program at that place
 *   prompting     it waits for a line
 *   resumed       it has let the program go on */
#pragma once

#include "diagnose/last_error.h"
#include "link/channel.h"

#include <sys/queue.h>

struct hook_server;

/* What the hook has said of one rank. Other files only read it, and set its callbacks. */
struct rank_hook {
    uint32_t rank;
    pid_t root; /* the process that the agent has started; 0 unless attached */
    struct hook_server *server;
    LIST_HEAD(, hook_connection) connections; /* a script may run several Pythons */
    LIST_ENTRY(rank_hook) others;
    bool is_stopping; /* the rank has been asked to stop */

    /* Those that use the hook fill these in. The arrivals and the profile are borrowed. */
    void (*printed)(void *owner, const char *text);
    void (*take_figures)(void *owner, const char *line);
    void *owner;
    void (*take_arrivals)(void *context, struct arrivals *arrivals, struct profile *profile);
    void *arrival_context;
    micros arrivals_asked; /* 0 unless an answer is awaited */

    json_t *exception;
    enum exception_state exception_state;
    millis exception_expires;
    bool has_raiser_ended; /* the exception was of a Python under a script, and the script has
                              outlived that Python */
    struct collectives collectives; /* dropped when the rank advances */
    uint64_t training_bar_length;   /* or 0 */
    millis last_advanced;           /* or 0 */

    /* Of the latest request: */
    struct strv frames;
    struct buffer dump;
    bool has_answered;
    void (*answered)(void *context);
    void *context;
};

/* The server outlives attempts, as fork servers keep its name. */
struct hook_server *hook_server_create(struct channel *channel);
void hook_server_destroy(struct hook_server *server);
/* Starts listening. NULL if that fails. */
const char *hook_server_listen(struct hook_server *server);
/* The archive for ranks with this PYTHONPATH, which may be NULL; or -1. The server keeps it. */
int hook_server_archive(struct hook_server *server, const struct host_config *config,
                        const char *python_path);

void rank_hook_attach(struct rank_hook *hook, struct hook_server *server, uint32_t rank,
                      pid_t root);
/* Takes all that the rank has written so far. */
void rank_hook_drain(struct rank_hook *hook);
/* Called when the rank is asked to stop, or has exited with 0. If a script has outlived a failed
 * Python until then, that Python's exception is forgotten. */
void rank_hook_note_stop(struct rank_hook *hook);
/* Accepts a hook that was never attached. */
void rank_hook_free(struct rank_hook *hook);

/* The rank's latest exception, or NULL if there is none or it has expired. */
const json_t *rank_hook_exception(const struct rank_hook *hook);
/* The Python that stands for the rank, or 0. */
pid_t rank_hook_process(const struct rank_hook *hook);
/* Asks for the stack and the collectives. Returns false if no Python is connected. */
bool rank_hook_ask(struct rank_hook *hook, void (*answered)(void *context), void *context);
void rank_hook_forget_request(struct rank_hook *hook);
/* Does nothing unless the rank has entered a collective, and has answered the last such request. */
void rank_hook_ask_for_arrivals(struct rank_hook *hook, uint32_t most, bool is_profiled);
/* For the rank's debugger, if there is one. No bytes means end of file. */
void rank_hook_type(struct rank_hook *hook, struct bytes line);
/* Has faulthandler write to `dump`, which needs no GIL. That can crash a Python that is running
 * bytecode. */
void rank_hook_force_dump(const struct rank_hook *hook);
