#include "engine/bootstrap.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <sodium.h>
#include <stdint.h>
#include <sys/utsname.h>

#define MARK "rankrun-bootstrap:"
enum { HASH_BYTES = 16 };

const char bootstrap_announcement[] = MARK "agent\n";
const char bootstrap_unlinked[] = MARK "unlinked ";
const char bootstrap_task_command[] = "IFS= read -r RANKRUN_TICKET && export RANKRUN_TICKET && "
                                      "IFS= read -r rr_script && eval \"$rr_script\"";

/* No line break, backslash or exclamation mark: csh and fish would make something else of them. */
#define CACHE "${XDG_CACHE_HOME:-$HOME/.cache}/rankrun"
#define COMMAND_START "exec /bin/sh -c 'echo; "
#define COMMAND_END "echo " MARK "ready; IFS= read -r rr_script && eval \"$rr_script\"'"

/* The usual case takes no round trip. A keeper ends with 0 or 125, or is killed; any other status
 * means a damaged copy, which the script then replaces. */
static const char try_cache[] =
    "[ -O \"$rr_file\" ] && [ -s \"$rr_file\" ] && "
    "{ \"$rr_file\" agent --announce; case $? in 0|125) exit;; "
    "137) echo \"the keeper of the agent was killed\" >&2; exit;; esac; }; ";

/* All on one line. Variables start with rr_, lest they overwrite one that the login exports. */
static const char helpers[] =
    "rr_runs() { [ -s \"$1\" ] && \"$1\" version </dev/null >/dev/null 2>&1; }; "
    "rr_become() { echo " MARK "agent; exec \"$1\" agent; }; "
    "rr_fail() { printf '" MARK "%s\\n' \"$*\"; exit 125; }; "
    "rr_why() { \"$1\" version </dev/null 2>&1 | head -n 1; }; ";

static const char use_installed[] =
    "case $rr_file in '~/'*) rr_file=$HOME/${rr_file#??};; */*) ;; *) rr_file=$(command -v "
    "\"$rr_file\" || echo \"$rr_file\");; esac; "
    "rr_runs \"$rr_file\" && rr_become \"$rr_file\"; "
    "rr_fail not-installed \"$(rr_why \"$rr_file\")\"";

/* A home may be full, read-only or noexec, so there are places to fall back on. The new file is
 * linked, not moved, into place: on a shared home another host may be running the old one. */
static const char find_or_receive[] =
    "set -- \"" CACHE "\" \"${TMPDIR:-/tmp}/rankrun-agents-$USER\" "
    "\"/var/tmp/rankrun-agents-$USER\"; "
    "rr_ours() { [ -O \"$1\" ] && { [ ! -h \"$1\" ] || [ \"$1\" = \"$rr_cache\" ]; }; }; "
    "rr_cache=$1; "
    "for rr_dir; do "
    "  rr_file=$rr_dir/$rr_name; "
    "  rr_ours \"$rr_dir\" && [ -x \"$rr_file\" ] && rr_runs \"$rr_file\" && rr_become "
    "\"$rr_file\"; "
    "done; "
    "rr_found=$(uname -sm); "
    "[ \"$rr_found\" = \"$rr_machine\" ] || rr_fail other-machine \"$rr_found, not $rr_machine\"; "
    "rr_tried=; "
    "rr_skip() { rm -f \"$rr_new\"; rr_tried=\"$rr_tried${rr_tried:+, }$rr_dir $1\"; }; "
    "for rr_dir; do "
    "  rr_file=$rr_dir/$rr_name; rr_new=$rr_file.none; "
    "  [ -d \"$rr_dir\" ] || mkdir -p -m 700 \"$rr_dir\" 2>/dev/null; "
    "  rr_ours \"$rr_dir\" && rr_new=$(mktemp \"$rr_file.XXXXXX\" 2>/dev/null) && "
    "    echo '#!/bin/sh' 2>/dev/null >\"$rr_new\" && chmod 700 \"$rr_new\" || "
    "    { rr_skip 'cannot be written'; continue; }; "
    "  [ -x \"$rr_new\" ] && rr_runs \"$rr_new\" || { rr_skip 'is mounted noexec'; continue; }; "
    "  echo " MARK "send; "
    "  head -c $rr_size | { cat 2>/dev/null >\"$rr_new\" || { cat >/dev/null; false; }; } && "
    "    [ $(wc -c <\"$rr_new\") -eq $rr_size ] || { rr_skip 'is full'; continue; }; "
    "  rr_runs \"$rr_new\" || "
    "    { rr_found=$(rr_why \"$rr_new\"); rm -f \"$rr_new\"; rr_fail cannot-run "
    "\"${rr_found#*$rr_new: }\"; }; "
    "  ln \"$rr_new\" \"$rr_file\" 2>/dev/null || rr_runs \"$rr_file\" || mv -f \"$rr_new\" "
    "\"$rr_file\"; "
    "  rm -f \"$rr_new\"; "
    "  rr_become \"$rr_file\"; "
    "done; "
    "rr_fail no-room \"$rr_tried\"";

