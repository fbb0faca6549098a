#include "job/secrets.h"

#include "base/env.h"
#include "base/text.h"
#include "job/secret_shapes.h"

#include <ctype.h>
#include <stdlib.h>

/* Names are judged by their words, so that TOKENIZERS_PARALLELISM and max_tokens stay readable. */
static bool is_surely_secret_word(const char *word)
{
    static const char *const endings[] = {"token",      "key",    "password",   "passwd",
                                          "passphrase", "secret", "credential", "credentials"};
    static const char *const words[] = {"pass", "pwd", "pat", "auth", "keys", "secrets", NULL};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_ends_with(word, endings[i]))
            return true;
    return text_is_among(word, words);
}

static bool is_secret_word(const char *word)
{
    static const char *const endings[] = {"pass",          "pwd",    "authorization",
                                          "authorisation", "cookie", "webhook"};
    static const char *const words[] = {"pw",     "cred",      "creds",   "jwt",
                                        "bearer", "passwords", "headers", NULL};
    static const char *const harmless[] = {"bypass",   "compass",  "lowpass",
                                           "highpass", "bandpass", "multipass",
                                           "askpass",  "oldpwd",   NULL};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_ends_with(word, endings[i]))
            return !text_is_among(word, harmless);
    return text_is_among(word, words) || is_surely_secret_word(word);
}

/* Models have tokens and keys too. A sweep over token_dropout must show its values. */
static bool is_term_of_model(const char *before, const char *word, const char *after)
{
    static const char *const terms[] = {"token", "key", "keys", "pass", NULL};
    static const char *const leading[] = {"max", "min", "num",  "per", "pad",  "bos",   "eos",
                                          "cls", "unk", "mask", "sep", "sort", "label", NULL};
    static const char *const trailing[] = {"dim",    "size",   "len",  "length", "count",
                                           "budget", "limit",  "drop", "ratio",  "dropout",
                                           "prob",   "weight", "loss", "level",  NULL};
    return text_is_among(word, terms) &&
           (text_is_among(before, leading) || text_is_among(after, trailing));
}

static bool has_word(const char *name, bool (*is_wanted)(const char *word))
{
    if (env_name_matches(name, (const char *const[]){"PWD", NULL})) /* the shell's */
        return false;
    char *words = str_slice(name, env_name_length(name));
    for (char *at = words; *at; at++)
        *at = (char)(isalpha((unsigned char)*at) ? tolower((unsigned char)*at) : ' ');
    bool found = false;
    char *rest = NULL;
    const char *before = "";
    for (const char *word = strtok_r(words, " ", &rest); word && !found;) {
        const char *after = strtok_r(NULL, " ", &rest);
        found = is_wanted(word) && !is_term_of_model(before, word, after ? after : "");
        before = word;
        word = after;
    }
    free(words);
    return found;
}

bool name_is_secret(const char *name)
{
    return has_word(name, is_secret_word);
}

bool name_is_surely_secret(const char *name)
{
    return has_word(name, is_surely_secret_word);
}

static bool is_secret_whole(const char *name, const char *value)
{
    if (text_equal(name, "--pwd") && *value == '/') /* Apptainer's working directory */
        return false;
    return name_is_secret(name) || secret_shape_is_random(value);
}

bool secrets_found(const char *name, const char *value)
{
    return is_secret_whole(name, value) || secret_shape_find(value, 0, &(struct secret_span){0});
}

bool secrets_found_in_entry(const char *entry)
{
    const char *equals = strchr(entry, '=');
    return secrets_found(entry, equals ? equals + 1 : "");
}

char *secrets_mask_text(const char *text)
{
    struct buffer masked = {0};
    size_t done = 0;
    for (struct secret_span span; secret_shape_find(text, done, &span); done = span.end)
        buffer_printf(&masked, "%.*s" MASKED_VALUE, (int)(span.start - done), text + done);
    buffer_add_text(&masked, text + done);
    return buffer_take(&masked);
}

