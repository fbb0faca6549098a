#include "job/secrets.h"

#include "base/env.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

/* Endings of one word of a name, so that TOKENIZERS_PARALLELISM and max_tokens stay readable. */
static const char *const secret_words[] = {
    "token", "key", "password", "passwd", "passphrase", "secret", "credential", "credentials",
};
static const char *const short_secret_words[] = {"pass", "pwd",     "pat", "auth",
                                                 "keys", "secrets", NULL};

static bool is_secret_word(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(secret_words); i++)
        if (text_ends_with(word, secret_words[i]))
            return true;
    return *word && text_is_among(word, short_secret_words);
}

bool name_is_secret(const char *name)
{
    if (env_name_matches(name, (const char *const[]){"PWD", NULL})) /* the shell's */
        return false;
    char *words = str_slice(name, env_name_length(name));
    for (char *at = words; *at; at++)
        *at = (char)(isalpha((unsigned char)*at) ? tolower((unsigned char)*at) : ' ');
    bool secret = false;
    for (char *rest = words; rest && !secret;)
        secret = is_secret_word(strsep(&rest, " "));
    free(words);
    return secret;
}

void secrets_mask_arguments(struct strv *masked, const struct strv *arguments)
{
    bool after_secret_flag = false;
    for (size_t i = 0; i < arguments->count; i++) {
        const char *word = arguments->items[i];
        size_t name_length = env_name_length(word);
        bool is_flag = text_starts_with(word, "--");
        bool secret = strcspn(word, " \n") >= name_length && name_is_secret(word);
        if (after_secret_flag && !is_flag)
            strv_add(masked, MASKED_VALUE);
        else if (secret && word[name_length])
            strv_add_owned(masked, str_format("%.*s=" MASKED_VALUE, (int)name_length, word));
        else
            strv_add(masked, word);
        after_secret_flag = secret && is_flag && !word[name_length];
    }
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
    buffer_free(text);
    *text = masked;
}

void secrets_mask_values(char **text, const struct strv *secrets)
{
    enum { SHORTEST_SECRET = 6 };
    for (size_t i = 0; i < secrets->count; i++) {
        size_t length = strlen(secrets->items[i]);
        for (const char *at = NULL;
             length >= SHORTEST_SECRET && (at = strstr(*text, secrets->items[i]));)
            str_replace(
                text, str_format("%.*s" MASKED_VALUE "%s", (int)(at - *text), *text, at + length));
    }
}
