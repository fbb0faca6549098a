#include "agent/order.h"

#include "base/env.h"
#include "base/file.h"
#include "base/status.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

char **order_environment(const struct order *order)
{
    const struct strv *own = &order->start.env;
    const struct strv *host = &order->context->env;
    char **joined = mem_array(own->count + host->count + 1, sizeof *joined);
    size_t count = 0;
    for (size_t i = 0; i < host->count; i++)
        if (!env_get(own, host->items[i]))
            joined[count++] = host->items[i];
    for (size_t i = 0; i < own->count; i++)
        joined[count++] = own->items[i];
    return joined;
}

pid_t order_spawn_as(const struct order *order, struct spawn *spawn)
{
    const struct start *start = &order->start;
    char **env = order_environment(order);
    spawn->envp = env;
    spawn->death_signal = SIGKILL; /* the last defence, when agent and keeper are both killed */
    spawn->may_be_traced = true;   /* by py-spy */
    spawn->cpus = start->cpus.items;
    spawn->cpu_count = start->cpus.count;
    spawn->memory_node = start->memory_node == NO_NUMA ? NULL : &start->memory_node;
    spawn->limits = order->context->has_limits ? &order->context->limits : NULL;
    pid_t pid = process_spawn(spawn);
    int reason = errno;
    free(env);
    errno = reason;
    return pid;
}

static const char *program_of(const struct order *order)
{
    return order->start.names_program ? order->start.argv.items[0] : order->context->program;
}

void order_fail(struct order *order, int reason)
{
    bool out_of_resources =
        reason == EMFILE || reason == ENFILE || reason == EAGAIN || reason == ENOMEM;
    int status = reason == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
    char *text = str_format("cannot execute %s: %s%s", program_of(order), strerror(reason),
                            out_of_resources ? "; use fewer ranks, or raise ulimit -n and -u" : "");
    order->settle(order,
                  (struct order_result){
                      .wait_status = W_EXITCODE(out_of_resources ? STATUS_OWN_FAILURE : status, 0),
                      .start_error = text});
    free(text);
}

void order_start_plainly(struct order *order)
{
    pid_t pid =
        order_spawn_as(order, &(struct spawn){.path = program_of(order),
                                              .argv = order->start.argv.items,
                                              .fds = {order->fds[0], order->fds[1], order->fds[2]},
                                              .fd_count = COUNT_OF(order->fds),
                                              .kept_fds = order->wiring.items,
                                              .kept_fd_count = order->wiring.count});
    if (pid < 0)
        order_fail(order, errno);
    else
        order->settle(order, (struct order_result){.pid = pid});
}

void order_release(struct order *order)
{
    for (size_t i = 0; i < COUNT_OF(order->fds); i++)
        fd_close(&order->fds[i]);
    for (size_t i = 0; i < order->wiring.count; i++)
        fd_close(&order->wiring.items[i]);
    message_free(&(struct message){.type = MSG_START, .start = order->start});
    order->start = (struct start){0};
    order->is_pending = false;
}