char *secrets_mask_value(const char *name, const char *value)
{
    return is_secret_whole(name, value) ? str_copy(MASKED_VALUE) : secrets_mask_text(value);
}

char *secrets_mask_entry(const char *entry)
{
    const char *equals = strchr(entry, '=');
    if (!equals)
        return str_copy(entry);
    char *value = secrets_mask_value(entry, equals + 1);
    str_replace(&value, str_format("%.*s=%s", (int)(equals - entry), entry, value));
    return value;
}

/* Such a value is rarely a secret, as in --sort-key length and KEY_FILE=/a/b. Masking the value in
 * error messages too would hide their causes. */
static bool is_word_or_path(const char *value)
{
    enum { LONGEST_WORD = 8 };
    size_t letters = strspn(value, "abcdefghijklmnopqrstuvwxyz");
    return (!value[letters] && letters <= LONGEST_WORD) ||
           (*value == '/' && strchr(value + 1, '/'));
}

void secrets_collect(struct strv *secrets, const char *name, const char *value)
{
    if (is_secret_whole(name, value) && !is_word_or_path(value))
        strv_add(secrets, value);
    size_t done = 0;
    for (struct secret_span span; secret_shape_find(value, done, &span); done = span.end)
        strv_add_owned(secrets, str_slice(value + span.start, span.end - span.start));
}

void secrets_collect_entries(struct strv *secrets, const struct strv *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        if (strchr(entries->items[i], '='))
            secrets_collect(secrets, entries->items[i], strchr(entries->items[i], '=') + 1);
}

/* Only names are tested, because searching a whole environment for shapes would slow every start. A
 * value with a secret's shape is masked anyway wherever the whole value recurs. */
void secrets_collect_inherited(struct strv *secrets, char *const *environment)
{
    for (; environment && *environment; environment++)
        if (name_is_secret(*environment) && strchr(*environment, '='))
            secrets_collect(secrets, *environment, strchr(*environment, '=') + 1);
}

/* Where the value begins in a word such as --flag=VALUE, or --env=NAME=VALUE; else 0. */
static size_t find_value(const char *word, const char **name)
{
    size_t start = 0;
    while (!name_is_secret(*name)) {
        size_t length = strspn(word + start, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                             "0123456789_.+-");
        if (length == 0 || word[start + length] != '=' || strchr("=", word[start + length + 1]))
            break;
        *name = word + start;
        start += length + 1;
    }
    return start;
}

/* The name that the word before gives to argument `i`, or "". The name is a flag, or the last part
 * of a yacs key such as DB.PASSWORD. */
static const char *find_flag(const struct strv *arguments, size_t i)
{
    const char *before = i ? arguments->items[i - 1] : "";
    if (strpbrk(before, "= \n") || text_starts_with(arguments->items[i], "--"))
        return "";
    if (*before == '-')
        return before;
    const char *last_part = strrchr(before, '.');
    return last_part && !strchr(before, '/') && *arguments->items[i] != '-' ? last_part : "";
}

static char *mask_one_word(const char *name, const char *word)
{
    size_t start = find_value(word, &name);
    char *masked = secrets_mask_value(name, word + start);
    str_replace(&masked, str_format("%.*s%s", (int)start, word, masked));
    return masked;
}

#define SHELL_GAPS " \t\n;&|"

static size_t measure_shell_word(const char *word)
{
    const char *at = word;
    for (; *at && !strchr(SHELL_GAPS, *at); at++)
        if (strchr("'\"", *at) && strchr(at + 1, *at))
            at = strchr(at + 1, *at);
    return (size_t)(at - word);
}

