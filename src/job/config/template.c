#include "job/config/template.h"

#include "base/buffer.h"
#include "base/text.h"
#include "job/config/config.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>

/* Follows a shell's reading of a script, to know which quotes surround a value. Starts zeroed. */
struct quoting {
    struct buffer open; /* innermost last: ' " ` ( and, for a comment, # */
    char previous;
    bool is_escaped;
};

static char innermost(const struct quoting *quoting)
{
    return quoting->open.length ? quoting->open.data[quoting->open.length - 1] : '\0';
}

static bool closes(char within, char next)
{
    if (within == '#' || within == '(')
        return next == (within == '#' ? '\n' : ')');
    return next == within;
}

static bool opens(char within, char previous, char next)
{
    if (within == '\'' || within == '#')
        return false;
    if (within == '"')
        return next == '`' || (next == '(' && previous == '$');
    return strchr("'\"`(", next) || (next == '#' && strchr(" \t\n;", previous));
}

static void quoting_follow(struct quoting *quoting, char next)
{
    char within = innermost(quoting);
    if (quoting->is_escaped)
        quoting->is_escaped = false;
    else if (next == '\\' && within != '\'' && within != '#')
        quoting->is_escaped = true;
    else if (closes(within, next))
        quoting->open.length--;
    else if (opens(within, quoting->previous, next))
        buffer_add(&quoting->open, &next, 1);
    quoting->previous = next;
}

/* A single or double quote, or 0. */
static char quoting_innermost(const struct quoting *quoting)
{
    char within = innermost(quoting);
    return within == '\'' || within == '"' ? within : '\0';
}

static void quoting_free(struct quoting *quoting)
{
    buffer_free(&quoting->open);
}

#define SPACES " \t\r\n"
enum { LONGEST_RESULT = 1 << 20 };

struct expansion {
    struct buffer out;
    struct buffer preamble; /* for a shell: the variables that hold the values */
    bool for_shell;
    struct quoting quoting;
};

