#include "job/ranges.h"

#include "base/text.h"
#include "job/bounds.h"

#include <ctype.h>
#include <stdlib.h>

enum { MOST_DIGITS = 18 };

struct range {
    unsigned long long low;
    unsigned long long high;
    int width;
};

static bool read_bound(const char **at, unsigned long long *bound)
{
    size_t digits = strspn(*at, "0123456789");
    *bound = strtoull(*at, NULL, 10);
    *at += digits;
    return digits > 0 && digits <= MOST_DIGITS;
}

/* *at points to the [ or , before a range, and is left on the , or ] after it. */
static int read_range(const char **at, struct range *range, struct error *err)
{
    const char *start = ++*at;
    bool valid = read_bound(at, &range->low);
    range->width = (int)(*at - start);
    range->high = range->low;
    if (valid && **at == '-') {
        ++*at;
        valid = read_bound(at, &range->high);
    }
    if (!strchr(start, ']'))
        return fail(err, "a [ is never closed; write a range as node[1-4]");
    if (!valid || (**at != ',' && **at != ']'))
        return fail(err, "brackets hold only numbers and ranges, as in node[1-4,7]");
    if (range->low > range->high)
        return fail(err, "the range %.*s runs backwards; put the lower number first",
                    (int)(*at - start), start);
    return 0;
}

static int check_pattern(const char *pattern, struct error *err)
{
    unsigned long long names = 1;
    size_t longest = 0;
    for (const char *at = pattern; *at; at++) {
        if (*at == ']')
            return fail(err, "a ] has no [; write a range as node[1-4]");
        unsigned long long choices = *at == '[' ? 0 : 1;
        while (*at == '[' || (choices && *at == ',')) {
            struct range range;
            if (read_range(&at, &range, err) < 0)
                return -1;
            choices += range.high - range.low + 1;
            if (choices > MAX_HOSTS || choices * names > MAX_HOSTS)
                return fail(err, "it names more than %d hosts, which is the limit", MAX_HOSTS);
        }
        names *= choices;
        if (++longest > MAX_HOST_NAME)
            return fail(err, "a host name has at most %d characters", MAX_HOST_NAME);
    }
    return 0;
}

/* Replaces each name by itself plus `fixed` plus every number of the group at *at. */
static void multiply(struct strv *names, const char *fixed, const char **at)
{
    struct strv product = {0};
    const char *group = *at;
    for (size_t i = 0; i < names->count; i++) {
        struct range range;
        struct error unused;
        for (*at = group; **at != ']' && read_range(at, &range, &unused) == 0;)
            for (unsigned long long n = range.low; n <= range.high; n++)
                strv_add_owned(&product, str_format("%s%.*s%0*llu", names->items[i],
                                                    (int)(group - fixed), fixed, range.width, n));
    }
    strv_free(names);
    *names = product;
}

int ranges_expand(const char *pattern, struct strv *names, struct error *err)
{
    if (check_pattern(pattern, err) < 0)
        return -1;
    struct strv partial = {0};
    strv_add(&partial, "");
    for (const char *at; (at = strchr(pattern, '[')); pattern = at + 1)
        multiply(&partial, pattern, &at);
    for (size_t i = 0; i < partial.count; i++)
        strv_add_owned(names, str_format("%s%s", partial.items[i], pattern));
    strv_free(&partial);
    return 0;
}

static size_t stem_length(const char *name)
{
    size_t length = strlen(name);
    size_t stem = length;
    while (stem && length - stem < MOST_DIGITS && isdigit((unsigned char)name[stem - 1]))
        stem--;
    return stem;
}

/* How many names from `first` on count upwards by one, with its padding. */
static size_t run_length(const struct strv *names, size_t first)
{
    const char *name = names->items[first];
    size_t stem = stem_length(name);
    unsigned long long low = strtoull(name + stem, NULL, 10);
    size_t run = 1;
    for (bool more = name[stem] && !strchr(name, ':'); more && first + run < names->count;) {
        char *next = str_format("%.*s%0*llu", (int)stem, name, (int)strlen(name + stem), low + run);
        more = text_equal(next, names->items[first + run]);
        run += more;
        free(next);
    }
    return run;
}

char *ranges_fold(const struct strv *names)
{
    struct buffer out = {0};
    for (size_t first = 0, run = 0; first < names->count; first += run) {
        const char *name = names->items[first];
        size_t stem = stem_length(name);
        run = run_length(names, first);
        buffer_add_text(&out, first ? "," : "");
        if (run < 3) {
            run = 1;
            buffer_add_text(&out, name);
        } else {
            buffer_printf(&out, "%.*s[%s-%s]", (int)stem, name, name + stem,
                          names->items[first + run - 1] + stem);
        }
    }
    return buffer_take(&out);
}
