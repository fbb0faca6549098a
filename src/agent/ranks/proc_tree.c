#include "agent/ranks/proc_tree.h"

#include "base/env.h"
#include "base/file.h"
#include "base/loop.h"
#include "base/numbers.h"
#include "base/subprocess.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* A process stuck in a driver may never die, and by then it has had its SIGKILL. */
#define LONGEST_CLEAN_UP (5 * SECOND)
enum { CLEAN_UP_PAUSE_MS = 2 };

/* As proc(5) numbers the fields of /proc/PID/stat. */
enum {
    FIELD_PARENT = 4,
    FIELD_GROUP = 5,
    FIELD_SESSION = 6,
    FIELD_FLAGS = 9,
    FIELD_USER_TICKS = 14,
    FIELD_SYSTEM_TICKS = 15,
    FIELD_BORN = 22,
    FIELD_RESIDENT = 24,
    FIELD_IGNORED = 33,
    FIELD_CAUGHT = 34
};

enum { FLAG_EXITING = 4 };

/* Every scan is of this process's own descendants, so one list serves all scans. */
static struct numbers spared_sessions;

void pids_add(struct pids *pids, pid_t pid)
{
    pids->items = mem_grow(pids->items, pids->count, sizeof *pids->items);
    pids->items[pids->count++] = pid;
}

bool pids_contain(const struct pids *pids, pid_t pid)
{
    for (size_t i = 0; i < pids->count; i++)
        if (pids->items[i] == pid)
            return true;
    return false;
}

void pids_free(struct pids *pids)
{
    free(pids->items);
    *pids = (struct pids){0};
}

static bool parse_stat(char *text, struct proc_info *process)
{
    const char *name = strchr(text, '(');
    char *at = strrchr(text, ')'); /* the name itself may hold one */
    if (!name || !at || strlen(at) < 3)
        return false;
    snprintf(process->name, sizeof process->name, "%.*s", (int)(at - name - 1), name + 1);
    process->state = at[2];
    at += 3;
    unsigned long long fields[FIELD_CAUGHT + 1] = {0};
    for (int field = FIELD_PARENT; field <= FIELD_CAUGHT; field++)
        fields[field] = strtoull(at, &at, 10);
    process->parent = (pid_t)fields[FIELD_PARENT];
    process->group = (pid_t)fields[FIELD_GROUP];
    process->session = (pid_t)fields[FIELD_SESSION];
    process->born = fields[FIELD_BORN];
    process->cpu_ticks = fields[FIELD_USER_TICKS] + fields[FIELD_SYSTEM_TICKS];
    process->resident_pages = fields[FIELD_RESIDENT];
    process->is_exiting = fields[FIELD_FLAGS] & FLAG_EXITING;
    process->ignored = fields[FIELD_IGNORED];
    process->caught = fields[FIELD_CAUGHT];
    return true;
}

/* Leaves the text empty if the process is gone. */
static void read_file_of(pid_t pid, const char *name, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    file_read_start(path, text, size);
}

bool proc_info_read(pid_t pid, struct proc_info *process)
{
    char text[1024];
    read_file_of(pid, "stat", text, sizeof text);
    process->pid = pid;
    return parse_stat(text, process);
}

struct proc_memory proc_memory_read(pid_t pid)
{
    char text[256];
    read_file_of(pid, "statm", text, sizeof text);
    char *at = text;
    uint64_t page = (uint64_t)getpagesize();
    uint64_t mapped = strtoull(at, &at, 10) * page;
    uint64_t resident = strtoull(at, &at, 10) * page;
    uint64_t shared = strtoull(at, &at, 10) * page;
    return (struct proc_memory){mapped, resident, resident - min_size(resident, shared)};
}

millis process_core_wait(pid_t pid)
{
    char text[256];
    read_file_of(pid, "schedstat", text, sizeof text);
    return (millis)(strtoull(text + strcspn(text, " "), NULL, 10) / 1000000);
}

const struct proc_info *proc_tree_find(const struct proc_tree *tree, pid_t pid)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->members[i].pid == pid)
            return &tree->members[i];
    return NULL;
}

void proc_tree_add(struct proc_tree *tree, const struct proc_info *process)
{
    tree->members = mem_grow(tree->members, tree->count, sizeof *tree->members);
    tree->members[tree->count++] = *process;
}

void proc_tree_list_ids(struct numbers *ids)
{
    DIR *proc = opendir("/proc");
    for (struct dirent *entry; proc && (entry = readdir(proc));)
        if (isdigit((unsigned char)*entry->d_name))
            numbers_add(ids, (uint32_t)strtoul(entry->d_name, NULL, 10));
    if (proc)
        closedir(proc);
}

/* Not every kernel has /proc/PID/task/TID/children, so all processes are read. A large host has
 * thousands of kernel threads, which have no session, and getsid is far cheaper than a read. */
