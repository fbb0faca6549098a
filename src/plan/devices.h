/* Which of a host's accelerators the job has, and in what order. */
#pragma once

#include "job/job.h"
#include "plan/facts.h"

struct job_device {
    char *id;                    /* the vendor tool's number, or the id that the user wrote */
    char *runtime_id;            /* what stands for it in the visibility variable */
    const struct device *device; /* NULL for an id that says nothing of its place, as MIG's */
};

struct job_devices {
    enum device_kind kind;
    struct job_device *items; /* local rank N owns the Nth --devices-per-rank of them */
    size_t count;
    const char *chosen_by; /* the option or variable that gave them and their order, or NULL */
};

/* The list is to be freed even after a failure. An error does not name the host. */
int devices_list(const struct job *job, const struct host_facts *facts, struct job_devices *devices,
                 struct error *err);
/* Drops the devices with these ids, which other roles have. Fails if no device is left. */
int devices_bar(struct job_devices *devices, const struct strv *barred, struct error *err);
uint32_t devices_per_rank(const struct job *job);
/* Whether a rank is shown only its own among a host's devices. */
bool devices_are_isolated(const struct job *job, const struct job_devices *devices);
void devices_free(struct job_devices *devices);
/* The devices' ids, between commas. The caller frees it. */
char *devices_join(struct job_devices devices);

/* The kind of device that a program would find on the host by itself. */
enum device_kind devices_visible_kind(const struct host_facts *facts);
