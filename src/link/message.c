#include "link/message.h"

#include "link/facts_wire.h"

static void describe_host_config(struct wire *wire, struct host_config *config)
{
    wire_optional_text(wire, &config->caller_home);
    wire_list(wire, &config->caller_env);
    wire_text(wire, &config->directory);
    wire_list(wire, &config->setup);
    wire_optional_text(wire, &config->venv);
    wire_list(wire, &config->unset);
    wire_list(wire, &config->env);
    wire_list(wire, &config->prepend);
    wire_optional_text(wire, &config->program);
    wire_list(wire, &config->arguments);
    wire_optional_text(wire, &config->module);
    wire_list(wire, &config->preload);
    wire_optional_text(wire, &config->container);
    wire_optional_text(wire, &config->run_id);
    wire_number(wire, &config->container_runtime);
    wire_list(wire, &config->mounts);
    wire_list(wire, &config->container_args);
    wire_optional_text(wire, &config->socket_dir);
    wire_list(wire, &config->watched);
    wire_optional_text(wire, &config->iface);
    wire_optional_text(wire, &config->probe_token);
    wire_flag(wire, &config->until_done);
    wire_flag(wire, &config->wants_devices);
    wire_flag(wire, &config->wants_interfaces);
    wire_flag(wire, &config->holds_master);
    wire_flag(wire, &config->has_python_hook);
    wire_flag(wire, &config->moves_compile_caches);
    wire_flag(wire, &config->expects_one_world);
    wire_flag(wire, &config->expects_mpi_world);
    wire_flag(wire, &config->keeps_steps_variables);
    wire_flag(wire, &config->reports_env);
    wire_flag(wire, &config->inherits_cpus);
    wire_number(wire, &config->master_port);
    wire_number(wire, &config->further_ports);
    wire_millis(wire, &config->grace);
    wire_millis(wire, &config->lost_timeout);
    wire_flag(wire, &config->link_can_be_cut);
    wire_optional_text(wire, &config->progress_file);
    wire_millis(wire, &config->progress_interval);
    wire_list(wire, &config->fail_on);
    wire_millis(wire, &config->start_timeout);
    wire_flag(wire, &config->reads_health);
    wire_flag(wire, &config->may_use_gpus);
    wire_list(wire, &config->health_checks);
    wire_optional_text(wire, &config->first_health);
    wire_optional_text(wire, &config->label);
    wire_optional_text(wire, &config->attempt_lock);
}

static void describe_probe(struct wire *wire, struct probe *probe)
{
    wire_number(wire, &probe->id);
    wire_text(wire, &probe->address);
    wire_number(wire, &probe->port);
    wire_text(wire, &probe->token);
}

static void describe_probed(struct wire *wire, struct probed *probed)
{
    wire_number(wire, &probed->id);
    wire_text(wire, &probed->source);
    wire_optional_text(wire, &probed->problem);
}

static void describe_log_place(struct wire *wire, struct log_place *place)
{
    wire_optional_text(wire, &place->path);
    if (!place->path && wire->mode != WIRE_FREE)
        return;
    wire_text(wire, &place->record);
    wire_text(wire, &place->run_id);
    wire_text(wire, &place->mark);
    wire_number(wire, &place->limit);
}

static void describe_start(struct wire *wire, struct start *start)
{
    wire_number(wire, &start->rank);
    wire_list(wire, &start->argv);
    wire_list(wire, &start->env);
    wire_numbers(wire, &start->cpus);
    wire_number(wire, &start->memory_node);
    wire_optional_text(wire, &start->hcl_config);
    wire_number(wire, &start->credit);
    wire_flag(wire, &start->gets_input);
    wire_flag(wire, &start->only_preloads);
    wire_flag(wire, &start->names_program);
    describe_log_place(wire, &start->log);
}

static void describe_stream(struct wire *wire, uint32_t *rank, uint32_t *stream)
{
    wire_number(wire, rank);
    wire_number(wire, stream);
    if (wire->mode == WIRE_READ && *stream >= STREAM_COUNT)
        wire->broken = true;
}

static void describe_collective(struct wire *wire, void *item)
{
    struct collective *collective = item;
    wire_text(wire, &collective->group);
    wire_number(wire, &collective->size);
    wire_number(wire, &collective->first);
    wire_number(wire, &collective->stride);
    wire_number(wire, &collective->number);
    wire_text(wire, &collective->name);
    wire_text(wire, &collective->shape);
    wire_flag(wire, &collective->is_p2p);
    wire_flag(wire, &collective->is_pending);
    wire_number(wire, &collective->age_ms);
}

static void describe_collectives(struct wire *wire, struct collectives *collectives)
{
    collectives->items = wire_array(wire, collectives->items, &collectives->count,
                                    sizeof *collectives->items, describe_collective);
}

static void describe_last_error(struct wire *wire, struct last_error *error)
{
    wire_number(wire, &error->error_class);
    wire_number(wire, &error->known_error);
    wire_number(wire, &error->signature);
    wire_optional_text(wire, &error->exception);
    wire_flag(wire, &error->is_uncaught);
    wire_numbers(wire, &error->named_ranks);
    wire_optional_text(wire, &error->peer_address);
    wire_list(wire, &error->lines);
    wire_optional_text(wire, &error->decisive_line);
}

