#include "prepare/check/judge.h"

#include "base/env.h"
#include "base/text.h"
#include "plan/devices.h"
#include "prepare/check/host_query.h"

#include <stdlib.h>

#define SYNC_REMEDY "copy it with 'rankrun sync'"
#define EXCLUDE_REMEDY ", or leave the host out with --exclude"

struct compare_state {
    const struct host_answers *answers;
    struct findings *findings;
    char **texts;
    size_t count;
};

static void compare_answers(const struct compare_state *state, const char *name,
                            const char *subject, struct check_id check)
{
    for (size_t i = 0; i < state->count; i++) {
        const struct strv *answers = &state->answers->answers[i];
        if (answers->count)
            state->texts[i] = str_copy(env_get(answers, name) ? env_get(answers, name) : "none");
    }
    findings_compare(state->findings, check, subject, state->texts);
}

static bool uses_python(const struct job *job)
{
    const char *program = job->command.count ? job->command.items[0] : ".py";
    return job->module || job->venv || strstr(program, "python") ||
           text_ends_with(program, ".py") || text_ends_with(program, ".sh");
}

static void judge_software(const struct compare_state *state)
{
    static const char *const packages[] = {HOST_QUERY_PACKAGES};
    static const char remedy[] =
        "use one environment everywhere, as with --venv and 'rankrun sync'";
    bool matters = uses_python(state->answers->job);
    compare_answers(state, "python", "Python", (struct check_id){"python", matters, remedy});
    for (size_t i = 0; i < state->count; i++)
        if (text_equal(env_get(&state->answers->answers[i], "python"), "broken"))
            state->texts[i] = str_copy("its Python does not start");
    findings_add_each(
        state->findings,
        (struct check_id){"python", matters,
                          "see why with 'rankrun exec python3 -c pass', under the same options"},
        state->texts);
    for (size_t i = 0; i < state->count; i++)
        if (env_get(&state->answers->answers[i], "no-module"))
            state->texts[i] =
                str_format("its Python has no module %s", state->answers->job->module);
    findings_add_each(
        state->findings,
        (struct check_id){"program", true, "install it, or choose an environment with --venv"},
        state->texts);
    for (size_t i = 0; i < COUNT_OF(packages); i++) {
        char *name = str_format("package-%s", packages[i]);
        compare_answers(state, name, packages[i], (struct check_id){"framework", matters, remedy});
        free(name);
    }
    compare_answers(
        state, "driver", "driver",
        (struct check_id){"driver", false, "have one version installed everywhere" EXCLUDE_REMEDY});
    compare_answers(state, "mpi", "MPI",
                    (struct check_id){"mpi", true, "load one version everywhere with --setup"});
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

static void judge_path(const struct compare_state *state, size_t path)
{
    const struct host_answers *answers = state->answers;
    const char *name = answers->paths->items[path];
    char *absence = str_format("absent=%zu", path);
    for (size_t i = 0; i < state->count; i++)
        if (strv_contains(&answers->answers[i], absence))
            state->texts[i] = str_format("%s is missing or unreadable", name);
    findings_add_each(state->findings,
                      (struct check_id){"path", true,
                                        answers->job->container
                                            ? SYNC_REMEDY ", or bring it in with --mount"
                                            : SYNC_REMEDY ", or mount it there"},
                      state->texts);
    size_t unmeasured = 0;
    for (size_t i = 0; i < state->count; i++) {
        state->texts[i] = answer_for_path(&answers->answers[i], "contents", path);
        unmeasured += answers->answers[i].count && !state->texts[i] &&
                      !strv_contains(&answers->answers[i], absence);
    }
    if (unmeasured)
        strv_printf(
            &state->findings->facts,
            "%s\tpresent, but not compared on %zu host%s: it is large, or only in the container",
            name, unmeasured, text_plural(unmeasured));
    findings_compare(
        state->findings,
        (struct check_id){"path", true, SYNC_REMEDY ", with --delete if there are files too many"},
        name, state->texts);
    free(absence);
}

static void judge_files(const struct compare_state *state)
{
    const struct job *job = state->answers->job;
    for (size_t i = 0; (job->command.count || job->module) && i < state->count; i++)
        state->texts[i] = answer_for_path(&state->answers->answers[i], "sources", 0);
    findings_compare(state->findings, (struct check_id){"directory", false, SYNC_REMEDY},
                     "the directory's scripts", state->texts);
    for (size_t path = 0; path < state->answers->paths->count; path++)
        judge_path(state, path);
}

static void judge_size(const struct compare_state *state)
{
    const struct host_answers *answers = state->answers;
    for (size_t i = 0; i < state->count; i++)
        if (answers->answers[i].count)
            state->texts[i] = str_format("%zu", answers->facts[i].hardware.core_count);
    findings_compare(
        state->findings,
        (struct check_id){
            "cpus", false,
            "the slowest rank sets the pace; check its limits and offline CPUs" EXCLUDE_REMEDY},
        "cores", state->texts);
    /* Equal machines differ a little in memory, so each takes the first size within 3% of
     * its own. */
    for (size_t i = 0; i < state->count; i++) {
        double own = env_number(&answers->answers[i], "memory");
        for (size_t other = 0; own > 0 && !state->texts[i]; other++) {
            double theirs = env_number(&answers->answers[other], "memory");
            if (theirs > own * 0.97 && theirs < own * 1.03)
                state->texts[i] = str_copy(text_size((uint64_t)theirs * 1024).text);
        }
    }
    findings_compare(state->findings,
                     (struct check_id){"memory", false, "check for a failed module" EXCLUDE_REMEDY},
                     "memory", state->texts);
    for (size_t i = 0; i < state->count; i++) {
        double available = env_number(&answers->answers[i], "available");
        if (available > 0 && available < env_number(&answers->answers[i], "memory") / 10)
            state->texts[i] = str_format("only %s of its memory is available",
                                         text_size((uint64_t)available * 1024).text);
    }
    findings_add_each(state->findings,
                      (struct check_id){"memory", false, "see what uses it" EXCLUDE_REMEDY},
                      state->texts);
}

/* Names the job's device that the line is about, or returns NULL. A line that starts with "-" is
 * from AMD's driver, which does not name the device. */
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

static void judge_devices(const struct compare_state *state)
{
    const struct host_answers *answers = state->answers;
    char **busy = findings_make_texts(state->findings);
    for (size_t i = 0; i < state->count; i++) {
        struct job_devices devices = {0};
        if (!answers->answers[i].count)
            continue;
        devices_list(answers->job, &answers->facts[i], &devices, &(struct error){0});
        state->texts[i] = devices.count
                              ? str_format("%zu %s", devices.count, device_kind_name(devices.kind))
                              : str_copy("none");
        busy[i] = describe_busy(&devices, &answers->answers[i]);
        devices_free(&devices);
    }
    findings_compare(state->findings,
                     (struct check_id){"devices", false,
                                       "check its driver and visibility variables" EXCLUDE_REMEDY},
                     "devices", state->texts);
    findings_add_each(
        state->findings,
        (struct check_id){"busy-devices", true,
                          "have that process ended, or choose other devices with --devices"},
        busy);
    free(busy);
}

void judge_hosts(const struct host_answers *answers, struct findings *findings)
{
    struct compare_state state = {answers, findings, findings_make_texts(findings),
                                  findings->hosts->count};
    judge_files(&state);
    judge_software(&state);
    judge_size(&state);
    judge_devices(&state);
    free(state.texts);
}
