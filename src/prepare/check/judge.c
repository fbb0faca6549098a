#include "prepare/check/judge.h"

#include "base/env.h"
#include "base/text.h"
#include "plan/devices.h"
#include "prepare/check/inquiry.h"

#include <stdlib.h>

#define SYNC_REMEDY "copy it with 'rankrun sync'"
#define EXCLUDE_REMEDY ", or leave the host out with --exclude"

struct court {
    const struct testimony *testimony;
    struct findings *findings;
    char **texts;
    size_t count;
};

static void compare_answers(const struct court *court, const char *name, const char *subject,
                            struct concern concern)
{
    for (size_t i = 0; i < court->count; i++) {
        const struct strv *answers = &court->testimony->answers[i];
        if (answers->count)
            court->texts[i] = str_copy(env_get(answers, name) ? env_get(answers, name) : "none");
    }
    findings_compare(court->findings, concern, subject, court->texts);
}

static bool uses_python(const struct job *job)
{
    const char *program = job->command.count ? job->command.items[0] : ".py";
    return job->module || job->venv || strstr(program, "python") ||
           text_ends_with(program, ".py") || text_ends_with(program, ".sh");
}

static void judge_software(const struct court *court)
{
    static const char *const packages[] = {INQUIRY_PACKAGES};
    static const char remedy[] =
        "use one environment everywhere, as with --venv and 'rankrun sync'";
    bool matters = uses_python(court->testimony->job);
    compare_answers(court, "python", "Python", (struct concern){"python", matters, remedy});
    for (size_t i = 0; i < court->count; i++)
        if (text_equal(env_get(&court->testimony->answers[i], "python"), "broken"))
            court->texts[i] = str_copy("its Python does not start");
    findings_add_each(
        court->findings,
        (struct concern){"python", matters,
                         "see why with 'rankrun exec python3 -c pass', under the same options"},
        court->texts);
    for (size_t i = 0; i < court->count; i++)
        if (env_get(&court->testimony->answers[i], "no-module"))
            court->texts[i] =
                str_format("its Python has no module %s", court->testimony->job->module);
    findings_add_each(
        court->findings,
        (struct concern){"program", true, "install it, or choose an environment with --venv"},
        court->texts);
    for (size_t i = 0; i < COUNT_OF(packages); i++) {
        char *name = str_format("package-%s", packages[i]);
        compare_answers(court, name, packages[i], (struct concern){"framework", matters, remedy});
        free(name);
    }
    compare_answers(
        court, "driver", "driver",
        (struct concern){"driver", false, "have one version installed everywhere" EXCLUDE_REMEDY});
    compare_answers(court, "mpi", "MPI",
                    (struct concern){"mpi", true, "load one version everywhere with --setup"});
}

/* The answer of that name for one of the paths, or NULL if it is empty. The caller frees it. */
static char *answer_for_path(const struct strv *answers, const char *name, size_t path)
{
    struct strv values = {0};
    env_list(answers, name, &values);
    char *value = path < values.count && *values.items[path] ? str_copy(values.items[path]) : NULL;
    strv_free(&values);
    return value;
}

static void judge_path(const struct court *court, size_t path)
{
    const struct testimony *testimony = court->testimony;
    const char *name = testimony->paths->items[path];
    char *absence = str_format("absent=%zu", path);
    for (size_t i = 0; i < court->count; i++)
        if (strv_contains(&testimony->answers[i], absence))
            court->texts[i] = str_format("%s is missing or unreadable", name);
    findings_add_each(court->findings,
                      (struct concern){"path", true,
                                       testimony->job->container
                                           ? SYNC_REMEDY ", or bring it in with --mount"
                                           : SYNC_REMEDY ", or mount it there"},
                      court->texts);
    size_t unmeasured = 0;
    for (size_t i = 0; i < court->count; i++) {
        court->texts[i] = answer_for_path(&testimony->answers[i], "contents", path);
        unmeasured += testimony->answers[i].count && !court->texts[i] &&
                      !strv_contains(&testimony->answers[i], absence);
    }
    if (unmeasured)
        strv_printf(
            &court->findings->facts,
            "%s\tpresent, but not compared on %zu host%s: it is large, or only in the container",
            name, unmeasured, text_plural(unmeasured));
    findings_compare(
        court->findings,
        (struct concern){"path", true, SYNC_REMEDY ", with --delete if there are files too many"},
        name, court->texts);
    free(absence);
}

