#include "job/launchers/shell_words.h"

#include "base/buffer.h"
#include "base/text.h"

#include <stdlib.h>

#define SEPARATORS ";&|()\n"

/* `at` is on the dollar sign of a command substitution, which stays as it is written. */
static const char *copy_substitution(const char *at, struct buffer *word)
{
    size_t depth = 0;
    buffer_add(word, at++, 1);
    do {
        depth += *at == '(';
        depth -= *at == ')';
        buffer_add(word, at++, 1);
    } while (*at && depth);
    return at;
}

static const char *read_word(const char *at, struct buffer *word)
{
    char quote = '\0';
    while (*at && (quote || !strchr(SEPARATORS " \t<>", *at))) {
        if (*at == '\\' && at[1] && quote != '\'') {
            buffer_add(word, at + 1, at[1] != '\n');
            at += 2;
        } else if (quote != '\'' && text_starts_with(at, "$(")) {
            at = copy_substitution(at, word);
        } else if (quote ? *at == quote : strchr("'\"`", *at) != NULL) {
            buffer_add(word, "$", !quote && *at == '`'); /* callers know an expansion by its $ */
            quote = (char)(quote ? '\0' : *at);
            at++;
        } else {
            buffer_add(word, at++, 1);
        }
    }
    return at;
}

static const char *skip_blanks(const char *at)
{
    for (at += strspn(at, " \t"); text_starts_with(at, "\\\n"); at += strspn(at, " \t"))
        at += 2;
    return *at == '#' ? strchrnul(at, '\n') : at;
}

bool shell_read_command(const char *text, size_t *offset, struct shell_command *command)
{
    *command = (struct shell_command){0};
    const char *at = skip_blanks(text + *offset);
    while (*at && !(strchr(SEPARATORS, *at) && command->words.count)) {
        const char *sign = at + strspn(at, "0123456789");
        struct buffer word = {0};
        if (strchr(SEPARATORS, *at)) {
            at++;
        } else if (text_starts_with(sign, "<<")) {
            at += strlen(at);
        } else if (*sign == '<' || *sign == '>') {
            at = read_word(skip_blanks(sign + strspn(sign, "<>&|")), &word);
        } else {
            numbers_add(&command->starts, (uint32_t)(at - text));
            at = read_word(at, &word);
            strv_add(&command->words, buffer_text(&word));
        }
        buffer_free(&word);
        at = skip_blanks(at);
    }
    *offset = (size_t)(at - text);
    return command->words.count > 0;
}

void shell_command_free(struct shell_command *command)
{
    strv_free(&command->words);
    numbers_free(&command->starts);
}