static bool needs_no_quotes(const char *value)
{
    for (const char *at = value; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_./:=,+@%~-", *at))
            return false;
    return *value != '\0';
}

/* In arithmetic, a shell runs the commands in an array subscript, however the value was quoted. */
static bool has_live_subscript(const char *value)
{
    const char *bracket = strchr(value, '[');
    return bracket && strpbrk(bracket, "$`");
}

/* The value goes into a shell variable, and the script gets a reference to the variable. A shell
 * does not run a variable's contents, even if the quotes have been misjudged. A subscript is the
 * one exception. */
static void add_value(struct expansion *expansion, const char *value)
{
    if (!expansion->for_shell || needs_no_quotes(value)) {
        buffer_add_text(&expansion->out, value);
        return;
    }
    size_t number = expansion->preamble.length;
    buffer_printf(&expansion->preamble, "rankrun_%zu=", number);
    text_add_quoted(&expansion->preamble, value);
    buffer_add_text(&expansion->preamble, "; ");
    char within = quoting_innermost(&expansion->quoting);
    const char *escape = within == '\'' ? "'" : "";
    const char *quote = within == '"' ? "" : "\"";
    buffer_printf(&expansion->out, "%s%s${rankrun_%zu}%s%s", escape, quote, number, quote, escape);
}

/* Returns how many characters of the template were consumed. */
static size_t add_literal(struct expansion *expansion, const char *at)
{
    if (text_starts_with(at, "$${")) {
        buffer_add_text(&expansion->out, "${");
        return strlen("$${");
    }
    quoting_follow(&expansion->quoting, *at);
    buffer_add(&expansion->out, at, 1);
    return 1;
}

static int add_formula(struct expansion *expansion, const char **at, struct formula_scope scope,
                       struct error *err)
{
    const char *close = strchr(*at, '}');
    if (!close)
        return fail(err, "%.40s has no closing }; add it, or write $${ for a plain ${", *at);
    char *formula = str_slice(*at + 2, (size_t)(close - *at - 2));
    char *value = NULL;
    int result = formula_evaluate(formula, scope, &value, err);
    if (result == 0 && expansion->for_shell && has_live_subscript(value))
        result =
            fail(err, "a shell might run the value, as it has $ or ` after [; pass it in env:");
    if (result < 0)
        error_extend(err, "in ${%.100s}: %s%s", formula, err->text,
                     strchr(formula, '-') && job_config_find_option(formula)
                         ? "; write an option's name with _ for -"
                         : "");
    if (result == 0)
        add_value(expansion, value);
    if (expansion->out.length + expansion->preamble.length > LONGEST_RESULT)
        result =
            fail(err, "the value grows beyond %d bytes; check the parameters that it is made of",
                 LONGEST_RESULT);
    quoting_follow(&expansion->quoting, '}');
    *at = close + 1;
    free(value);
    free(formula);
    return result;
}

int template_expand(const char *text, bool for_shell, struct formula_scope scope, char **result,
                    struct error *err)
{
    struct expansion expansion = {.for_shell = for_shell};
    int outcome = 0;
    for (const char *at = text; *at && outcome >= 0;) {
        int step = 0;
        if (text_starts_with(at, "${"))
            step = add_formula(&expansion, &at, scope, err);
        else
            at += add_literal(&expansion, at);
        outcome = step ? step : outcome;
    }
    if (outcome == 0)
        *result = str_format("%s%s", buffer_text(&expansion.preamble), buffer_text(&expansion.out));
    buffer_free(&expansion.preamble);
    quoting_free(&expansion.quoting);
    buffer_free(&expansion.out);
    return outcome;
}

bool template_has_formula(const char *text)
{
    for (const char *at = text; (at = strstr(at, "${")); at++)
        if (at == text || at[-1] != '$')
            return true;
    return false;
}

/* Returns where the word ends, or NULL if a quote is left open. */
static const char *read_word(const char *at, struct buffer *word)
{
    char quote = 0;
    while (*at && (quote || !strchr(SPACES, *at))) {
        size_t length = text_starts_with(at, "${") ? strcspn(at, "}") : 1;
        bool escapes = *at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\"\\", at[1])));
        if (escapes)
            buffer_add(word, ++at, 1);
        else if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '\'' || *at == '"'))
            quote = *at;
        else
            buffer_add(word, at, length);
        at += length;
    }
    return quote ? NULL : at;
}

static bool names_variable(const char *word, size_t length)
{
    for (size_t i = 0; i + 1 < length && !strchr("'\"\\", word[i]); i++)
        if (word[i] == '$' && isalpha((unsigned char)word[i + 1]))
            return true;
    return false;
}

/* What to write in place of a word that only a shell would understand, or NULL. */
static const char *advise(const char *word, size_t length, bool is_first)
{
    if (strspn(word, "|&;<") >= length || *word == '>' || text_starts_with(word, "2>") ||
        text_starts_with(word, "$("))
        return "use log: or sh -c '...'";
    if (*word == '#')
        return "move the comment out of the value";
    if (names_variable(word, length))
        return "write ${env.NAME}";
    return !is_first && text_starts_with(word, "~/") ? "write ${env.HOME}" : NULL;
}

/* A backslash at the end of a line joins it to the next; YAML may have folded that end to
 * a space. */
static const char *skip_gap(const char *at)
{
    at += strspn(at, SPACES);
    while (*at == '\\' && at[1] && strchr(SPACES, at[1]))
        at += 1 + strspn(at + 1, SPACES);
    return at;
}

int template_split(const char *text, struct strv *words, struct error *err)
{
    for (const char *at = skip_gap(text); *at;) {
        struct buffer word = {0};
        const char *end = read_word(at, &word);
        strv_add_owned(words, buffer_take(&word));
        if (!end)
            return fail(
                err, "a quote in %.40s is never closed; close it, or give the words as a list", at);
        const char *advice = advise(at, (size_t)(end - at), words->count == 1);
        if (advice)
            return fail(err,
                        "no shell reads the command, so %.*s would be a plain argument; quote it "
                        "if you mean that, or %s",
                        (int)min_size((size_t)(end - at), 40), at, advice);
        at = skip_gap(end);
    }
    return 0;
}