/* An argument may be the script of a "sh -c", with flags and assignments of its own. */
static char *mask_argument(const char *name, const char *word)
{
    char *script = mask_one_word(name, word);
    if (!strpbrk(script, " \t\n"))
        return script;
    struct buffer masked = {0};
    struct strv words = {0};
    for (const char *at = script; *at;) {
        size_t gap = strspn(at, SHELL_GAPS);
        size_t length = measure_shell_word(at + gap);
        buffer_add(&masked, at, gap);
        strv_add_owned(&words, str_slice(at + gap, length));
        const char *flag = strcspn(at, ";&|") < gap ? "" : find_flag(&words, words.count - 1);
        char *shown = mask_one_word(flag, words.items[words.count - 1]);
        buffer_add_text(&masked, length ? shown : "");
        free(shown);
        at += gap + length;
    }
    strv_free(&words);
    free(script);
    return buffer_take(&masked);
}

char *secrets_mask_word(const char *word)
{
    return mask_argument("", word);
}

void secrets_mask_arguments(struct strv *masked, const struct strv *arguments)
{
    for (size_t i = 0; i < arguments->count; i++)
        strv_add_owned(masked, mask_argument(find_flag(arguments, i), arguments->items[i]));
}

void secrets_collect_arguments(struct strv *secrets, const struct strv *arguments)
{
    for (size_t i = 0; i < arguments->count; i++) {
        const char *name = find_flag(arguments, i);
        size_t start = find_value(arguments->items[i], &name);
        secrets_collect(secrets, name, arguments->items[i] + start);
    }
}

void secrets_collect_assignments(struct strv *secrets, const char *shell_lines)
{
    struct strv words = {0};
    char *plain = str_copy(shell_lines);
    char *end = plain;
    for (const char *at = shell_lines; *at; at++)
        if (!strchr("'\"", *at))
            *end++ = (char)(strchr(";\n", *at) ? ' ' : *at);
    *end = '\0';
    strv_add_words(&words, plain);
    secrets_collect_arguments(secrets, &words);
    strv_free(&words);
    free(plain);
}

void secrets_mask_assignments(struct buffer *text)
{
    struct buffer masked = {0};
    for (const char *at = buffer_text(text); *at;) {
        size_t name = 0;
        while (isalnum((unsigned char)at[name]) || at[name] == '_')
            name++;
        bool secret = at[name] == '=' && name_is_secret(at);
        size_t kept = name + (at[name] != '\0');
        buffer_add(&masked, at, kept);
        buffer_add_text(&masked, secret ? MASKED_VALUE : "");
        at += kept + (secret ? strcspn(at + kept, "\n") : 0);
    }
    char *shown = secrets_mask_text(buffer_text(&masked));
    text->length = 0;
    buffer_add_text(text, shown);
    free(shown);
    buffer_free(&masked);
}

/* One flag for each character of the text, or NULL if no secret occurs. The caller frees
 * the flags. */
static bool *mark_secrets(const char *text, const struct strv *secrets)
{
    enum { SHORTEST_SECRET = 6 };
    bool *is_secret = NULL;
    for (size_t i = 0; i < secrets->count; i++) {
        size_t length = strlen(secrets->items[i]);
        for (const char *at = text;
             length >= SHORTEST_SECRET && (at = strstr(at, secrets->items[i])); at += length) {
            if (!is_secret)
                is_secret = mem_array(strlen(text), sizeof *is_secret);
            memset(is_secret + (at - text), true, length);
        }
    }
    return is_secret;
}

/* All secrets are found before any is masked, because one secret may hold another. */
void secrets_mask_values(char **text, const struct strv *secrets)
{
    bool *is_secret = mark_secrets(*text, secrets);
    if (!is_secret)
        return;
    struct buffer masked = {0};
    for (size_t i = 0; (*text)[i]; i++) {
        if (!is_secret[i])
            buffer_add(&masked, *text + i, 1);
        else if (i == 0 || !is_secret[i - 1])
            buffer_add_text(&masked, MASKED_VALUE);
    }
    str_replace(text, buffer_take(&masked));
    free(is_secret);
}

void secrets_mask_prose(char **text, const struct strv *secrets)
{
    secrets_mask_values(text, secrets);
    str_replace(text, secrets_mask_text(*text));
}
