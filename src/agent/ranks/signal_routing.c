#include "agent/ranks/signal_routing.h"

#include "base/env.h"

#include <signal.h>
#include <unistd.h>

/* An example is the tee of "train.py | tee log". A filter ends by itself after its writer. If the
 * filter ended first, the writer would die at its next print. */
static bool filters_anothers_output(const struct proc_info *member, const struct proc_tree *tree)
{
    static const char *const filters[] = {"tee",    "cat",  "grep", "sed", "awk",  "gawk",
                                          "mawk",   "cut",  "tr",   "ts",  "sort", "tail",
                                          "logger", "gzip", "zstd", "xz",  NULL};
    ino_t input =
        env_name_matches(member->name, filters) ? process_pipe(member->pid, STDIN_FILENO) : 0;
    for (size_t i = 0; input && i < tree->count; i++)
        if (process_pipe(tree->members[i].pid, STDOUT_FILENO) == input ||
            process_pipe(tree->members[i].pid, STDERR_FILENO) == input)
            return true;
    return false;
}

/* Programs expect a terminal's signals to reach their whole group; SIGTERM passes only shells. */
static void find_recipients(pid_t shell, int number, const struct proc_tree *tree,
                            struct pids *told, struct proc_tree *recipients)
{
    struct pids shells = {0};
    pids_add(&shells, shell);
    for (size_t i = 0; i < tree->count; i++) {
        const struct proc_info *member = &tree->members[i];
        bool reached =
            number == SIGTERM ? pids_contain(&shells, member->parent) : member->group == shell;
        if (!reached || pids_contain(told, member->pid))
            continue;
        pids_add(told, member->pid);
        if (process_is_shell(member->pid))
            pids_add(&shells, member->pid);
        if (!filters_anothers_output(member, tree))
            proc_tree_add(recipients, member);
    }
    pids_free(&shells);
}

/* `tree` is scanned on first need: the usual rank is no shell, and a scan takes milliseconds. */
static void stop_child(pid_t child, int number, struct proc_tree *tree, struct pids *told)
{
    struct proc_tree recipients = {0};
    bool is_shell = process_is_shell(child);
    if (is_shell && tree->count == 0)
        proc_tree_scan(tree);
    if (is_shell)
        find_recipients(child, number, tree, told, &recipients);
    /* A stopped process runs its handler only once it continues. */
    pid_t target = is_shell || number == SIGTERM ? child : -child;
    kill(target, number);
    kill(target, SIGCONT);
    for (size_t i = 0; i < recipients.count; i++) {
        proc_info_signal(&recipients.members[i], number);
        proc_info_signal(&recipients.members[i], SIGCONT);
    }
    proc_tree_free(&recipients);
}

void deliver_stop(const struct pids *children, int number, struct pids *told)
{
    struct proc_tree tree = {0};
    for (size_t i = 0; i < children->count; i++) {
        if (pids_contain(told, children->items[i]))
            continue;
        pids_add(told, children->items[i]);
        stop_child(children->items[i], number, &tree, told);
    }
    proc_tree_free(&tree);
}

/* A shell with an EXIT trap catches every fatal signal, only to die of it afterwards. */
static bool handles(const struct proc_info *member, int number)
{
    return proc_info_catches(member, number) &&
           !(proc_info_catches(member, SIGVTALRM) && process_is_shell(member->pid));
}

static void notify(pid_t child, int number, const struct proc_tree *tree)
{
    struct pids bystanders = {0};
    bool handled = false;
    for (size_t i = 0; i < tree->count; i++) {
        const struct proc_info *member = &tree->members[i];
        if (member->pid != child && !pids_contain(&bystanders, member->parent))
            continue;
        if (handles(member, number)) {
            proc_info_signal(member, number);
            handled = true;
        } else {
            pids_add(&bystanders, member->pid);
        }
    }
    if (!handled)
        kill(child, number);
    pids_free(&bystanders);
}

void deliver_user_signal(const struct pids *children, int number)
{
    struct proc_tree tree = {0};
    proc_tree_scan(&tree);
    for (size_t i = 0; i < children->count; i++)
        notify(children->items[i], number, &tree);
    proc_tree_free(&tree);
}