static void list_everyone(struct proc_tree *everyone)
{
    struct numbers ids = {0};
    pid_t own_session = getsid(0); /* 0 if its leader is outside this PID namespace */
    proc_tree_list_ids(&ids);
    for (size_t i = 0; i < ids.count; i++) {
        struct proc_info process;
        pid_t pid = (pid_t)ids.items[i];
        if ((own_session == 0 || getsid(pid) != 0) && proc_info_read(pid, &process))
            proc_tree_add(everyone, &process);
    }
    numbers_free(&ids);
}

static void adopt_children_of(pid_t parent, struct proc_tree *everyone, struct proc_tree *tree)
{
    for (size_t i = 0; i < everyone->count; i++) {
        if (everyone->members[i].parent == parent) {
            proc_tree_add(tree, &everyone->members[i]);
            everyone->members[i].parent = -1; /* reused ids could otherwise form a cycle */
        }
    }
}

static size_t find_spared(pid_t session)
{
    size_t index = 0;
    while (index < spared_sessions.count && spared_sessions.items[index] != (uint32_t)session)
        index++;
    return index;
}

void proc_tree_spare_session(pid_t session, bool is_spared)
{
    size_t index = find_spared(session);
    if (is_spared && index == spared_sessions.count)
        numbers_add(&spared_sessions, (uint32_t)session);
    else if (!is_spared && index < spared_sessions.count)
        spared_sessions.items[index] = spared_sessions.items[--spared_sessions.count];
}

void proc_tree_scan(struct proc_tree *tree)
{
    struct proc_tree everyone = {0};
    list_everyone(&everyone);
    for (size_t i = 0; i < everyone.count; i++)
        if (find_spared(everyone.members[i].session) < spared_sessions.count)
            everyone.members[i].parent = -1;
    adopt_children_of(getpid(), &everyone, tree);
    for (size_t i = 0; i < tree->count; i++)
        adopt_children_of(tree->members[i].pid, &everyone, tree);
    proc_tree_free(&everyone);
}

bool proc_tree_exists(void)
{
    if (spared_sessions.count == 0)
        return subprocess_any_exists();
    struct proc_tree tree = {0};
    proc_tree_scan(&tree);
    bool exists = tree.count > 0;
    proc_tree_free(&tree);
    return exists;
}

void proc_tree_free(struct proc_tree *tree)
{
    free(tree->members);
    *tree = (struct proc_tree){0};
}

void proc_info_signal(const struct proc_info *process, int number)
{
    struct proc_info now;
    if (proc_info_read(process->pid, &now) && now.born == process->born)
        kill(process->pid, number);
}

bool process_is_exiting(pid_t pid)
{
    struct proc_info process;
    return proc_info_read(pid, &process) && process.is_exiting;
}

bool proc_info_catches(const struct proc_info *process, int number)
{
    return process->caught >> (number - 1) & 1;
}

bool proc_info_ignores(const struct proc_info *process, int number)
{
    return process->ignored >> (number - 1) & 1;
}

static bool runs_one_of(pid_t pid, const char *const *names)
{
    char link[32];
    char program[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    const char *slash =
        readlink(link, program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    char *mark = strstr(program, " (deleted)"); /* after an upgrade */
    if (mark)
        *mark = '\0';
    return slash && env_name_matches(slash + 1, names);
}

bool process_is_shell(pid_t pid)
{
    static const char *const shells[] = {"sh",   "bash", "dash", "ash",  "busybox", "zsh", "zsh-*",
                                         "ksh*", "mksh", "csh",  "tcsh", "fish",    NULL};
    return runs_one_of(pid, shells);
}

pid_t process_parent(pid_t pid)
{
    struct proc_info process;
    return proc_info_read(pid, &process) ? process.parent : 0;
}

bool process_is_python(pid_t pid)
{
    return runs_one_of(pid, (const char *const[]){"python*", "platform-python*", NULL});
}

ino_t process_pipe(pid_t pid, int fd)
{
    char link[48];
    struct stat info;
    snprintf(link, sizeof link, "/proc/%d/fd/%d", pid, fd);
    return stat(link, &info) == 0 && S_ISFIFO(info.st_mode) ? info.st_ino : 0;
}

/* A group dies at one stroke, even if it forks faster than a scan runs. Our unreaped child keeps
 * the group's id from being reused, and a session that a descendant made holds only descendants. */
static void kill_group_of_child(pid_t child)
{
    pid_t group = getpgid(child);
    if (group > 1 && getsid(child) != getsid(0))
        kill(-group, SIGKILL);
}

void proc_tree_kill_all(void)
{
    struct proc_tree tree = {0};
    proc_tree_scan(&tree);
    for (size_t i = 0; i < tree.count; i++) {
        if (tree.members[i].parent == getpid())
            kill_group_of_child(tree.members[i].pid);
        proc_info_signal(&tree.members[i], SIGKILL);
    }
    proc_tree_free(&tree);
}

void proc_tree_clear(void)
{
    millis deadline = clock_now() + LONGEST_CLEAN_UP;
    while (subprocess_any_exists() && clock_now() < deadline) {
        proc_tree_kill_all();
        poll(NULL, 0, CLEAN_UP_PAUSE_MS);
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
    }
}
