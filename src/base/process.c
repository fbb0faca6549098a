#include "base/process.h"

#include "base/file.h"
#include "base/status.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum { CHILD_STACK_SIZE = 64 << 10 };

/* Children get this limit back, because select() breaks on high descriptors. */
static struct rlimit original_file_limit;
static bool hangup_ignored;

static void keep_inherited_fds_from_children(void)
{
    DIR *open_fds = opendir("/proc/self/fd");
    if (!open_fds)
        return;
    for (struct dirent *entry; (entry = readdir(open_fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO)
            fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
    closedir(open_fds);
}

/* Left to itself, glibc would put ever larger buffers on the heap, where each leaves a hole. */
static void keep_heap_compact(void)
{
    enum { LARGEST_ON_HEAP = 1 << 20 };
    mallopt(M_MMAP_THRESHOLD, LARGEST_ON_HEAP);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_ON_HEAP);
    mallopt(M_ARENA_MAX, 1);
}

static void exit_as_if_killed(int number)
{
    _exit(STATUS_SIGNAL_BASE + number);
}

/* The first process of a container gets no signal that it neither handles nor blocks. */
static void exit_on_signals_if_init(void)
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGQUIT};
    for (size_t i = 0; getpid() == 1 && i < COUNT_OF(fatal); i++)
        signal(fatal[i], exit_as_if_killed);
}

void process_start_clean(void)
{
    keep_heap_compact();

    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            _exit(STATUS_OWN_FAILURE);
    keep_inherited_fds_from_children();

    getrlimit(RLIMIT_NOFILE, &original_file_limit);
    rlim_t most = original_file_limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});

    /* A blocked SIGPIPE, SIGXFSZ or SIGTTIN becomes an error of the call that caused it. A blocked
     * SIGTTOU lets a write from the background go on. SIGHUP waits for the event loop. */
    sigset_t unwanted;
    sigemptyset(&unwanted);
    static const int blocked[] = {SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(blocked); i++)
        sigaddset(&unwanted, blocked[i]);
    sigprocmask(SIG_BLOCK, &unwanted, NULL);

    for (int number = 1; number < NSIG; number++) {
        struct sigaction old;
        if (sigaction(number, NULL, &old) < 0 || old.sa_handler != SIG_IGN)
            continue;
        hangup_ignored = hangup_ignored || number == SIGHUP;
        signal(number, SIG_DFL);
    }
    exit_on_signals_if_init();
}

bool process_ignores_hangup(void)
{
    return hangup_ignored;
}

void process_read_limits(struct process_limits *limits)
{
    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++)
        getrlimit(resource, &limits->resources[resource]);
    limits->resources[RLIMIT_NOFILE] = original_file_limit;
    limits->file_mask = umask(0);
    umask(limits->file_mask);
}

static int arrange_fds(const struct spawn *spawn)
{
    /* A source may sit on a number that an earlier one is about to take. */
    int sources[SPAWN_MOST_FDS];
    for (int i = 0; i < spawn->fd_count; i++) {
        int fd =
            spawn->fds[i] == SPAWN_NOTHING ? open("/dev/null", O_RDWR | O_CLOEXEC) : spawn->fds[i];
        sources[i] = fd < spawn->fd_count ? fcntl(fd, F_DUPFD_CLOEXEC, spawn->fd_count) : fd;
    }
    for (int i = 0; i < spawn->fd_count; i++)
        if (dup2(sources[i], i) < 0)
            return -1;
    for (size_t i = 0; i < spawn->kept_fd_count; i++)
        fcntl(spawn->kept_fds[i], F_SETFD, 0);
    return 0;
}

static void apply_limits(const struct process_limits *limits)
{
    if (!limits) {
        setrlimit(RLIMIT_NOFILE, &original_file_limit);
        return;
    }
    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++)
        setrlimit(resource, &limits->resources[resource]);
    umask(limits->file_mask);
}

/* Failures are ignored. The child should start even if it has lost cores since the plan was made,
 * and many containers forbid a memory policy. */
static void apply_placement(const struct spawn *spawn)
{
    enum { MOST_CPUS = 8192, WORD_BITS = sizeof(unsigned long) * CHAR_BIT };
    cpu_set_t cpus[MOST_CPUS / CPU_SETSIZE] = {0};
    for (size_t i = 0; i < spawn->cpu_count; i++)
        CPU_SET_S(spawn->cpus[i], sizeof cpus, cpus);
    if (spawn->cpu_count)
        sched_setaffinity(0, sizeof cpus, cpus);
    unsigned long nodes[CPU_SETSIZE / WORD_BITS] = {0};
    if (spawn->memory_node && *spawn->memory_node < CPU_SETSIZE - 1) {
        nodes[*spawn->memory_node / WORD_BITS] = 1UL << (*spawn->memory_node % WORD_BITS);
        syscall(SYS_set_mempolicy, MPOL_PREFERRED, nodes, CPU_SETSIZE);
    }
}

/* Runs on the parent's memory, so it makes system calls and nothing else. Returns on failure. */
static void become_child(const struct spawn *spawn)
{
    setsid();
    if (spawn->death_signal)
        prctl(PR_SET_PDEATHSIG, spawn->death_signal);
    if (spawn->may_be_traced)
        prctl(PR_SET_PTRACER, getppid());
    if (arrange_fds(spawn) < 0)
        return;
    apply_limits(spawn->limits);
    apply_placement(spawn);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(spawn->path, spawn->argv, spawn->envp);
}

struct child_start {
    const struct spawn *spawn;
    volatile int failure;
};

__attribute__((no_sanitize("address"))) static int start_child(void *context)
{
    struct child_start *child_start = context;
    become_child(child_start->spawn);
    child_start->failure = errno;
    return STATUS_NOT_FOUND;
}

pid_t process_spawn(const struct spawn *spawn)
{
    /* posix_spawn has no parent-death signal and no limits, and fork copies page tables. */
    _Alignas(max_align_t) char stack[CHILD_STACK_SIZE];
    struct child_start child_start = {spawn, 0};
    int flags = CLONE_VM | CLONE_VFORK | SIGCHLD | (spawn->as_sibling ? CLONE_PARENT : 0);
    pid_t pid = clone(start_child, stack + sizeof stack, flags, &child_start);
#ifdef __SANITIZE_ADDRESS__
    /* The child's frames never returned, so their part of the stack is still poisoned. */
    __asan_unpoison_memory_region(stack, sizeof stack);
#endif
    if (pid < 0 || !child_start.failure)
        return pid;
    waitpid(pid, NULL, 0);
    errno = child_start.failure;
    return -1;
}

char *process_own_binary(void)
{
    return str_format("/proc/%d/exe", getpid());
}

bool process_has_terminal(void)
{
    int fd = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool has = fd >= 0;
    fd_close(&fd);
    return has;
}
