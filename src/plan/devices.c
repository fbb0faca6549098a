#include "plan/devices.h"

#include "base/env.h"
#include "base/text.h"

#include <stdlib.h>

static const char *const visibility_variables[DEVICE_KIND_COUNT] = {
    [DEVICE_CUDA] = "CUDA_VISIBLE_DEVICES",
    [DEVICE_ROCM] = "ROCR_VISIBLE_DEVICES",
    [DEVICE_HPU] = "HABANA_VISIBLE_MODULES",
};

uint32_t devices_per_rank(const struct job *job)
{
    return job->devices_per_rank ? job->devices_per_rank : 1;
}

/* CUDA shows a process only the first MIG instance in its list, so MIG always isolates. Gaudi never
 * does: a process takes only its own module, and all processes need the same list. */
bool devices_are_isolated(const struct job *job, const struct job_devices *devices)
{
    for (size_t i = 0; devices->kind == DEVICE_CUDA && i < devices->count; i++)
        if (text_starts_with(devices->items[i].id, "MIG-"))
            return true;
    return job->isolate_devices && devices->kind != DEVICE_HPU;
}

static void add(struct job_devices *devices, const char *id, const char *runtime_id,
                const struct device *device)
{
    devices->items = mem_grow(devices->items, devices->count, sizeof *devices->items);
    devices->items[devices->count++] =
        (struct job_device){str_copy(id), str_copy(runtime_id), device};
}

void devices_free(struct job_devices *devices)
{
    for (size_t i = 0; i < devices->count; i++) {
        free(devices->items[i].id);
        free(devices->items[i].runtime_id);
    }
    free(devices->items);
    devices->items = NULL;
    devices->count = 0;
}

static void list_found(const struct hardware *hardware, struct job_devices *devices)
{
    for (const struct device *device = hardware->devices;
         device && device < hardware->devices + hardware->device_count; device++) {
        if (device->kind != devices->kind)
            continue;
        devices->items = mem_grow(devices->items, devices->count, sizeof *devices->items);
        devices->items[devices->count++] = (struct job_device){
            str_format("%u", device->number), str_format("%u", device->runtime_number), device};
    }
}

/* How a number in a list is meant. */
enum numbering { BY_TOOL, BY_RUNTIME, BY_POSITION };

static bool is_id(const char *word)
{
    return text_starts_with(word, "GPU-") || text_starts_with(word, "MIG-");
}

static bool has_uuid(const struct job_device *entry, const char *prefix)
{
    return entry->device && entry->device->uuid && prefix[strlen("GPU-")] &&
           text_starts_with(entry->device->uuid, prefix);
}

static bool is_named(const struct job_devices *among, size_t position, const char *word,
                     enum numbering numbering)
{
    const struct job_device *entry = &among->items[position];
    uint32_t number = 0;
    if (!text_to_number(word, 0, UINT32_MAX, &number))
        return text_equal(word, entry->id) || (is_id(word) && has_uuid(entry, word));
    if (numbering == BY_POSITION)
        return number == position;
    if (!entry->device)
        return text_equal(word, entry->id);
    return number == (numbering == BY_TOOL ? entry->device->number : entry->device->runtime_number);
}

/* Returns how many devices the word names, and sets *found to one of them. */
static size_t find(const struct job_devices *among, const char *word, enum numbering numbering,
                   const struct job_device **found)
{
    size_t count = 0;
    for (size_t i = 0; i < among->count; i++) {
        if (is_named(among, i, word, numbering)) {
            *found = &among->items[i];
            count++;
        }
    }
    return count;
}

static bool holds(const struct job_devices *devices, const char *word, const struct device *device)
{
    for (size_t i = 0; i < devices->count; i++)
        if (device ? devices->items[i].device == device : text_equal(devices->items[i].id, word))
            return true;
    return false;
}

/* An id that no known device has is passed on as it is, unless the UUIDs show that it is wrong. */
static bool may_be_opaque(const struct job_devices *among, const char *word)
{
    if (among->chosen_by || !is_id(word))
        return false;
    for (size_t i = 0; i < among->count; i++)
        if (!among->items[i].device || !among->items[i].device->uuid)
            return true;
    return among->count == 0 || text_starts_with(word, "MIG-");
}