/* The digest is computed once, because every launch and every record needs it. */
static const char *digest_own_binary(const struct buffer *binary)
{
    static char digits[(2 * HASH_BYTES) + 1];
    unsigned char hash[HASH_BYTES];
    if (*digits)
        return digits;

    /* Without sodium_init, libsodium takes its slowest implementation, which delays
     * every launch. */
    (void)!sodium_init();
    crypto_generichash(hash, sizeof hash, (const unsigned char *)binary->data, binary->length, NULL,
                       0);
    return sodium_bin2hex(digits, sizeof digits, hash, sizeof hash);
}

static void add_shipping_script(struct bootstrap *bootstrap)
{
    const char *digits = digest_own_binary(&bootstrap->binary);

    struct utsname machine;
    uname(&machine);
    bootstrap->remote_command = str_format(
        COMMAND_START "rr_file=\"" CACHE "/rankrun-%s\"; %s" COMMAND_END, digits, try_cache);
    buffer_printf(&bootstrap->script,
                  "rr_name=rankrun-%s; rr_size=%zu; rr_machine='Linux %s'; %s\n", digits,
                  bootstrap->binary.length, machine.machine, find_or_receive);
}

int bootstrap_prepare(struct bootstrap *bootstrap, const char *agent_path, struct error *err)
{
    buffer_add_text(&bootstrap->script, helpers);
    if (agent_path) {
        bootstrap->remote_command = str_copy(COMMAND_START COMMAND_END);
        buffer_add_text(&bootstrap->script, "rr_file=");
        text_add_quoted(&bootstrap->script, agent_path);
        buffer_printf(&bootstrap->script, "; %s\n", use_installed);
        return 0;
    }
    if (file_read("/proc/self/exe", SIZE_MAX / 2, &bootstrap->binary) < 0)
        return fail(err,
                    "cannot read rankrun's own binary to send it: %s; install it on the hosts "
                    "and give --agent-path",
                    strerror(errno));
    add_shipping_script(bootstrap);
    return 0;
}

void bootstrap_free(struct bootstrap *bootstrap)
{
    str_replace(&bootstrap->remote_command, NULL);
    buffer_free(&bootstrap->script);
    buffer_free(&bootstrap->binary);
}

static void explain_failure(const char *report, struct error *err)
{
    static const char build_there[] = "build rankrun there and name it with --agent-path";
    const char *detail = strchrnul(report, ' ');
    if (text_starts_with(report, "other-machine"))
        error_set(err, "its architecture is%s, so this rankrun cannot run there; %s", detail,
                  build_there);
    else if (text_starts_with(report, "no-room"))
        error_set(err,
                  "there is no place for rankrun's agent:%s; make one of them usable, or "
                  "install rankrun there and name it with --agent-path",
                  detail);
    else if (text_starts_with(report, "not-installed"))
        error_set(err,
                  "the rankrun named by --agent-path does not run there:%s; check the path, or "
                  "drop the option to have a copy sent",
                  detail);
    else if (text_starts_with(report, "unlinked"))
        error_set(err,
                  "its agent cannot reach rankrun on%s; give --link-addr and --link-port that the "
                  "firewall admits, or run rankrun on one of the nodes, as 'rankrun submit' does",
                  detail);
    else if (strstr(detail, "GLIBC_"))
        error_set(err,
                  "its C library (glibc) is older than the one this rankrun was built with:%s; %s",
                  detail, build_there);
    else
        error_set(err, "this rankrun does not run there:%s; %s", detail, build_there);
}

enum bootstrap_step bootstrap_read_line(const char *line, struct error *err)
{
    /* At the start only: a start-up file may echo the remote command, mark and all. */
    if (!text_starts_with(line, MARK))
        return BOOTSTRAP_NOISE;
    const char *report = line + strlen(MARK);
    if (text_equal(report, "ready"))
        return BOOTSTRAP_WANTS_SCRIPT;
    if (text_equal(report, "send"))
        return BOOTSTRAP_WANTS_BINARY;
    if (text_equal(report, "agent"))
        return BOOTSTRAP_AGENT_FOLLOWS;
    explain_failure(report, err);
    return BOOTSTRAP_FAILED;
}
