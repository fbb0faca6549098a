/* Parses, frees and lists the values of one option. options.c has the table of all options. */
#include "job/options.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

static int read_duration(const struct option *option, const char *value, millis *duration,
                         struct error *err)
{
    if (option->takes_slurm_times && !duration_parse_slurm(value, duration))
        return fail(err, "expected a time of up to a year, as in 90m, 2h, 01:30:00 or 1-12:00:00");
    if (!option->takes_slurm_times && !duration_parse(value, duration))
        return fail(err, "expected a time of up to a year, as in 30, 0.5s, 10m, 2h or 01:30:00");
    if (*duration < option->least)
        return fail(err, "expected at least %s", duration_format(option->least).text);
    return 0;
}

static int read_size(const struct option *option, const char *value, uint64_t *size,
                     struct error *err)
{
    if (!text_to_size(value, size))
        return fail(err, "expected a size, as in 500M or 2G");
    if (*size < (uint64_t)option->least)
        return fail(err, "expected at least %s, with a unit, as in 500M or 2G",
                    text_size((uint64_t)option->least).text);
    return 0;
}

static int read_choice(const struct option *option, const char *value, void *field,
                       struct error *err)
{
    unsigned place = 0;
    if (!choice_find(option->value_name, value, &place))
        return fail(err, "expected one of %s", option->value_name);
    if (option->is_enum)
        *(unsigned *)field = place + !option->preset;
    else
        str_replace(field, str_copy(value));
    return 0;
}

static int read_count(const struct option *option, const char *value, void *owner,
                      struct error *err)
{
    uint32_t *count = (uint32_t *)(void *)((char *)owner + option->offset);
    if (option->fewest_offset)
        return node_range_read(value, (uint32_t *)(void *)((char *)owner + option->fewest_offset),
                               count, err);
    if (!text_to_number(value, !option->may_be_zero, option->most, count))
        return fail(err, "expected a whole number from %d to %u", !option->may_be_zero,
                    option->most);
    return 0;
}

static int check_value(const struct option *option, const char *value, struct error *err)
{
    if (!*value)
        return fail(err, "the value is empty; check for an unset shell variable");
    return option->check ? option->check(value, err) : 0;
}

/* People quote a flag together with its values, as in '--mca pml ob1'; --flag='a b' stays whole. */
static void add_passed_on(struct strv *arguments, const char *value)
{
    if (*value == '-' && strcspn(value, " ") < strcspn(value, "="))
        strv_add_words(arguments, value);
    else
        strv_add(arguments, value);
}

int option_apply(const struct option *option, void *owner, const char *value, struct error *err)
{
    void *field = (char *)owner + option->offset;
    if (option->kind != OPTION_FLAG && check_value(option, value, err) < 0)
        return -1;
    if (!option->is_of_command)
        ((struct job *)owner)->is_stated[option - options] = true;
    switch (option->kind) {
    case OPTION_FLAG:
        *(bool *)field = true;
        break;
    case OPTION_COUNT:
        return read_count(option, value, owner, err);
    case OPTION_DURATION:
        return read_duration(option, value, field, err);
    case OPTION_SIZE:
        return read_size(option, value, field, err);
    case OPTION_CHOICE:
        return read_choice(option, value, field, err);
    case OPTION_TEXT:
        str_replace(field, str_copy(value));
        break;
    case OPTION_LIST:
        (option->passes_through ? add_passed_on : strv_add)(field, value);
        break;
    }
    return 0;
}

void option_release(const struct option *option, void *owner)
{
    void *field = (char *)owner + option->offset;
    if (option->kind == OPTION_TEXT || (option->kind == OPTION_CHOICE && !option->is_enum))
        str_replace(field, NULL);
    else if (option->kind == OPTION_LIST)
        strv_free(field);
}

void option_list_values(const struct option *option, const struct job *job, struct strv *values)
{
    if (option->is_of_command)
        return;
    const void *field = (const char *)job + option->offset;
    if (option->kind == OPTION_LIST)
        strv_add_all(values, field);
    else if (option->kind == OPTION_FLAG && *(const bool *)field)
        strv_add(values, "true");
    else if (option->fewest_offset && job_is_elastic(job))
        strv_printf(values, "%u:%u", job->node_range.fewest, job->nodes);
    else if (option->kind == OPTION_COUNT && *(const uint32_t *)field)
        strv_printf(values, "%u", *(const uint32_t *)field);
    else if (option->kind == OPTION_DURATION && *(const millis *)field)
        strv_add(values, duration_format(*(const millis *)field).text);
    else if (option->kind == OPTION_SIZE && *(const uint64_t *)field)
        strv_printf(values, "%" PRIu64, *(const uint64_t *)field);
    else if (option->is_enum && (option->preset || *(const unsigned *)field))
        strv_add(values,
                 choice_word(option->value_name, *(const unsigned *)field - !option->preset).text);
    else if (option->kind == OPTION_TEXT && *(char *const *)field)
        strv_add(values, *(char *const *)field);
}

static bool names_verb(const char *names, enum verb verb)
{
    struct strv verbs = {0};
    strv_add_words(&verbs, names);
    bool is_named = strv_contains(&verbs, choice_word(VERB_WORDS, verb).text);
    strv_free(&verbs);
    return is_named;
}

bool option_serves(const struct option *option, enum verb verb)
{
    return option->verbs ? names_verb(option->verbs, verb)
                         : verb != VERB_REPORT && !verb_is_about_runs(verb);
}

bool option_matters(const struct option *option, enum verb verb)
{
    const char *usual = option->verbs ? option->verbs : LAUNCHING;
    return !text_equal(option->group, GROUP_ROLES) &&
           names_verb(option->matters_to ? option->matters_to : usual, verb);
}

const struct option *option_find_of_bench(const char *name)
{
    for (const struct option *option = options; option->name; option++)
        if (option->is_of_bench && text_equal(option->name, name))
            return option;
    return NULL;
}
