#include "agent/host/container_probe.h"

#include "base/env.h"
#include "base/regex.h"
#include "base/text.h"

/* The probe uses only what BusyBox has. A library's name lies near the start of an ELF file. */
static char search[] =
    "say() { echo \"rankrun-$1=$2\"; }; end() { say finding $1; exit; }; echo; env; "
    "read _ _ users </proc/self/uid_map; say users $users; "
    "[ \"$" CONTAINER_PROBE_VARIABLE "\" ] || end no-variables; "
    "[ -z \"$1\" ] || [ -r \"$1\" ] || end no-script; "
    "[ -z \"$2\" ] || [ -x \"$2/bin/python\" ] || end no-venv; shift 2; "
    "for name; do "
    "  file=$(command -v -- \"$name\"); "
    "  case $name in */*) file=$name; [ -e \"$file\" ] || continue;; esac; "
    "  case $file in '') continue;; */*) "
    "    [ -x \"$file\" ] && [ ! -d \"$file\" ] || end denied; "
    "    say library \"$(head -c 4000000 \"$file\" | tr '\\0' '\\n' | "
    "      grep -a -x 'libmpi[a-z0-9_]*[.]so[.0-9]*' | sort | head -n 1)\" 2>/dev/null;; "
    "  esac; "
    "  say program \"$name\"; end found; "
    "done; end missing";

void container_probe_add_command(struct strv *argv, const char *script, const char *venv)
{
    strv_add_each(argv, "/bin/sh", "-c", search, "sh");
    strv_add(argv, script ? script : "");
    strv_add(argv, venv ? venv : "");
}

struct container_probe container_probe_read(const char *output)
{
    static const char *const findings[] = {
        [CONTAINER_PROBE_NO_VARIABLES] = "no-variables",
        [CONTAINER_PROBE_NO_VENV] = "no-venv",
        [CONTAINER_PROBE_MISSING] = "missing",
        [CONTAINER_PROBE_NO_SCRIPT] = "no-script",
        [CONTAINER_PROBE_DENIED] = "denied",
        [CONTAINER_PROBE_FOUND] = "found",
    };
    struct container_probe probe = {.finding = CONTAINER_PROBE_NEVER_RAN};
    strv_add_split(&probe.env, output, '\n');
    for (unsigned i = CONTAINER_PROBE_NO_VARIABLES; i < COUNT_OF(findings); i++)
        if (text_equal(env_get(&probe.env, "rankrun-finding"), findings[i]))
            probe.finding = i;
    const char *library = env_get(&probe.env, "rankrun-library");
    probe.library = library && *library ? library : NULL;
    probe.image_file = env_get(&probe.env, "APPTAINER_CONTAINER");
    if (!probe.image_file)
        probe.image_file = env_get(&probe.env, "SINGULARITY_CONTAINER");
    probe.cannot_mount =
        regex_matches("(?i)FATAL:.*(?:fuse|loop device|squashfs|while mounting image)", output);
    probe.program = env_get(&probe.env, "rankrun-program");
    probe.has_user_namespace = !text_equal(env_get(&probe.env, "rankrun-users"), "4294967295");
    return probe;
}