static int refuse_unknown(const struct job_devices *among, const char *source, const char *word,
                          enum numbering numbering, struct error *err)
{
    struct buffer ids = {0};
    for (size_t i = 0; i < among->count; i++) {
        buffer_add_text(&ids, i ? "," : "");
        if (numbering == BY_POSITION)
            buffer_add_number(&ids, i);
        else
            buffer_add_text(&ids,
                            numbering == BY_TOOL ? among->items[i].id : among->items[i].runtime_id);
    }
    error_set(err,
              "%s names device %.100s, but %s %zu %s device%s, which it calls %.400s; choose among "
              "those%s%s%s",
              source, word, among->chosen_by ? "the job is given" : "the host has", among->count,
              device_kind_name(among->kind), text_plural(among->count), buffer_text(&ids),
              among->chosen_by ? ", or add --unset " : "", among->chosen_by ? among->chosen_by : "",
              among->chosen_by ? " unless a scheduler has set it" : "");
    buffer_free(&ids);
    return -1;
}

static int pick(const struct job_devices *among, const char *word, enum numbering numbering,
                struct job_devices *picked, struct error *err)
{
    const struct job_device *found = NULL;
    size_t matches = find(among, word, numbering, &found);
    if (matches > 1)
        return fail(err, "%s names %.100s, which %zu devices' ids start with; give more of it",
                    picked->chosen_by, word, matches);
    /* If no driver lists devices, the visibility variable is the only source. A GPU- or MIG- id in
     * that variable is always accepted. */
    bool trusted = numbering == BY_RUNTIME && (among->count == 0 || is_id(word));
    if (matches == 0 && !trusted && !may_be_opaque(among, word))
        return refuse_unknown(among, picked->chosen_by, word, numbering, err);
    if (holds(picked, found ? found->id : word, found ? found->device : NULL))
        return fail(err, "%s names device %.100s twice; name each once", picked->chosen_by, word);
    if (found && !is_id(word))
        add(picked, found->id, found->runtime_id, found->device);
    else
        add(picked, word, word, found ? found->device : NULL);
    return 0;
}

/* Keeps, in its order, what `list` names. The runtimes stop reading at a negative number. */
static int narrow(struct job_devices *devices, const char *source, const char *list,
                  enum numbering numbering, struct error *err)
{
    if (!list)
        return 0;
    struct job_devices picked = {.kind = devices->kind, .chosen_by = source};
    struct strv words = {0};
    strv_add_split(&words, list, ',');
    int result = 0;
    for (size_t i = 0; i < words.count && result == 0; i++) {
        str_replace(&words.items[i], text_trimmed(words.items[i]));
        const char *word = words.items[i];
        if (!*word || *word == '-' || text_equal(word, "NoDevFiles") || text_equal(word, "none"))
            break;
        result = pick(devices, word, numbering, &picked, err);
    }
    strv_free(&words);
    devices_free(devices);
    *devices = picked;
    return result;
}

/* HIP obeys the first of these that is set. */
static const char *hip_variable(const struct strv *variables)
{
    if (env_get(variables, "HIP_VISIBLE_DEVICES"))
        return "HIP_VISIBLE_DEVICES";
    return env_get(variables, "CUDA_VISIBLE_DEVICES") ? "CUDA_VISIBLE_DEVICES"
                                                      : "GPU_DEVICE_ORDINAL";
}

static int narrow_by_variables(const struct strv *variables, struct job_devices *devices,
                               struct error *err)
{
    const char *name = visibility_variables[devices->kind];
    const char *list = env_get(variables, name);
    if (narrow(devices, name, list, BY_RUNTIME, err) < 0)
        return -1;
    /* HIP counts within what ROCR has left. Slurm sets both alike, and means the same devices. */
    const char *hip_list = env_get(variables, hip_variable(variables));
    if (devices->kind != DEVICE_ROCM || text_equal(hip_list, list))
        return 0;
    return narrow(devices, hip_variable(variables), hip_list, list ? BY_POSITION : BY_RUNTIME, err);
}

static bool admits(enum accelerator accelerator, enum device_kind kind)
{
    static const enum accelerator named[DEVICE_KIND_COUNT] = {[DEVICE_CUDA] = ACCELERATOR_CUDA,
                                                              [DEVICE_ROCM] = ACCELERATOR_ROCM,
                                                              [DEVICE_HPU] = ACCELERATOR_HPU};
    return accelerator == ACCELERATOR_AUTO || accelerator == named[kind] ||
           (accelerator == ACCELERATOR_GPU && kind != DEVICE_HPU);
}

