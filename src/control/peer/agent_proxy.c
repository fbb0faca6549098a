#include "control/peer/agent_proxy.h"

#include "base/env.h"
#include "base/socket.h"
#include "base/text.h"
#include "engine/link_process.h"
#include "link/channel.h"

#include <stdlib.h>

struct agent_proxy {
    const struct job *job;
    const struct host_config *own;
    struct local_echo *echo;
    struct link_process process;
    struct channel *controller;
    char *controller_address;
    struct channel *agent;
    struct credit *withheld;
    size_t withheld_count;
    millis lost_timeout;
    bool has_ranks;
    bool controller_away;
    bool fell_silent;
};

/* The controller decides the settings on which all hosts must agree. */
static void configure_agent(struct agent_proxy *proxy, const struct host_config *theirs)
{
    struct message message = {.type = MSG_CONFIGURE, .config = *proxy->own};
    message.config.probe_token = theirs->probe_token;
    message.config.attempt_lock = theirs->attempt_lock;
    message.config.run_id = theirs->run_id;
    message.config.label = theirs->label;
    message.config.first_health = theirs->first_health;
    message.config.holds_master = theirs->holds_master;
    message.config.reads_health = theirs->reads_health && proxy->own->reads_health;
    message.config.grace = theirs->grace;
    message.config.fail_on = theirs->fail_on;
    message.config.lost_timeout = proxy->lost_timeout = theirs->lost_timeout;
    channel_keep_alive(proxy->controller, proxy->lost_timeout);
    channel_send(proxy->agent, &message);
}

static void on_controller_message(void *context, struct message *message)
{
    struct agent_proxy *proxy = context;
    proxy->controller_away = message->type == MSG_AWAY;
    if (message->type == MSG_START && !message->start.names_program) {
        proxy->has_ranks = true;
        job_add_arguments(proxy->job, &message->start.argv);
        job_insert_local_rank(proxy->job, (uint32_t)env_number(&message->start.env, "LOCAL_RANK"),
                              &message->start.argv);
        env_set(&message->start.env, "ROLE_NAME",
                proxy->job->role_name ? proxy->job->role_name : "default");
        local_echo_add_rank(proxy->echo, message->start.rank);
    }
    /* --master-addr is often the name that has led to the first host already. */
    if (message->type == MSG_PROBE && proxy->controller_address &&
        text_equal(message->probe.address, proxy->job->link_addr))
        str_replace(&message->probe.address, str_copy(proxy->controller_address));
    if (message->type == MSG_CONFIGURE) {
        configure_agent(proxy, &message->config);
    } else if (message->type == MSG_CREDIT && !local_echo_has_room(proxy->echo)) {
        proxy->withheld = mem_grow(proxy->withheld, proxy->withheld_count, sizeof *proxy->withheld);
        proxy->withheld[proxy->withheld_count++] = message->credit;
    } else {
        channel_send(proxy->agent, message);
    }
}

void agent_proxy_resume(struct agent_proxy *proxy)
{
    while (proxy->withheld_count && local_echo_has_room(proxy->echo))
        channel_send(proxy->agent,
                     &(struct message){.type = MSG_CREDIT,
                                       .credit = proxy->withheld[--proxy->withheld_count]});
}

static void on_agent_message(void *context, struct message *message)
{
    struct agent_proxy *proxy = context;
    if (message->type == MSG_OUTPUT && proxy->has_ranks)
        local_echo_write(proxy->echo, &message->output);
    channel_send(proxy->controller, message);
}

void agent_proxy_close(struct agent_proxy *proxy)
{
    channel_close(proxy->controller);
    channel_close(proxy->agent);
}

static void on_closed(void *context, const char *problem)
{
    (void)problem;
    agent_proxy_close(context);
}

static void on_silence(void *context, millis silence)
{
    struct agent_proxy *proxy = context;
    proxy->fell_silent = !proxy->controller_away && silence >= proxy->lost_timeout;
    if (proxy->fell_silent)
        agent_proxy_close(proxy);
}

/* Only the agent's heartbeats go to the controller, which must notice if the agent is stuck. */
struct agent_proxy *agent_proxy_create(const struct job *job, const struct strv *env,
                                       const struct host_config *own, struct local_echo *echo,
                                       struct agent_link link)
{
    struct agent_proxy *proxy = mem_array(1, sizeof *proxy);
    *proxy = (struct agent_proxy){.job = job, .own = own, .echo = echo};
    local_echo_forget_ranks(echo);
    proxy->controller_address = socket_peer_address(link.fd);
    proxy->controller = channel_create(
        link.fd, link.fd,
        (struct channel_handlers){on_controller_message, on_closed, on_silence, proxy});
    channel_encrypt(proxy->controller, link.cipher);
    channel_stay_quiet(proxy->controller);
    int fd = link_process_start(&proxy->process, (struct link_command){.env = env});
    if (fd < 0)
        agent_proxy_close(proxy);
    else
        proxy->agent = channel_create(
            fd, fd, (struct channel_handlers){on_agent_message, on_closed, NULL, proxy});
    return proxy;
}

void agent_proxy_destroy(struct agent_proxy *proxy)
{
    if (!proxy)
        return;
    channel_destroy(proxy->controller);
    channel_destroy(proxy->agent);
    link_process_reset(&proxy->process);
    free(proxy->controller_address);
    free(proxy->withheld);
    free(proxy);
}

bool agent_proxy_pass_signal(struct agent_proxy *proxy, int number)
{
    channel_send(proxy->controller,
                 &(struct message){.type = MSG_SIGNAL, .signal = {(uint32_t)number, false}});
    return channel_is_open(proxy->controller);
}

bool agent_proxy_pass_stop_request(struct agent_proxy *proxy)
{
    channel_send(proxy->controller, &(struct message){.type = MSG_STOP_REQUEST});
    return proxy->has_ranks && channel_is_open(proxy->controller);
}

void agent_proxy_leave(struct agent_proxy *proxy, const char *reason)
{
    struct message message = {.type = MSG_LEAVING, .reason = str_copy(reason)};
    channel_send(proxy->controller, &message);
    channel_flush(proxy->controller);
    message_free(&message);
    if (!proxy->has_ranks)
        agent_proxy_close(proxy);
}

void agent_proxy_announce_pause(struct agent_proxy *proxy, bool begins)
{
    struct channel *const both[] = {proxy->controller, proxy->agent};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        channel_send(both[i], &(struct message){.type = begins || (i && proxy->controller_away)
                                                            ? MSG_AWAY
                                                            : MSG_HEARTBEAT});
        channel_flush(both[i]);
    }
}

bool agent_proxy_has_agent(const struct agent_proxy *proxy)
{
    return proxy->process.child.pid || channel_is_open(proxy->agent);
}

bool agent_proxy_fell_silent(const struct agent_proxy *proxy)
{
    return proxy->fell_silent;
}
