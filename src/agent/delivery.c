#include "agent/delivery.h"

#include "base/mem.h"

#include <signal.h>
#include <stdlib.h>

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

/* Lists what `child` runs through nothing but shells. Scans `family` on first need, since the
 * usual rank is no shell and a scan takes milliseconds. */
static void find_behind_shells(pid_t child, struct family *family, struct pids *behind)
{
    if (!process_is_shell(child))
        return;
    if (family->count == 0)
        family_scan(family);
    struct pids shells = {0};
    pids_add(&shells, child);
    for (size_t i = 0; i < family->count; i++) {
        const struct relative *member = &family->members[i];
        if (!pids_contain(&shells, member->parent))
            continue;
        pids_add(behind, member->pid);
        if (process_is_shell(member->pid))
            pids_add(&shells, member->pid);
    }
    pids_free(&shells);
}

static void terminate(pid_t child, struct family *family, struct pids *told)
{
    struct pids behind = {0};
    find_behind_shells(child, family, &behind);
    /* A stopped process runs its handler only once it continues. */
    kill(child, SIGTERM);
    kill(child, SIGCONT);
    for (size_t i = 0; behind.count && i < family->count; i++) {
        const struct relative *member = &family->members[i];
        if (pids_contain(&behind, member->pid) && !pids_contain(told, member->pid)) {
            relative_signal(member, SIGTERM);
            relative_signal(member, SIGCONT);
            pids_add(told, member->pid);
        }
    }
    pids_free(&behind);
}

void deliver_stop(const struct pids *children, int number, struct pids *told)
{
    struct family family = {0};
    for (size_t i = 0; i < children->count; i++) {
        pid_t child = children->items[i];
        if (pids_contain(told, child))
            continue;
        pids_add(told, child);
        if (number == SIGTERM) {
            terminate(child, &family, told);
        } else { /* programs expect a terminal's signals to reach their whole group */
            kill(-child, number);
            kill(-child, SIGCONT);
        }
    }
    family_free(&family);
}

static void notify(pid_t child, int number, struct family *family)
{
    struct pids behind = {0};
    find_behind_shells(child, family, &behind);
    bool handled = false;
    for (size_t i = 0; behind.count && i < family->count; i++) {
        const struct relative *member = &family->members[i];
        if (pids_contain(&behind, member->pid) && (member->caught >> (number - 1) & 1) &&
            !process_is_shell(member->pid)) {
            relative_signal(member, number);
            handled = true;
        }
    }
    if (!handled)
        kill(child, number);
    pids_free(&behind);
}

void deliver_notice(const struct pids *children, int number)
{
    struct family family = {0};
    for (size_t i = 0; i < children->count; i++)
        notify(children->items[i], number, &family);
    family_free(&family);
}