static void describe_ended(struct wire *wire, struct ended *ended)
{
    wire_number(wire, &ended->rank);
    wire_number(wire, &ended->wait_status);
    wire_flag(wire, &ended->was_asked);
    wire_flag(wire, &ended->was_forced);
    wire_optional_text(wire, &ended->start_error);
    wire_optional_text(wire, &ended->memory_kill);
    wire_flag(wire, &ended->is_own_kill);
    wire_number(wire, &ended->peak_mb);
    describe_last_error(wire, &ended->last_error);
    describe_collectives(wire, &ended->collectives);
}

static void describe_view(struct wire *wire, void *item)
{
    struct rank_view *view = item;
    wire_number(wire, &view->rank);
    wire_number(wire, &view->pid);
    wire_number(wire, &view->state);
    wire_number(wire, &view->cpu_percent);
    wire_number(wire, &view->memory_mb);
    wire_optional_text(wire, &view->program);
    wire_list(wire, &view->frames);
    wire_optional_text(wire, &view->lack);
    wire_optional_text(wire, &view->exception);
    describe_collectives(wire, &view->collectives);
}

static void describe_inspected(struct wire *wire, struct inspected *inspected)
{
    wire_number(wire, &inspected->id);
    inspected->views = wire_array(wire, inspected->views, &inspected->count,
                                  sizeof *inspected->views, describe_view);
    wire_optional_text(wire, &inspected->ras_suspect.words);
    wire_number(wire, &inspected->ras_suspect.rank);
    wire_number(wire, &inspected->ras_suspect.pid);
}

static void describe_job_news(struct wire *wire, struct job_news *news)
{
    wire_text(wire, &news->standing.run_id);
    wire_number(wire, &news->standing.attempts);
    wire_number(wire, &news->standing.used_restarts);
    wire_number(wire, &news->world_size);
    wire_flag(wire, &news->may_restart);
    wire_flag(wire, &news->is_failure);
    wire_number(wire, &news->level);
    wire_optional_text(wire, &news->text);
}

static void describe_world_message(struct wire *wire, struct message *message)
{
    switch (message->type) {
    case MSG_LAUNCHING:
        wire_list(wire, &message->launcher_env);
        break;
    case MSG_SHIM_COMMAND:
        wire_number(wire, &message->shim_command.id);
        wire_text(wire, &message->shim_command.host);
        wire_text(wire, &message->shim_command.command);
        break;
    case MSG_SHIM_COMMAND_DONE:
        wire_number(wire, &message->shim_command_done.id);
        wire_number(wire, &message->shim_command_done.status);
        wire_text(wire, &message->shim_command_done.output);
        break;
    case MSG_PMI_HANDOFF:
        wire_list(wire, &message->handoff.env);
        wire_list(wire, &message->handoff.fd_names);
        wire_numbers(wire, &message->handoff.cpus);
        break;
    case MSG_PMI_READY:
        wire_number(wire, &message->pmi_ready.rank);
        wire_number(wire, &message->pmi_ready.size);
        wire_flag(wire, &message->pmi_ready.has_pmi);
        break;
    case MSG_ATTACH:
        wire_number(wire, &message->attach.host);
        wire_text(wire, &message->attach.ticket);
        break;
    case MSG_JOB_NEWS:
        describe_job_news(wire, &message->news);
        break;
    case MSG_NO_ROOM:
        wire_text(wire, &message->no_room.reason);
        wire_flag(wire, &message->no_room.is_holder_silent);
        break;
    case MSG_RELEASE:
        wire_number(wire, &message->released);
        break;
    case MSG_RAISED:
        wire_number(wire, &message->raised);
        break;
    case MSG_WORLD_OF_ONE:
        wire_number(wire, &message->world_of_one.rank);
        wire_text(wire, &message->world_of_one.framework);
        wire_text(wire, &message->world_of_one.remedy);
        break;
    case MSG_LEFT_MPI:
        wire_number(wire, &message->departure);
        break;
    case MSG_INNER_WORLD:
        wire_number(wire, &message->inner_world.session);
        wire_text(wire, &message->inner_world.work);
        wire_text(wire, &message->inner_world.launcher);
        wire_text(wire, &message->inner_world.advice);
        break;
    default: /* the type says it all */
        break;
    }
}

static void describe_watching_message(struct wire *wire, struct message *message)
{
    switch (message->type) {
    case MSG_METRICS:
        wire_rank_progress(wire, &message->metrics);
        break;
    case MSG_MATCHED:
        wire_matched(wire, &message->matched);
        break;
    case MSG_SAMPLE:
        wire_sample_request(wire, &message->sample);
        break;
    case MSG_SAMPLED:
        wire_sampled(wire, &message->sampled);
        break;
    case MSG_ARRIVALS:
        wire_arrivals_answer(wire, &message->arrivals_answer);
        break;
    case MSG_DEBUGGER:
        wire_debugger_news(wire, &message->debugger);
        break;
    case MSG_DEBUGGER_INPUT:
        wire_debugger_input(wire, &message->debugger_input);
        break;
    default:
        describe_world_message(wire, message);
        break;
    }
}

