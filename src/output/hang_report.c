#include "output/hang_report.h"

#include "base/text.h"

enum { MOST_GROUPS = 6, MOST_FRAMES = 8 };

static void add_missing_stack_reason(struct buffer *out, const struct rank_snapshot *snapshots,
                                     size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (snapshots[i].view.lack && snapshots[i].view.frames.count == 0) {
            buffer_printf(out, "\n  no stack of rank %zu: %s", i, snapshots[i].view.lack);
            return;
        }
    }
}

void hang_report_add_groups(struct buffer *out, const struct rank_snapshot *snapshots, size_t count,
                            size_t suspect)
{
    struct rank_snapshot_group *groups = NULL;
    size_t group_count = rank_snapshots_group(snapshots, count, &groups);
    for (size_t i = 0; i < group_count; i++) {
        bool is_shown = i < MOST_GROUPS - 1 || i + 1 == group_count;
        if (i == MOST_GROUPS - 1 && !is_shown)
            buffer_printf(out, "\n  %zu more group%s of ranks, not shown",
                          group_count - MOST_GROUPS, text_plural(group_count - MOST_GROUPS));
        if (!is_shown || (groups[i].ranks.count == 1 && groups[i].ranks.items[0] == suspect))
            continue;
        buffer_add_text(out, "\n  ");
        text_add_ranks(out, groups[i].ranks.items, groups[i].ranks.count);
        buffer_printf(out, ": %s", groups[i].first->words);
    }
    add_missing_stack_reason(out, snapshots, count);
    rank_snapshot_groups_free(groups, group_count);
}

void hang_report_list_frames(const struct rank_snapshot *snapshot, struct strv *lines)
{
    for (size_t i = min_size(snapshot->view.frames.count, MOST_FRAMES); i > 0; i--)
        strv_add(lines, snapshot->view.frames.items[i - 1]);
}

void hang_report_add_stacks(struct buffer *out, const struct rank_snapshot *snapshots, size_t count)
{
    struct rank_snapshot_group *groups = NULL;
    size_t group_count = rank_snapshots_group(snapshots, count, &groups);
    for (size_t i = 0; i < group_count; i++) {
        const struct rank_snapshot *first = groups[i].first;
        buffer_add_text(out, "\n");
        text_add_ranks(out, groups[i].ranks.items, groups[i].ranks.count);
        buffer_printf(out, ": %s", first->words);
        for (size_t frame = first->view.frames.count; frame > 0; frame--)
            buffer_printf(out, "\n  | %s", first->view.frames.items[frame - 1]);
    }
    add_missing_stack_reason(out, snapshots, count);
    rank_snapshot_groups_free(groups, group_count);
}