static void judge_files(const struct court *court)
{
    const struct job *job = court->testimony->job;
    for (size_t i = 0; (job->command.count || job->module) && i < court->count; i++)
        court->texts[i] = answer_for_path(&court->testimony->answers[i], "sources", 0);
    findings_compare(court->findings, (struct concern){"directory", false, SYNC_REMEDY},
                     "the directory's scripts", court->texts);
    for (size_t path = 0; path < court->testimony->paths->count; path++)
        judge_path(court, path);
}

static void judge_size(const struct court *court)
{
    const struct testimony *testimony = court->testimony;
    for (size_t i = 0; i < court->count; i++)
        if (testimony->answers[i].count)
            court->texts[i] = str_format("%zu", testimony->facts[i].hardware.core_count);
    findings_compare(
        court->findings,
        (struct concern){
            "cpus", false,
            "the slowest rank sets the pace; check its limits and offline CPUs" EXCLUDE_REMEDY},
        "cores", court->texts);
    /* Like machines differ by a little, so each is rounded to the first that is near. */
    for (size_t i = 0; i < court->count; i++) {
        double own = env_number(&testimony->answers[i], "memory");
        for (size_t other = 0; own > 0 && !court->texts[i]; other++) {
            double theirs = env_number(&testimony->answers[other], "memory");
            if (theirs > own * 0.97 && theirs < own * 1.03)
                court->texts[i] = str_copy(text_size((uint64_t)theirs * 1024).text);
        }
    }
    findings_compare(court->findings,
                     (struct concern){"memory", false, "check for a failed module" EXCLUDE_REMEDY},
                     "memory", court->texts);
    for (size_t i = 0; i < court->count; i++) {
        double available = env_number(&testimony->answers[i], "available");
        if (available > 0 && available < env_number(&testimony->answers[i], "memory") / 10)
            court->texts[i] = str_format("only %s of its memory is available",
                                         text_size((uint64_t)available * 1024).text);
    }
    findings_add_each(court->findings,
                      (struct concern){"memory", false, "see what uses it" EXCLUDE_REMEDY},
                      court->texts);
}

/* Names the job's device that the line is about, or returns NULL. AMD's driver does not say which.
 */
static char *name_busy_device(const struct job_devices *devices, const char *line)
{
    if (*line == '-')
        return devices->count && devices->kind == DEVICE_ROCM ? str_copy("a device") : NULL;
    for (const struct job_device *own = devices->items; own < devices->items + devices->count;
         own++) {
        const char *uuid = own->device && own->device->uuid ? own->device->uuid : own->id;
        if (text_starts_with(line, uuid))
            return str_format("device %s", own->id);
    }
    return NULL;
}

static char *describe_busy(const struct job_devices *devices, const struct strv *answers)
{
    struct strv lines = {0};
    struct buffer text = {0};
    env_list(answers, "busy", &lines);
    for (size_t i = 0; i < lines.count; i++) {
        char *name = name_busy_device(devices, lines.items[i]);
        if (name)
            buffer_printf(&text, "%s%s is in use by%s", text.length ? "; " : "", name,
                          strchrnul(lines.items[i], ' '));
        free(name);
    }
    strv_free(&lines);
    return text.length ? buffer_take(&text) : NULL;
}

static void judge_devices(const struct court *court)
{
    const struct testimony *testimony = court->testimony;
    char **busy = findings_make_texts(court->findings);
    for (size_t i = 0; i < court->count; i++) {
        struct job_devices devices = {0};
        if (!testimony->answers[i].count)
            continue;
        devices_list(testimony->job, &testimony->facts[i], &devices, &(struct error){""});
        court->texts[i] = devices.count
                              ? str_format("%zu %s", devices.count, device_kind_name(devices.kind))
                              : str_copy("none");
        busy[i] = describe_busy(&devices, &testimony->answers[i]);
        devices_free(&devices);
    }
    findings_compare(court->findings,
                     (struct concern){"devices", false,
                                      "check its driver and visibility variables" EXCLUDE_REMEDY},
                     "devices", court->texts);
    findings_add_each(
        court->findings,
        (struct concern){"busy-devices", true,
                         "have that process ended, or choose other devices with --devices"},
        busy);
    free(busy);
}

void judge_hosts(const struct testimony *testimony, struct findings *findings)
{
    struct court court = {testimony, findings, findings_make_texts(findings),
                          findings->hosts->count};
    judge_files(&court);
    judge_software(&court);
    judge_size(&court);
    judge_devices(&court);
    free(court.texts);
}
