#include "link/facts_wire.h"

static void describe_interface(struct wire *wire, void *item)
{
    struct interface *interface = item;
    wire_text(wire, &interface->name);
    wire_text(wire, &interface->address);
    wire_number(wire, &interface->prefix);
    wire_number(wire, &interface->speed);
    wire_flag(wire, &interface->has_device);
}

static void describe_core(struct wire *wire, void *item)
{
    struct core *core = item;
    wire_numbers(wire, &core->cpus);
    wire_number(wire, &core->package);
    wire_number(wire, &core->numa);
    wire_number(wire, &core->cache);
}

static void describe_locality(struct wire *wire, struct locality *locality)
{
    wire_number(wire, &locality->first_core);
    wire_number(wire, &locality->core_count);
    wire_number(wire, &locality->numa);
    wire_number(wire, &locality->package);
}

static void describe_device(struct wire *wire, void *item)
{
    struct device *device = item;
    wire_number(wire, &device->kind);
    wire_number(wire, &device->number);
    wire_number(wire, &device->runtime_number);
    wire_optional_text(wire, &device->uuid);
    describe_locality(wire, &device->locality);
    wire_list(wire, &device->nearest_cards);
}

static void describe_card(struct wire *wire, void *item)
{
    struct card *card = item;
    wire_text(wire, &card->name);
    describe_locality(wire, &card->locality);
}

static bool lies_within(const struct hardware *hardware, const struct locality *locality)
{
    return (size_t)locality->first_core + locality->core_count <= hardware->core_count;
}

static bool is_sound(const struct hardware *hardware)
{
    bool sound = hardware->core_count > 0;
    for (size_t i = 0; i < hardware->device_count; i++)
        sound = sound && hardware->devices[i].kind < DEVICE_KIND_COUNT &&
                lies_within(hardware, &hardware->devices[i].locality);
    for (size_t i = 0; i < hardware->card_count; i++)
        sound = sound && lies_within(hardware, &hardware->cards[i].locality);
    return sound;
}

static void describe_hardware(struct wire *wire, struct hardware *hardware)
{
    hardware->cores = wire_array(wire, hardware->cores, &hardware->core_count,
                                 sizeof *hardware->cores, describe_core);
    wire_number(wire, &hardware->cpu_quota);
    wire_number(wire, &hardware->numa_count);
    wire_number(wire, &hardware->unusable_gpus);
    wire_flag(wire, &hardware->can_bind);
    wire_flag(wire, &hardware->is_shared);
    hardware->devices = wire_array(wire, hardware->devices, &hardware->device_count,
                                   sizeof *hardware->devices, describe_device);
    hardware->cards = wire_array(wire, hardware->cards, &hardware->card_count,
                                 sizeof *hardware->cards, describe_card);
    if (wire->mode == WIRE_READ && !is_sound(hardware))
        wire->broken = true;
}

static void describe_host_limits(struct wire *wire, struct host_limits *host_limits)
{
    wire_number(wire, &host_limits->shm_free);
    wire_number(wire, &host_limits->disk_free);
    wire_number(wire, &host_limits->tmp_free);
    wire_number(wire, &host_limits->lockable);
    wire_number(wire, &host_limits->open_files);
    wire_optional_text(wire, &host_limits->program_digest);
}

void wire_facts(struct wire *wire, struct host_facts *facts)
{
    wire_optional_text(wire, &facts->machine_id);
    wire_optional_text(wire, &facts->host_name);
    describe_hardware(wire, &facts->hardware);
    facts->interfaces.items = wire_array(wire, facts->interfaces.items, &facts->interfaces.count,
                                         sizeof(struct interface), describe_interface);
    wire_list(wire, &facts->interfaces.unusable);
    wire_number(wire, &facts->port);
    wire_text(wire, &facts->directory);
    wire_text(wire, &facts->program);
    wire_list(wire, &facts->argv_start);
    wire_list(wire, &facts->variables);
    wire_flag(wire, &facts->has_rdma);
    wire_optional_text(wire, &facts->health);
    wire_number(wire, &facts->wrapper_length);
    describe_host_limits(wire, &facts->host_limits);
    wire_optional_text(wire, &facts->image_id);
    wire_flag(wire, &facts->isolates_ranks);
    wire_optional_text(wire, &facts->mpi_library);
    wire_number(wire, &facts->mpi_family);
    wire_optional_text(wire, &facts->mpi_sign);
    wire_flag(wire, &facts->uses_lightning);
    if (wire->mode == WIRE_READ &&
        (facts->mpi_family >= MPI_FAMILY_COUNT || !facts->mpi_family != !facts->mpi_sign))
        wire->broken = true;
}
