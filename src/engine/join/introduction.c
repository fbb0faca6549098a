#include "engine/join/introduction.h"

#include "base/regex.h"
#include "base/text.h"

#include <stdlib.h>

#define NO_RUN "-"

uint32_t introduction_node_rank(const struct job *job)
{
    return job->node_rank ? (uint32_t)strtoul(job->node_rank, NULL, 10) : NO_NODE_RANK;
}

char *introduction_write(const struct job *job, const struct job_standing *standing,
                         const char *name)
{
    return str_format("v%d %u %u %u %u %u %u %u %s %s", LINK_VERSION, job->nodes,
                      job->node_range.fewest, job->node_range.step, introduction_node_rank(job),
                      job->ranks_per_node, standing->attempts, standing->used_restarts,
                      standing->run_id ? standing->run_id : NO_RUN, name);
}

struct introduction introduction_read(const char *text)
{
    struct introduction own = {0};
    uint32_t *const numbers[] = {&own.nodes,
                                 &own.range.fewest,
                                 &own.range.step,
                                 &own.node_rank,
                                 &own.slots,
                                 &own.standing.attempts,
                                 &own.standing.used_restarts};
    struct strv words = {0};
    uint32_t version = 0;
    strv_add_words(&words, text);
    own.is_same_release = words.count > COUNT_OF(numbers) + 2 && *text == 'v' &&
                          text_to_number(words.items[0] + 1, LINK_VERSION, LINK_VERSION, &version);
    for (size_t i = 0; i < COUNT_OF(numbers) && own.is_same_release; i++)
        own.is_same_release = text_to_number(words.items[i + 1], 0, UINT32_MAX, numbers[i]);
    /* The run's id becomes the name of a directory. */
    if (own.is_same_release && regex_matches("^\\w[\\w-]*$", words.items[COUNT_OF(numbers) + 1]))
        own.standing.run_id = str_copy(words.items[COUNT_OF(numbers) + 1]);
    own.slots = (uint32_t)min_size(own.slots, MAX_RANKS_PER_HOST);
    own.name = str_copy(words.count ? words.items[words.count - 1] : "a host");
    strv_free(&words);
    return own;
}

void introduction_free(struct introduction *introduction)
{
    free(introduction->standing.run_id);
    free(introduction->name);
}

/* The caller frees it. */
static char *describe_size(uint32_t nodes, struct node_range range)
{
    if (range.step > 1)
        return str_format("%u:%u in steps of %u", range.fewest, nodes, range.step);
    return range.fewest ? str_format("%u:%u", range.fewest, nodes) : str_format("%u", nodes);
}

char *introduction_find_mismatch(const struct introduction *introduction, const struct job *job)
{
    if (!introduction->is_same_release)
        return str_format(
            "%s has another release of rankrun than the first host; give all the same",
            introduction->name);
    char *theirs = describe_size(introduction->nodes, introduction->range);
    char *ours = describe_size(job->nodes, job->node_range);
    bool is_beyond =
        introduction->node_rank != NO_NODE_RANK && introduction->node_rank >= job->nodes;
    char *mismatch = text_equal(theirs, ours) && !is_beyond
                         ? NULL
                         : str_format("%s expects %s hosts, and the first host %s; give all the "
                                      "same number",
                                      introduction->name, theirs, ours);
    free(theirs);
    free(ours);
    return mismatch;
}
