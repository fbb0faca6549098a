#include "record/fates.h"

#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"

#include <stdlib.h>

enum fate {
    FATE_ALIKE,
    FATE_FINISHED,
    FATE_ALSO_FAILED,
    FATE_CONSEQUENCE,
    FATE_STOPPED,
    FATE_FORCED,
    FATE_UNHEARD,
    FATE_COUNT
};

static enum fate fate_of(const struct rank_state *rank)
{
    if (!rank->order)
        return FATE_UNHEARD;
    if (rank->end.wait_status == 0)
        return FATE_FINISHED;
    if (rank->end.was_forced)
        return FATE_FORCED;
    if (rank_failed_by_itself(rank))
        return FATE_ALSO_FAILED;
    return rank->end.symptom == SYMPTOM_BLAMES_PEER ? FATE_CONSEQUENCE : FATE_STOPPED;
}

static void describe_fate(struct buffer *out, enum fate fate, const struct verdict *verdict,
                          const struct evidence *evidence)
{
    static const char *const words[FATE_COUNT] = {
        [FATE_ALIKE] = "failed alike",
        [FATE_FINISHED] = "exited with status 0",
        [FATE_ALSO_FAILED] = "failed after it, perhaps as a consequence",
        [FATE_CONSEQUENCE] = "failed as a consequence, having lost a peer",
        [FATE_UNHEARD] =
            "no word of the end; a host that loses its link or its agent ends its own ranks",
    };
    if (fate == FATE_FORCED && evidence->launch->was_killed)
        buffer_add_text(out, "killed at your request");
    else if (fate == FATE_FORCED)
        buffer_printf(out,
                      "killed with SIGKILL, still running after the grace period of %s (--grace)",
                      duration_format(evidence->grace).text);
    else if (fate == FATE_ALIKE && verdict->alike_count == evidence->launch->rank_count)
        buffer_add_text(out,
                        "failed alike, so the cause is in the job, and not in one rank or host");
    else if (fate == FATE_STOPPED && verdict->outcome.status == RUN_STOPPED)
        buffer_add_text(out, "ended with a status other than 0");
    else if (fate == FATE_STOPPED && verdict->outcome.is_guess &&
             verdict->outcome.cause != CAUSE_OUT_OF_MEMORY)
        buffer_add_text(out,
                        "stopped by rankrun, with no complaint of a lost peer, so worth a look");
    else if (fate == FATE_STOPPED)
        buffer_add_text(out, "stopped by rankrun, as a consequence");
    else
        buffer_add_text(out, words[fate]);
}

void fates_add_others(struct buffer *out, size_t named, const struct verdict *verdict,
                      const struct evidence *evidence)
{
    const struct launch_state *launch = evidence->launch;
    uint32_t *ranks = mem_array(launch->rank_count, sizeof *ranks);
    for (enum fate fate = 0; fate < FATE_COUNT; fate++) {
        size_t count = 0;
        for (uint32_t rank = 0; rank < launch->rank_count; rank++)
            if (rank != named && (outcome_is_shared_by(&verdict->outcome, launch, rank)
                                      ? FATE_ALIKE
                                      : fate_of(&launch->ranks[rank])) == fate)
                ranks[count++] = rank;
        if (count == 0)
            continue;
        buffer_printf(out, "\n  rank%s ", text_plural(count));
        text_add_ranges(out, ranks, count);
        buffer_add_text(out, ": ");
        describe_fate(out, fate, verdict, evidence);
    }
    free(ranks);
}

size_t fates_name_failed_saver(struct buffer *out, const struct verdict *verdict,
                               const struct evidence *evidence)
{
    for (size_t i = 0; i < evidence->launch->rank_count; i++) {
        const struct rank_state *rank = &evidence->launch->ranks[i];
        enum fate fate = fate_of(rank);
        if ((fate != FATE_STOPPED && fate != FATE_ALSO_FAILED) ||
            rank_exit_code(rank) == STATUS_SIGNAL_BASE + verdict->outcome.stop_signal)
            continue;
        buffer_printf(out, "\n  rank %zu on %s then %s", i,
                      evidence->hosts->items[rank->agent].label,
                      signal_describe_end(rank->end.wait_status).text);
        return i;
    }
    return NOBODY;
}
