#include "plan/findings.h"

#include "base/text.h"
#include "job/grouping.h"
#include "job/ranges.h"

#include <stdlib.h>

struct finding *findings_add(struct findings *findings, struct check_id check, char *message)
{
    findings->items = mem_grow(findings->items, findings->count, sizeof *findings->items);
    findings->items[findings->count] = (struct finding){check, {0}, message};
    return &findings->items[findings->count++];
}

char **findings_make_texts(const struct findings *findings)
{
    return mem_array(findings->hosts->count, sizeof(char *));
}

static void clear(const struct findings *findings, char **texts, struct host_group *groups,
                  size_t count)
{
    host_groups_free(groups, count);
    for (size_t i = 0; i < findings->hosts->count; i++)
        str_replace(&texts[i], NULL);
}

void findings_add_each(struct findings *findings, struct check_id check, char **texts)
{
    struct host_group *groups = NULL;
    size_t count = host_groups_make(findings->hosts, (const char *const *)texts, &groups);
    for (size_t i = 0; i < count; i++) {
        char *message = ranges_fold(&groups[i].labels);
        str_replace(&message, str_format("%s: %s", message, groups[i].text));
        strv_add_all(&findings_add(findings, check, message)->hosts, &groups[i].labels);
    }
    clear(findings, texts, groups, count);
}

/* The first group counts as the norm. Among groups of equal size, "none" comes last. */
static int larger_first(const void *left, const void *right)
{
    const struct host_group *a = left;
    const struct host_group *b = right;
    if (a->labels.count != b->labels.count)
        return a->labels.count > b->labels.count ? -1 : 1;
    int order = text_equal(a->text, "none") - text_equal(b->text, "none");
    return order ? order : (a->first > b->first) - (a->first < b->first);
}

/* As in "15 hosts: 2.4; node7: 2.3". */
static char *describe(const struct host_group *groups, size_t count)
{
    if (count == 1)
        return str_copy(groups[0].text);
    struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        bool is_counted = i == 0 && groups[0].labels.count > max_size(groups[1].labels.count, 2);
        char *names = is_counted ? str_format("%zu hosts", groups[i].labels.count)
                                 : ranges_fold(&groups[i].labels);
        buffer_printf(&text, "%s%s: %s", i ? "; " : "", names, groups[i].text);
        free(names);
    }
    return buffer_take(&text);
}

void findings_compare(struct findings *findings, struct check_id check, const char *subject,
                      char **texts)
{
    struct host_group *groups = NULL;
    size_t count = host_groups_make(findings->hosts, (const char *const *)texts, &groups);
    if (count > 1 || (count == 1 && !text_equal(groups[0].text, "none"))) {
        qsort(groups, count, sizeof *groups, larger_first);
        char *text = describe(groups, count);
        strv_printf(&findings->facts, "%s\t%s", subject, text);
        struct finding *finding =
            count > 1 ? findings_add(findings, check,
                                     str_format("the hosts differ in %s: %s", subject, text))
                      : NULL;
        for (size_t i = 1; finding && i < count; i++)
            strv_add_all(&finding->hosts, &groups[i].labels);
        free(text);
    }
    clear(findings, texts, groups, count);
}

size_t findings_count_errors(const struct findings *findings)
{
    size_t count = 0;
    for (size_t i = 0; i < findings->count; i++)
        count += findings->items[i].check.is_error;
    return count;
}

void findings_free(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        strv_free(&findings->items[i].hosts);
        free(findings->items[i].message);
    }
    free(findings->items);
    strv_free(&findings->facts);
}
