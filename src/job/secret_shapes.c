#include "job/secret_shapes.h"

#include <ctype.h>
#include <pthread.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define FIELD_NAME                                                                                 \
    "(?i:[a-z0-9_.-]{0,40}(?:token|secret|passw(?:or)?d|passphrase|pwd|credentials?|signature"     \
    "|(?:api|access|account|private|secret|auth|subscription)[_-]?key))"

/* In each branch, group 1 is the secret. */
static const char shapes[] =
    "(?|"
    /* A URL's password. People leave an @ in a password, so the last one ends it. An image's digest
     * follows no password. */
    "://[^\\s/:@]*+:([^\\s/]+)@(?!sha256:)"
    /* A token in the place of a URL's user, as Git hosts and Sentry take it. */
    "|\\bhttps?://([^\\s/:@]{16,}+)(?::(?:x-oauth-basic)?)?@"
    /* A password with a slash, which a port and a path must not be taken for. */
    "|://[^\\s/:@]++:(?!\\d*+/)([^\\s@]++)@(?!sha256:)(?=[\\w\\[])"
    /* A proxy needs no scheme. An image's name:tag@sha256:digest is no proxy, nor is a list of
     * hosts such as a:2,me@b:2, nor Slurm's B:USR1@60. */
    "|(?<![^\\s='\"])[\\w.%\\\\-]++:(?!//|\\d++,)([^\\s/]+)@(?!sha\\d|\\d++(?![\\w.-]))"
    "[\\w.-]++(?::\\d|(?![\\w:]))"
    /* A field of a query or of a connection string. */
    "|[?&](?:" FIELD_NAME "|(?i:key|sig|auth|pass|code))=([^\\s&#'\"]++)"
    "|(?<![\\w.-])" FIELD_NAME "=(?!VALUE\\b|\\$)([^\\s;&,'\"]++)"
    /* A member of a JSON object or of a Python dictionary. */
    "|[\"'](?:" FIELD_NAME "|(?i:authorization))[\"']\\s*+:\\s*+[\"']([^\"']++)"
    /* HTTP headers. */
    "|\\b(?i:authorization|cookie|x-[a-z-]{0,20}(?:key|token)|private-token):\\s*+([^\\n'\"]++)"
    "|\\bBearer ([\\w.~+/=-]{8,}+)"
    /* Commands that log in, and whose flags do not say what they take. */
    "|\\bwandb login(?: --[a-z]++)*+ [\"']?+([\\w-]{20,}+)"
    "|\\b(?:sshpass|(?:docker|podman) login[^\\n;&|]{0,200}?) -p ?+[\"']?+(?!\\$)([^\\s'\";]++)"
    "|\\bcurl [^\\n;&|]{0,200}?(?<= )(?:-u|--user) [^\\s:]++:(?!\\$)([^\\s'\";]++)"
    /* A webhook's address is all that is needed to post to it. */
    "|(?:hooks\\.slack\\.com/\\w++|discord(?:app)?\\.com/api/webhooks|webhook\\.office\\.com"
    "|hc-ping\\.com|open-apis/bot/v2/hook)/([^\\s'\"]++)"
    "|api\\.telegram\\.org/bot([^\\s/]++)"
    /* Tokens whose issuers mark them. A long word of lower-case letters is somebody's name. */
    "|(?<![\\w-])((?:hf_|api_org_|gh[pousr]_|npm_|gsk_|r8_|dapi)"
    "(?![a-z]++(?![A-Z0-9]))[A-Za-z0-9]{16,}+)"
    "|(?<![\\w-])((?:github_pat_|glpat-|xox[abeprs]-|nvapi-|pypi-AgE|wandb_v1_|AIza|ya29\\.)"
    "[\\w-]{16,}+)"
    "|(?<![\\w-])(sk-(?=[\\w-]*?[A-Za-z0-9]{16})[\\w-]{20,}+)"
    "|\\b(A[KS]IA[A-Z0-9]{16})\\b"
    "|\\b(eyJ[\\w-]{8,}+\\.[\\w-]{8,}+\\.[\\w-]*+)"
    "|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----((?s).+?)(?:-----END|\\z)"
    ")";

static pcre2_code *compiled_shapes;

static void compile_shapes(void)
{
    compiled_shapes =
        pcre2_compile((PCRE2_SPTR)shapes, PCRE2_ZERO_TERMINATED, 0, &(int){0}, &(size_t){0}, NULL);
}

/* Most values are numbers and short words, and a plan may have a million. */
static bool is_too_plain(const char *text)
{
    enum { SHORTEST_TOKEN = 15 };
    return !strpbrk(text, ":=") && strnlen(text, SHORTEST_TOKEN) < SHORTEST_TOKEN;
}

bool secret_shape_find(const char *text, size_t from, struct secret_span *span)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (is_too_plain(text))
        return false;
    pthread_once(&once, compile_shapes);
    size_t length = strlen(text);
    pcre2_match_data *match = pcre2_match_data_create(2, NULL);
    int result = pcre2_match(compiled_shapes, (PCRE2_SPTR)text, length, from, 0, match, NULL);
    const size_t *offsets = pcre2_get_ovector_pointer(match);
    /* A text that is too hard to search is masked whole. */
    *span = result > 0 ? (struct secret_span){offsets[2], offsets[3]}
                       : (struct secret_span){from, length};
    pcre2_match_data_free(match);
    return result != PCRE2_ERROR_NOMATCH && span->start < span->end;
}

enum character_class { LOWER_CASE, UPPER_CASE, DIGIT, CLASS_COUNT };

static enum character_class class_of(unsigned char character)
{
    return islower(character) ? LOWER_CASE : isupper(character) ? UPPER_CASE : DIGIT;
}

/* Random text changes between small letters, capitals and digits at three places in five. Names in
 * camel case do so at two in five, and paths and model names have more punctuation. */
bool secret_shape_is_random(const char *value)
{
    enum { SHORTEST_KEY = 24, LETTERS_FOR_EACH_MARK = 10 };
    size_t counts[CLASS_COUNT] = {0};
    size_t changes = 0;
    size_t marks = 0;
    size_t length = 0;
    for (const unsigned char *at = (const unsigned char *)value; *at; at++, length++) {
        if (isalnum(*at)) {
            counts[class_of(*at)]++;
            changes += length && class_of(*at) != class_of(at[-1]);
        } else if (strchr("+/_-", *at)) {
            marks++;
        } else if (*at != '=') {
            return false;
        }
    }
    return length >= SHORTEST_KEY && *value != '/' && marks * LETTERS_FOR_EACH_MARK <= length &&
           counts[LOWER_CASE] && 5 * counts[UPPER_CASE] >= length && 9 * length <= 20 * changes;
}
