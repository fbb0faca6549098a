/* A snapshot of this process's descendants. Only processes in a snapshot are ever signalled. */
#pragma once

#include "base/duration.h"
#include "base/numbers.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct proc_info {
    pid_t pid;
    pid_t parent;
    pid_t group;
    pid_t session;
    unsigned long long born;    /* tells it from a later process with the same id */
    unsigned long long caught;  /* signals 1 to 31 that it has a handler for, as bits from 0 */
    unsigned long long ignored; /* likewise */
    unsigned long long cpu_ticks;
    unsigned long long resident_pages;
    bool is_exiting;
    char state;
    char name[16];
};

struct proc_tree {
    struct proc_info *members; /* parents come before their children */
    size_t count;
};

/* In bytes. */
struct proc_memory {
    uint64_t mapped;
    uint64_t resident;
    uint64_t anonymous; /* of the resident */
};

struct pids {
    pid_t *items;
    size_t count;
};

void pids_add(struct pids *pids, pid_t pid);
bool pids_contain(const struct pids *pids, pid_t pid);
void pids_free(struct pids *pids);

void proc_tree_scan(struct proc_tree *tree);
/* Lists all of the host's processes, not only the descendants. */
void proc_tree_list_ids(struct numbers *ids);
const struct proc_info *proc_tree_find(const struct proc_tree *tree, pid_t pid);
/* Returns false if the process is gone. */
bool proc_info_read(pid_t pid, struct proc_info *process);
/* Zeroed if the process is gone. */
struct proc_memory proc_memory_read(pid_t pid);
/* For how long its main thread has been ready to run, and has had no core. */
millis process_core_wait(pid_t pid);
/* Leaves the children in that session, and their descendants, out of every scan from now on. */
void proc_tree_spare_session(pid_t session, bool is_spared);
/* Whether there is any descendant, dead or alive, that is not spared. */
bool proc_tree_exists(void);
void proc_tree_add(struct proc_tree *tree, const struct proc_info *process);
void proc_tree_free(struct proc_tree *tree);
/* Does nothing if the process has been replaced since the scan. */
void proc_info_signal(const struct proc_info *process, int number);
bool proc_info_catches(const struct proc_info *process, int number);
bool proc_info_ignores(const struct proc_info *process, int number);
/* True from the start of its death, which can take seconds, until it is reaped. */
bool process_is_exiting(pid_t pid);
/* 0 if the process is gone. */
pid_t process_parent(pid_t pid);
bool process_is_shell(pid_t pid);
bool process_is_python(pid_t pid);
/* Identifies the pipe behind a process's descriptor; 0 if it is no pipe. */
ino_t process_pipe(pid_t pid, int fd);
/* Sends SIGKILL to every descendant. Processes may fork meanwhile, so callers repeat it. */
void proc_tree_kill_all(void);
/* For a subreaper without an event loop: kills and reaps until no child is left. */
void proc_tree_clear(void);
