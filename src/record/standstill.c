#include "record/standstill.h"

#include "base/text.h"

enum { MOST_GROUPS = 6, MOST_FRAMES = 8 };

static void add_ranks(struct buffer *out, const struct numbers *ranks)
{
    buffer_printf(out, "rank%s ", text_plural(ranks->count));
    text_add_ranges(out, ranks->items, ranks->count);
}

static void add_lack(struct buffer *out, const struct posture *postures, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (postures[i].view.lack && postures[i].frames.count == 0) {
            buffer_printf(out, "\n  no stack of rank %zu: %s", i, postures[i].view.lack);
            return;
        }
    }
}

void standstill_add_groups(struct buffer *out, const struct posture *postures, size_t count,
                           size_t suspect)
{
    struct posture_group *groups = NULL;
    size_t group_count = postures_group(postures, count, &groups);
    for (size_t i = 0; i < group_count; i++) {
        bool is_shown = i < MOST_GROUPS - 1 || i + 1 == group_count;
        if (i == MOST_GROUPS - 1 && !is_shown)
            buffer_printf(out, "\n  %zu more groups of ranks are elsewhere",
                          group_count - MOST_GROUPS);
        if (!is_shown || (groups[i].ranks.count == 1 && groups[i].ranks.items[0] == suspect))
            continue;
        buffer_add_text(out, "\n  ");
        add_ranks(out, &groups[i].ranks);
        buffer_printf(out, ": %s", groups[i].first->words);
    }
    add_lack(out, postures, count);
    posture_groups_free(groups, group_count);
}

void standstill_list_frames(const struct posture *posture, struct strv *lines)
{
    for (size_t i = min_size(posture->frames.count, MOST_FRAMES); i > 0; i--)
        strv_add(lines, posture->frames.items[i - 1]);
}

void standstill_add_stacks(struct buffer *out, const struct posture *postures, size_t count)
{
    struct posture_group *groups = NULL;
    size_t group_count = postures_group(postures, count, &groups);
    for (size_t i = 0; i < group_count; i++) {
        const struct posture *first = groups[i].first;
        buffer_add_text(out, "\n");
        add_ranks(out, &groups[i].ranks);
        buffer_printf(out, ": %s", first->words);
        for (size_t frame = first->frames.count; frame > 0; frame--)
            buffer_printf(out, "\n  | %s", first->frames.items[frame - 1]);
    }
    add_lack(out, postures, count);
    posture_groups_free(groups, group_count);
}
