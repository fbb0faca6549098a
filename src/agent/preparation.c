#include "agent/preparation.h"

#include "agent/interfaces.h"
#include "agent/program.h"
#include "base/env.h"
#include "base/file.h"
#include "base/status.h"
#include "machine/machine.h"

#include <errno.h>

void preparation_init(struct preparation *preparation, struct loop *loop, struct channel *channel)
{
    *preparation = (struct preparation){
        .loop = loop,
        .channel = channel,
        .port = {.socket_fd = -1, .claim_fd = -1},
    };
}

static void refuse(const struct preparation *preparation, int status, struct error *err)
{
    struct refusal refusal = {(uint32_t)status, err->text};
    channel_send(preparation->channel, &(struct message){.type = MSG_REFUSED, .refusal = refusal});
}

static int prepare_network(struct preparation *preparation, struct host_facts *facts,
                           struct error *err)
{
    const struct briefing *briefing = &preparation->briefing;
    if ((briefing->probe_token || briefing->iface) &&
        interfaces_read(&facts->interfaces, briefing->iface, err) < 0)
        return -1;
    /* The first host answers probes on the master port itself, which proves that very port. */
    uint32_t wanted = briefing->holds_master ? briefing->master_port : 0;
    if (port_reserve(&preparation->port, wanted, err) < 0)
        return -1;
    facts->port = preparation->port.number;
    if (!briefing->probe_token)
        return 0;
    preparation->probes = probes_create(preparation->loop, preparation->channel,
                                        preparation->port.socket_fd, briefing->probe_token);
    preparation->port.socket_fd = -1;
    if (!preparation->probes)
        return fail(err, "cannot listen on TCP port %u: %s", facts->port, strerror(errno));
    return 0;
}

static void describe_context(const struct context *context, struct host_facts *facts)
{

    facts->directory = str_copy(context->directory);
    facts->program = str_copy(context->program);
    strv_add_all(&facts->argv_start, &context->argv_start);
    env_select(&context->env, &context->briefing->watched, &facts->variables);
}

/* Returns 0, or the exit status that goes with the error. */
static int gather_facts(struct preparation *preparation, struct host_facts *facts,
                        struct error *err)
{
    if (context_finish(&preparation->context, err) < 0)
        return STATUS_OWN_FAILURE;
    int status = program_find(&preparation->context, err);
    if (status)
        return status;
    describe_context(&preparation->context, facts);
    if (machine_read(&preparation->context.env, preparation->briefing.wants_devices,
                     &facts->hardware, err) < 0)
        return STATUS_OWN_FAILURE;
    return prepare_network(preparation, facts, err) < 0 ? STATUS_OWN_FAILURE : 0;
}

static void conclude(struct preparation *preparation, const char *setup_output)
{
    struct message message = {.type = MSG_READY, .ready = {.setup_output = str_copy(setup_output)}};
    struct error err;
    int status = gather_facts(preparation, &message.ready.facts, &err);
    preparation->ready = status == 0;
    if (preparation->ready)
        channel_send(preparation->channel, &message);
    else
        refuse(preparation, status, &err);
    message_free(&message);
}

void preparation_begin(struct preparation *preparation, struct briefing *briefing)
{
    preparation->briefing = *briefing;
    *briefing = (struct briefing){0};
    bool has_setup = preparation->briefing.setup.count > 0;
    struct error err;
    if (context_begin(&preparation->context, &preparation->briefing, &err) < 0 ||
        (has_setup && setup_start(&preparation->setup, &preparation->context, &err) < 0))
        refuse(preparation, STATUS_OWN_FAILURE, &err);
    else if (!has_setup)
        conclude(preparation, "");
}

void preparation_note_exit(struct preparation *preparation, pid_t pid, int wait_status)
{
    if (pid != preparation->setup.pid)
        return;
    struct buffer output = {0};
    struct error err;
    if (setup_collect(&preparation->setup, wait_status, &preparation->context, &output, &err) < 0)
        refuse(preparation, STATUS_OWN_FAILURE, &err);
    else
        conclude(preparation, buffer_text(&output));
    buffer_free(&output);
}

void preparation_stop_listening(struct preparation *preparation)
{
    probes_destroy(preparation->probes);
    preparation->probes = NULL;
    fd_close(&preparation->port.socket_fd);
}

void preparation_free(struct preparation *preparation)
{
    preparation_stop_listening(preparation);
    fd_close(&preparation->port.claim_fd);
    context_free(&preparation->context);
    briefing_free(&preparation->briefing);
}
