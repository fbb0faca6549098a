#include "engine/slurm/job_state.h"

#include "base/regex.h"
#include "base/text.h"
#include "engine/slurm/queue.h"
#include "engine/slurm/scontrol.h"

#include <stdlib.h>

void slurm_list_dead_nodes(const struct strv *env, const char *node_list, struct strv *nodes)
{
    char *choice = str_format("--nodes=%s", node_list ? node_list : "");
    struct buffer said = {0};
    struct strv words = {0};
    if (node_list && *node_list)
        slurm_call(env,
                   (const char *const[]){"sinfo", "--all", "--noheader", "--Node", choice,
                                         "--format=%N %T", NULL},
                   &said, &(struct error){0});
    strv_add_words(&words, buffer_text(&said));
    /* A star marks a node that does not respond. */
    for (size_t i = 0; i + 1 < words.count; i += 2)
        if (regex_matches("^down|\\*$", words.items[i + 1]) &&
            !strv_contains(nodes, words.items[i]))
            strv_add(nodes, words.items[i]);
    strv_free(&words);
    buffer_free(&said);
    free(choice);
}

/* The id of an array's last job also stands for the whole array, so the line is picked by
 * its id. */
static const char *find_line(const char *answer, const char *job_id)
{
    char *start = str_format("JobId=%s ", job_id);
    const char *line = strstr(answer, start);
    free(start);
    return line;
}

/* A preempted job stays RUNNING for its GraceTime, though its processes have been signalled. */
bool slurm_job_is_being_ended(const char *answer, const char *job_id)
{
    const char *line = find_line(answer, job_id);
    char *state = scontrol_field(line ? line : "", "JobState");
    bool is = regex_matches("^(?:COMPLETING|CANCELLED|TIMEOUT|PREEMPTED)$", state) ||
              (line && scontrol_field_holds(line, "PreemptTime", ":"));
    free(state);
    return is;
}

struct slurm_job_state slurm_job_state_read(const struct strv *env, const char *job_id)
{
    struct buffer said = {0};
    slurm_call(env, (const char *const[]){"scontrol", "-o", "show", "job", job_id, NULL}, &said,
               &(struct error){0});
    const char *line = find_line(buffer_text(&said), job_id);
    struct slurm_job_state state = {.is_known = line != NULL};
    if (line) {
        state.is_running = scontrol_field_holds(line, "JobState", "RUNNING");
        state.was_preempted = scontrol_field_holds(line, "PreemptTime", ":");
        state.has_timed_out = scontrol_field_holds(line, "Reason", "TimeLimit");
        state.has_lost_node = scontrol_field_holds(line, "Reason", "NodeDown");
        state.may_requeue = scontrol_number(line, "Requeue") > 0;
        state.restarts = scontrol_number(line, "Restarts");
        slurm_list_dead_nodes(env, getenv("SLURM_JOB_NODELIST"), &state.dead_nodes);
    }
    buffer_free(&said);
    return state;
}
