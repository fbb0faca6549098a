#include "job/node_range.h"

#include "base/strv.h"
#include "base/text.h"
#include "job/bounds.h"

int node_range_read(const char *text, uint32_t *fewest, uint32_t *most, struct error *err)
{
    struct strv ends = {0};
    strv_add_split(&ends, text, ':');
    bool is_valid = ends.count <= 2 && text_to_number(ends.items[0], 1, MAX_HOSTS, fewest) &&
                    text_to_number(ends.items[ends.count - 1], 1, MAX_HOSTS, most);
    strv_free(&ends);
    if (!is_valid)
        return fail(err, "expected a whole number from 1 to %d, or a range as in 2:4", MAX_HOSTS);
    if (*fewest > *most)
        return fail(err, "the fewest hosts, %u, are more than the most, %u; write MIN:MAX", *fewest,
                    *most);
    *fewest = *fewest == *most ? 0 : *fewest;
    return 0;
}

size_t node_range_fit(struct node_range range, size_t hosts)
{
    size_t size = hosts - (hosts % max_size(range.step, 1));
    return size >= range.fewest ? size : 0;
}

size_t node_range_smallest(struct node_range range)
{
    return node_range_fit(range, range.fewest + max_size(range.step, 1) - 1);
}