static enum device_kind choose_kind(enum accelerator accelerator, bool are_demanded,
                                    const struct host_facts *facts)
{
    const struct hardware *hardware = &facts->hardware;
    for (size_t i = 0; i < hardware->device_count; i++)
        if (admits(accelerator, hardware->devices[i].kind))
            return hardware->devices[i].kind;
    /* A "0" left over in a shell profile does not show that the host has a GPU. Slurm's count of
     * GPUs does. */
    bool is_allocated = env_get(&facts->variables, "SLURM_GPUS_ON_NODE") != NULL;
    for (enum device_kind kind = DEVICE_CUDA;
         kind < DEVICE_KIND_COUNT && hardware->device_count == 0; kind++) {
        const char *list = env_get(&facts->variables, visibility_variables[kind]);
        if (!list && kind == DEVICE_ROCM)
            list = env_get(&facts->variables, "HIP_VISIBLE_DEVICES");
        if (list && admits(accelerator, kind) && (are_demanded || is_allocated || is_id(list)))
            return kind;
    }
    return DEVICE_NONE;
}

static int refuse_none(const struct job *job, const struct hardware *hardware,
                       const char *hidden_by, struct error *err)
{
    struct choice_word word = choice_word(ACCELERATOR_WORDS, job->accelerator);
    const char *wanted = job->accelerator == ACCELERATOR_AUTO ? "accelerator" : word.text;
    if (hidden_by)
        return fail(
            err,
            "the job needs at least 1 %s device, but %s leaves 0; change it, or add --unset %s",
            wanted, hidden_by, hidden_by);
    if (hardware->device_count)
        return fail(err,
                    "the job needs at least 1 %s device, and the host has 0; its devices are %s, "
                    "so change --accelerator",
                    wanted, device_kind_name(hardware->devices[0].kind));
    return fail(err,
                "the job needs at least 1 %s device, and the host has 0; check its driver and your "
                "allocation, or drop the device options",
                wanted);
}

int devices_list(const struct job *job, const struct host_facts *facts, struct job_devices *devices,
                 struct error *err)
{
    *devices = (struct job_devices){0};
    if (job_leaves_devices(job) || job_uses_ipus(job))
        return 0;
    devices->kind = choose_kind(job->accelerator, job_demands_devices(job), facts);
    list_found(&facts->hardware, devices);
    if (devices->kind != DEVICE_NONE && narrow_by_variables(&facts->variables, devices, err) < 0)
        return -1;
    if (devices->count)
        return narrow(devices, "--devices", job->devices, BY_TOOL, err);
    devices->kind = DEVICE_NONE;
    return job_demands_devices(job) ? refuse_none(job, &facts->hardware, devices->chosen_by, err)
                                    : 0;
}

/* A faulty list in a visibility variable is for the program to report, so the kind stands despite
 * the fault. */
enum device_kind devices_visible_kind(const struct host_facts *facts)
{
    struct job_devices devices = {.kind = choose_kind(ACCELERATOR_AUTO, false, facts)};
    list_found(&facts->hardware, &devices);
    bool are_hidden = devices.kind != DEVICE_NONE &&
                      narrow_by_variables(&facts->variables, &devices, &(struct error){0}) == 0 &&
                      devices.count == 0;
    enum device_kind kind = are_hidden ? DEVICE_NONE : devices.kind;
    devices_free(&devices);
    return kind;
}

int devices_bar(struct job_devices *devices, const struct strv *barred, struct error *err)
{
    struct job_devices left = {.kind = devices->kind, .chosen_by = devices->chosen_by};
    for (const struct job_device *item = devices->items; item < devices->items + devices->count;
         item++)
        if (!strv_contains(barred, item->id))
            add(&left, item->id, item->runtime_id, item->device);
    bool is_empty = devices->count && left.count == 0;
    if (left.count < devices->count)
        left.chosen_by = left.chosen_by ? left.chosen_by : "the roles' share";
    devices_free(devices);
    *devices = left;
    return is_empty ? fail(err, "the roles before it leave it no device; give each role its "
                                "ranks-per-node or devices, or give this one accelerator: cpu")
                    : 0;
}

char *devices_join(struct job_devices devices)
{
    struct buffer list = {0};
    for (size_t i = 0; i < devices.count; i++)
        buffer_printf(&list, "%s%s", i ? "," : "", devices.items[i].id);
    return buffer_take(&list);
}
