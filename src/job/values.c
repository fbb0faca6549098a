#include "job/values.h"

#include "base/address.h"
#include "base/env.h"
#include "base/regex.h"
#include "base/text.h"
#include "job/bounds.h"

#include <ctype.h>
#include <limits.h>
#include <net/if.h>
#include <stdlib.h>

int value_check_one_line(const char *value, struct error *err)
{
    return strchr(value, '\n') ? fail(err, "expected a single line") : 0;
}

int value_check_ssh_option(const char *value, struct error *err)
{
    if (!isalpha((unsigned char)*value) || !strpbrk(value, "= "))
        return fail(err, "expected a setting from ssh_config, as in IdentityFile=~/.ssh/cluster");
    return value_check_one_line(value, err);
}

int value_check_interface(const char *value, struct error *err)
{
    struct subnet subnet;
    if (subnet_parse(value, &subnet) || (strlen(value) < IF_NAMESIZE && !strpbrk(value, "/, \t\n")))
        return 0;
    return fail(err, "expected one interface, as in eth0, or a subnet, as in 10.0.0.0/24");
}

static bool has_valid_name(const char *entry)
{
    size_t length = env_name_length(entry);
    for (size_t i = 0; i < length; i++)
        if (!isalnum((unsigned char)entry[i]) && !strchr("_.-", entry[i]))
            return false;
    return length > 0 && *entry != '-';
}

int value_check_variable(const char *value, struct error *err)
{
    return has_valid_name(value) ? 0 : fail(err, "expected NAME=VALUE, as in NCCL_DEBUG=INFO");
}

int value_check_variable_name(const char *value, struct error *err)
{
    if (!has_valid_name(value) || strchr(value, '='))
        return fail(err, "expected the name of one variable, as in PYTHONPATH");
    return 0;
}

static bool is_module_name(const char *name)
{
    bool is_at_start = true;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        bool is_letter = isalpha(*at) || *at == '_' || *at > SCHAR_MAX;
        if (!is_letter && (is_at_start || !(isdigit(*at) || *at == '.')))
            return false;
        is_at_start = *at == '.';
    }
    return !is_at_start;
}

int value_check_modules(const char *value, struct error *err)
{
    struct strv names = {0};
    strv_add_split(&names, value, ',');
    bool valid = !text_ends_with(value, ".py");
    for (size_t i = 0; i < names.count && valid; i++) {
        str_replace(&names.items[i], text_trimmed(names.items[i]));
        valid = is_module_name(names.items[i]);
    }
    strv_free(&names);
    return valid
               ? 0
               : fail(err,
                      "expected auto, or modules as 'import' names them, as in torch,torchvision");
}

int value_check_prepend(const char *value, struct error *err)
{
    const char *equals = strchr(value, '=');
    if (!has_valid_name(value) || !equals || !equals[1])
        return fail(err, "expected NAME=DIR, as in PATH=/opt/cuda/bin");
    return 0;
}

int value_check_device_list(const char *value, struct error *err)
{
    struct strv words = {0};
    strv_add_split(&words, value, ',');
    bool valid = true;
    for (size_t i = 0; i < words.count && valid; i++) {
        char *word = text_trimmed(words.items[i]);
        valid = text_to_number(word, 0, UINT32_MAX, &(uint32_t){0}) ||
                text_starts_with(word, "GPU-") || text_starts_with(word, "MIG-");
        free(word);
    }
    strv_free(&words);
    return valid ? 0
                 : fail(err, "expected numbers or ids between commas, as in 0,2,3 or GPU-8932f937");
}

static int read_rank_range(char *piece, uint32_t world_size, bool *chosen, struct error *err)
{
    const char *low_text = strsep(&piece, "-");
    uint32_t low = 0;
    uint32_t high = 0;
    if (!text_to_number(low_text, 0, UINT32_MAX, &low) ||
        !text_to_number(piece ? piece : low_text, low, UINT32_MAX, &high))
        return fail(err, "expected ranks and ranges, as in 0,4-7, or all or none");
    if (high >= world_size)
        return fail(err, "there is no rank %u; the last is %u", high, world_size - 1);
    if (chosen)
        memset(chosen + low, true, high - low + 1);
    return 0;
}

int value_read_rank_list(const char *list, uint32_t world_size, bool *chosen, struct error *err)
{
    bool all = text_equal(list, "all");
    if (chosen)
        memset(chosen, all, world_size);
    if (all || text_equal(list, "none"))
        return 0;
    struct strv pieces = {0};
    strv_add_split(&pieces, list, ',');
    int result = 0;
    for (size_t i = 0; i < pieces.count && result == 0; i++)
        result = read_rank_range(pieces.items[i], world_size, chosen, err);
    strv_free(&pieces);
    return result;
}

int value_check_rank_list(const char *value, struct error *err)
{
    return value_read_rank_list(value, MAX_RANKS, NULL, err);
}

static bool is_bare_number(const char *value)
{
    return !value[strspn(value, "0123456789.")];
}

int value_check_age(const char *value, struct error *err)
{
    return is_bare_number(value)
               ? fail(err,
                      "a bare number could mean days or seconds; give a unit, as in 30d or 12h")
               : 0;
}

int value_check_address(const char *value, struct error *err)
{
    bool is_name = true;
    for (const char *at = value; *at; at++)
        is_name = is_name && (isalnum((unsigned char)*at) || strchr("._-", *at));
    if (*value && (is_name || address_is_ipv6(value)))
        return 0;
    return fail(err, "expected an address or a host name, as in 10.0.0.1");
}

int value_check_assignment(const char *value, struct error *err)
{
    return *value != '=' && strchr(value, '=') ? 0
                                               : fail(err, "expected NAME=VALUE, as in batch=64");
}

int value_check_whole_number(const char *value, struct error *err)
{
    return text_to_number(value, 0, UINT32_MAX, &(uint32_t){0})
               ? 0
               : fail(err, "expected a whole number");
}

int value_check_percentage(const char *value, struct error *err)
{
    char *end = NULL;
    bool is_in_range = isdigit((unsigned char)*value) && strtod(value, &end) < 100;
    return is_in_range && (!*end || text_equal(end, "%"))
               ? 0
               : fail(err, "expected a percentage below 100, as in 5 or 2.5%%");
}

int value_check_mount(const char *value, struct error *err)
{
    struct strv parts = {0};
    strv_add_split(&parts, value, ':');
    bool valid =
        parts.count <= 3 && *parts.items[0] && (parts.count < 2 || *parts.items[1] == '/') &&
        (parts.count < 3 || text_equal(parts.items[2], "ro") || text_equal(parts.items[2], "rw"));
    strv_free(&parts);
    if (strchr(value, ','))
        return fail(err, "Apptainer would split it at the comma; give --mount once for each path");
    return valid ? 0
                 : fail(err,
                        "expected PATH, PATH:/INSIDE or PATH:/INSIDE:ro, as in /scratch/set:/data");
}

int value_check_pattern(const char *value, struct error *err)
{
    struct user_regex *regex = user_regex_compile(value, err);
    if (!regex)
        return fail_within(err,
                           "%s; write it as for grep -P, with a backslash before a literal ( or [",
                           err->text);
    bool matches_all = user_regex_find(regex, "", 0) == REGEX_MATCH &&
                       user_regex_find(regex, "\1", 1) == REGEX_MATCH;
    user_regex_destroy(regex);
    return matches_all ? fail(err, "it matches every line; give words that only a bad line has")
                       : 0;
}

int value_check_command(const char *value, struct error *err)
{
    return value[strspn(value, " \t\n")] ? 0 : fail(err, "it is empty; give a line for sh");
}
