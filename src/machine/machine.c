#include "machine/machine.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "base/text_decode.h"
#include "machine/accelerators.h"
#include "machine/cgroup.h"
#include "machine/layout.h"

#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGEST_XML = 64 << 20 };

#if HWLOC_API_VERSION >= 0x00020800
#define UNNEEDED_PARTS (HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS)
#else
#define UNNEEDED_PARTS 0
#endif

/* Reading PCI configuration takes milliseconds, and only accelerators need it. */
enum depth { PROCESSORS, CARDS, BUS };

static hwloc_topology_t begin(enum depth depth)
{
    /* Plug-ins take 4 ms to load, and the one for GL connects to X displays. */
    setenv("HWLOC_PLUGINS_PATH", "/dev/null", true);
    setenv("HWLOC_HIDE_ERRORS", "2", true);
    hwloc_topology_t topology = NULL;
    if (hwloc_topology_init(&topology) < 0)
        return NULL;
    /* hwloc's x86 component would move this process over every CPU, to learn what Linux has already
     * said. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    /* A device keeps its true place even if the cores beside it are not ours. */
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | UNNEEDED_PARTS);
    static const hwloc_obj_type_t unused_types[] = {HWLOC_OBJ_L1CACHE, HWLOC_OBJ_L2CACHE,
                                                    HWLOC_OBJ_DIE};
    for (size_t i = 0; depth != BUS && i < COUNT_OF(unused_types); i++)
        hwloc_topology_set_type_filter(topology, unused_types[i], HWLOC_TYPE_FILTER_KEEP_NONE);
    if (depth == BUS)
        hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (depth == CARDS)
        hwloc_topology_set_type_filter(topology, HWLOC_OBJ_OS_DEVICE,
                                       HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    return topology;
}

static void adopt_hwloc_variables(const struct strv *env)
{
    static const char *const names[] = {"HWLOC_XMLFILE", "HWLOC_SYNTHETIC", "HWLOC_THISSYSTEM",
                                        "HWLOC_FSROOT"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = env_get(env, names[i]);
        if (value)
            setenv(names[i], value, true);
        else
            unsetenv(names[i]);
    }
}

static int describe(hwloc_topology_t topology, struct found_devices *found_devices,
                    struct hardware *hardware, struct error *err)
{
    layout_describe(topology, found_devices, hardware);
    found_devices_free(found_devices);
    hwloc_topology_destroy(topology);
    return hardware->core_count ? 0 : fail(err, "its topology has no CPU that the job may use");
}

/* Some sites' Slurm counts a job's CPUs without confining it to them. */
static void apply_allocation(const struct strv *env, struct hardware *hardware)
{
    const char *stated = env_get(env, "SLURM_CPUS_ON_NODE");
    uint32_t allotted = 0;
    if (!stated || !text_to_number(stated, 1, UINT32_MAX, &allotted) ||
        allotted >= hardware->core_count)
        return;
    hardware->is_shared = true;
    if (!hardware->cpu_quota || allotted < hardware->cpu_quota)
        hardware->cpu_quota = allotted;
}

int machine_read(const struct strv *env, bool with_devices, struct hardware *hardware,
                 struct error *err)
{
    adopt_hwloc_variables(env);
    const char *described = env_get(env, "HWLOC_XMLFILE");
    if (described && !path_is_file(described)) /* hwloc would quietly read the real machine */
        return fail(err, "HWLOC_XMLFILE names %s, which is no file; correct it, or unset it",
                    described);
    const char *root = env_get(env, "HWLOC_FSROOT");
    root = root ? root : "";
    struct found_devices found_devices = {0};
    if (with_devices && !described)
        accelerators_ask_drivers(root, &found_devices);
    bool search_bus = with_devices && found_devices.count == 0 && (described || *root);
    enum depth depth = with_devices ? CARDS : PROCESSORS;
    hwloc_topology_t topology = begin(found_devices.count || search_bus ? BUS : depth);
    if (!topology || hwloc_topology_load(topology) < 0) {
        error_set(err, "cannot read its topology: %s; check any HWLOC_ variable", strerror(errno));
        found_devices_free(&found_devices);
        if (topology)
            hwloc_topology_destroy(topology);
        return -1;
    }
    if (search_bus)
        accelerators_find_on_bus(topology, &found_devices);
    hardware->can_bind = hwloc_topology_is_thissystem(topology);
    hardware->cpu_quota = hardware->can_bind || *root ? cgroup_cpu_quota(root) : 0;
    int result = describe(topology, &found_devices, hardware, err);
    apply_allocation(env, hardware);
    return result;
}

/* hwloc's own parser takes only what hwloc writes, and editors and mail do not keep to that. */
static void undo_editing(struct buffer *xml)
{
    text_decode(xml, NULL);
    const char *in = buffer_text(xml);
    const char *end = in + xml->length;
    size_t kept = 0;
    for (in += strspn(in, " \t\r\n"); in < end; in++)
        if (!text_starts_with(in, "\r\n"))
            xml->data[kept++] = (char)(*in == '\r' ? '\n' : *in);
    xml->length = kept;
}

static bool load_buffer(hwloc_topology_t topology, const char *text)
{
    return hwloc_topology_set_xmlbuffer(topology, text, (int)strlen(text) + 1) == 0 &&
           hwloc_topology_load(topology) == 0;
}

/* hwloc crashes on some damage, such as a missing complete_cpuset, so a child tries the text
 * first. */
static bool would_crash(hwloc_topology_t topology, const char *text)
{
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        signal(SIGSEGV, SIG_DFL);
        close(STDERR_FILENO);
        _exit(!load_buffer(topology, text));
    }
    int status = 0;
    return pid > 0 && waitpid(pid, &status, 0) == pid && WIFSIGNALED(status);
}

static int load_xml(hwloc_topology_t topology, struct buffer *xml, struct error *err)
{
    undo_editing(xml);
    const char *text = buffer_text(xml);
    if (strstr(text, "<topology version=\"3") && HWLOC_API_VERSION < 0x00030000)
        return fail(err, "it is in hwloc's format 3; write it with 'lstopo --export-xml-flags v2'");
    if (strstr(text, "<topology") && !strstr(text, "</topology>"))
        return fail(err, "it ends before </topology>; copy it again");
    if (!topology || strlen(text) < xml->length || !strstr(text, "<topology") ||
        would_crash(topology, text) || !load_buffer(topology, text))
        return fail(err, "it is not XML as hwloc writes it; make one on the machine with 'lstopo "
                         "--of xml FILE'");
    return 0;
}

int machine_read_xml(const char *path, struct hardware *hardware, struct error *err)
{
    adopt_hwloc_variables(&(struct strv){0});
    hwloc_topology_t topology = begin(BUS);
    struct buffer xml = {0};
    int result = file_read(path, LARGEST_XML, &xml) < 0
                     ? fail(err, "%s; check the path", strerror(errno))
                     : load_xml(topology, &xml, err);
    buffer_free(&xml);
    struct found_devices found_devices = {0};
    if (result == 0) {
        accelerators_find_on_bus(topology, &found_devices);
        result = describe(topology, &found_devices, hardware, err);
    } else if (topology) {
        hwloc_topology_destroy(topology);
    }
    return result < 0 ? fail_within(err, "cannot read the topology %s: %s", path, err->text) : 0;
}