static void describe_refusal(struct wire *wire, struct refusal *refusal)
{
    wire_number(wire, &refusal->status);
    wire_text(wire, &refusal->reason);
    wire_optional_text(wire, &refusal->remedy);
    wire_flag(wire, &refusal->is_unhealthy);
}

static void describe_job_end(struct wire *wire, struct job_end *end)
{
    wire_number(wire, &end->status);
    wire_flag(wire, &end->is_stop);
    wire_text(wire, &end->reason);
}

static void describe(struct wire *wire, struct message *message)
{
    switch (message->type) {
    case MSG_CONFIGURE:
        describe_host_config(wire, &message->config);
        break;
    case MSG_READY:
        wire_facts(wire, &message->ready.facts);
        wire_text(wire, &message->ready.setup_output);
        wire_list(wire, &message->ready.env);
        break;
    case MSG_REFUSED:
        describe_refusal(wire, &message->refusal);
        break;
    case MSG_JOB_END:
        describe_job_end(wire, &message->job_end);
        break;
    case MSG_PROBE:
        describe_probe(wire, &message->probe);
        break;
    case MSG_PROBED:
        describe_probed(wire, &message->probed);
        break;
    case MSG_START:
        describe_start(wire, &message->start);
        break;
    case MSG_OUTPUT:
        describe_stream(wire, &message->output.rank, &message->output.stream);
        wire_bytes(wire, &message->output.bytes);
        break;
    case MSG_CREDIT:
        describe_stream(wire, &message->credit.rank, &message->credit.stream);
        wire_number(wire, &message->credit.amount);
        break;
    case MSG_INPUT:
    case MSG_INPUT_RECLAIMED:
        wire_bytes(wire, &message->input);
        break;
    case MSG_INPUT_TAKEN:
        wire_number(wire, &message->input_taken);
        break;
    case MSG_SIGNAL:
    case MSG_STOP:
    case MSG_SCHEDULED:
        wire_number(wire, &message->signal.number);
        wire_flag(wire, &message->signal.by_scheduler);
        break;
    case MSG_INSPECT:
        wire_number(wire, &message->inspect.id);
        wire_number(wire, &message->inspect.depth);
        break;
    case MSG_INSPECTED:
        describe_inspected(wire, &message->inspected);
        break;
    case MSG_ENDED:
        describe_ended(wire, &message->ended);
        break;
    case MSG_LEAVING:
    case MSG_WARNING:
    case MSG_FETCHING:
        wire_text(wire, &message->reason);
        break;
    case MSG_STOPPED:
        wire_number(wire, &message->stopped.leftovers);
        wire_optional_text(wire, &message->stopped.survivors);
        break;
    default:
        describe_watching_message(wire, message);
        break;
    }
}

void message_encode(const struct message *message, struct buffer *out)
{
    struct message copy = *message;
    size_t start = frame_begin(out, (uint8_t)message->type);
    describe(&(struct wire){.mode = WIRE_WRITE, .out = out}, &copy);
    frame_end(out, start);
}

int message_decode(const struct frame *frame, struct message *message, struct error *err)
{
    memset(message, 0, sizeof *message);
    if (frame->type >= MSG_TYPE_COUNT)
        return fail(err, "a message has the unknown type %u", frame->type);
    message->type = frame->type;
    struct wire wire = {.mode = WIRE_READ, .in = {frame->payload, frame->length}};
    describe(&wire, message);
    if (!wire.broken && wire.in.length == 0)
        return 0;
    message_free(message);
    return fail(err, "a message of type %u is malformed", frame->type);
}

void message_free(struct message *message)
{
    describe(&(struct wire){.mode = WIRE_FREE}, message);
}

void host_config_free(struct host_config *config)
{
    describe_host_config(&(struct wire){.mode = WIRE_FREE}, config);
}

void log_place_free(struct log_place *place)
{
    describe_log_place(&(struct wire){.mode = WIRE_FREE}, place);
}

void rank_view_free(struct rank_view *view)
{
    describe_view(&(struct wire){.mode = WIRE_FREE}, view);
    *view = (struct rank_view){0};
}

void last_error_free(struct last_error *error)
{
    describe_last_error(&(struct wire){.mode = WIRE_FREE}, error);
    *error = (struct last_error){0};
}

struct collectives collectives_copy(const struct collectives *collectives)
{
    struct collectives copy = {mem_array(collectives->count, sizeof *copy.items),
                               collectives->count};
    for (size_t i = 0; i < copy.count; i++) {
        struct collective *item = &copy.items[i];
        *item = collectives->items[i];
        item->group = str_copy(item->group);
        item->name = str_copy(item->name);
        item->shape = str_copy(item->shape);
    }
    return copy;
}

void collectives_free(struct collectives *collectives)
{
    describe_collectives(&(struct wire){.mode = WIRE_FREE}, collectives);
    *collectives = (struct collectives){0};
}
