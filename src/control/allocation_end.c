#include "control/allocation_end.h"

#include "base/capture.h"
#include "base/env.h"
#include "engine/slurm/job_state.h"
#include "engine/slurm/time_limit.h"

#include <stdlib.h>

/* A short run never asks, and no run's start waits for the answer. */
#define FIRST_QUESTION SECOND
#define LONGEST_SILENCE (10 * MINUTE)
#define TIME_TO_ANSWER (3 * SECOND)
/* As Slurm's default MessageTimeout. Without the answer, a cancelled job may pass for finished. */
#define LONGEST_STATE_QUESTION (10 * SECOND)

struct allocation_end {
    const struct strv *env;
    millis grace;
    millis began;
    struct allocation_end_handler handler;
    struct event *question_timer;
    struct event *stop_timer;
    struct capture_batch *question;
    struct capture_batch *state_question;
};

static void on_answer(void *context, struct captured *answer)
{
    struct allocation_end *end = context;
    millis delay = 0;
    /* If Slurm does not answer, the stop stays as its last answer has set it. */
    if (!time_limit_read_stop(buffer_text(&answer->out), end->grace, clock_now() - end->began,
                              &delay)) {
        timer_start(end->question_timer, MINUTE);
    } else if (delay == NEVER) {
        event_del(end->stop_timer);
        timer_start(end->question_timer, LONGEST_SILENCE);
    } else {
        timer_start(end->stop_timer, delay);
        if (delay > TIME_TO_ANSWER + SECOND)
            timer_start(end->question_timer, min_millis(delay - TIME_TO_ANSWER, LONGEST_SILENCE));
    }
}

static void on_question_due(EVENT_ARGS)
{
    struct allocation_end *end = context;
    struct strv argv = {0};
    strv_add_each(&argv, "/bin/sh", "-c", time_limit_question);
    capture_start(&end->question, &(struct capture){&argv, end->env, NULL, MINUTE}, 1, 1, on_answer,
                  end);
    strv_free(&argv);
}

static void on_stop_due(EVENT_ARGS)
{
    const struct allocation_end *end = context;
    end->handler.is_near(end->handler.context);
}

struct allocation_end *allocation_end_watch(const struct strv *env, millis grace,
                                            struct allocation_end_handler handler)
{
    if (!env_get(env, "SLURM_JOB_ID"))
        return NULL;
    struct allocation_end *end = mem_array(1, sizeof *end);
    *end = (struct allocation_end){.env = env,
                                   .grace = grace,
                                   .began = clock_now(),
                                   .handler = handler,
                                   .question_timer = loop_timer(on_question_due, end),
                                   .stop_timer = loop_timer(on_stop_due, end)};
    timer_start(end->question_timer, FIRST_QUESTION);
    return end;
}

static void on_state(void *context, struct captured *answer)
{
    const struct allocation_end *end = context;
    if (slurm_job_is_being_ended(buffer_text(&answer->out), env_text(end->env, "SLURM_JOB_ID")))
        end->handler.has_come(end->handler.context);
}

void allocation_end_ask(struct allocation_end *end)
{
    if (!end || end->state_question)
        return;
    struct strv argv = {0};
    strv_add_each(&argv, "scontrol", "-o", "show", "job", env_text(end->env, "SLURM_JOB_ID"));
    capture_start(&end->state_question,
                  &(struct capture){&argv, end->env, NULL, LONGEST_STATE_QUESTION}, 1, 1, on_state,
                  end);
    strv_free(&argv);
}

bool allocation_end_has_answered(const struct allocation_end *end)
{
    return !end || !end->state_question;
}

void allocation_end_destroy(struct allocation_end *end)
{
    if (!end)
        return;
    capture_cancel(&end->question);
    capture_cancel(&end->state_question);
    event_release(&end->question_timer);
    event_release(&end->stop_timer);
    free(end);
}
