/* What the supervisor is told, and what it asks for in return. */
#pragma once

#include "link/message.h"
#include "supervise/recovery.h"
#include "supervise/run_event.h"

struct input {
    enum {
        /* About the agent or rank `index` of a launch: */
        INPUT_AGENT_READY,   /* with `is_remote` */
        INPUT_AGENT_REFUSED, /* with `status` */
        INPUT_AGENT_LEAVING, /* the agent stops its ranks unasked, and reports their ends */
        INPUT_AGENT_LOST,    /* with `fell_silent` and `ranks_end_at_once` */
        INPUT_AGENT_STOPPED,
        INPUT_AGENT_FETCHING, /* a container's image, which --start-timeout does not limit */
        INPUT_HOST_UNFIT,     /* the host has a problem; with `is_unhealthy` */
        INPUT_RANK_ENDED,     /* with `end` */
        INPUT_RANK_RAISED,    /* an uncaught exception */
        INPUT_LINE_MATCHED,   /* --fail-on */
                              /* About a launch: */
        INPUT_PLANNED,        /* with `ranks_per_agent` and `has_launcher` */
        INPUT_PLAN_REFUSED,
        INPUT_PLAN_ONLY, /* no rank is to start */
        INPUT_MPI_BROKEN,
        /* About the absent member `index` of a launch's role: */
        INPUT_HOST_CALLED,    /* a host has joined with that node rank */
        INPUT_HOST_RECHECKED, /* with `is_fit` and `may_be_other_host` */
        /* About the run: */
        INPUT_HOST_FAULTY,    /* the deep check names `host`; with `is_only_slow` */
        INPUT_GROWTH_DUE,     /* from the supervisor itself */
        INPUT_HANG,           /* from the hang detector */
        INPUT_SIGNAL,         /* `index` asks for a stop; with `by_scheduler` and `is_request` */
        INPUT_TIME_UP,        /* the job's time limit is at hand */
        INPUT_WARNED,         /* Slurm has sent SIGUSR1 or SIGUSR2 to the ranks */
        INPUT_DEADLINE,       /* the deadline has come */
        INPUT_RANKS_ASKED,    /* ps asks for the ranks; `index` is the inspection's depth */
        INPUT_RANKS_ANSWERED, /* every agent has answered */
        INPUT_WAITING_SEEN,   /* the inspection shows a rank that waits for others */
        INPUT_COLLECTIVES_ADVANCED,
        INPUT_DEBUGGING_CHANGED, /* see `is_debugging` in struct moment */
        INPUT_CONCLUDED,         /* with `conclusion` */
        INPUT_WAIT_OVER,         /* what the run's phase waits for has happened */
    } kind;
    size_t launch;
    size_t index;
    int status;
    const uint32_t *ranks_per_agent;
    struct rank_end end;
    struct conclusion {
        bool has_failed;
        const char *blamed_host; /* NULL if no one host is to blame */
        bool is_hosts_fault;     /* a rank's error shows a fault of that host's hardware */
        enum explanation explanation;
        bool has_advanced; /* to a step that no attempt before had reached */
    } conclusion;
    const char *host;
    bool has_launcher;
    bool is_unhealthy;
    bool ranks_end_at_once;
    bool is_fit;
    bool is_only_slow;
    bool may_be_other_host; /* another host may now have the absent one's node rank */
    bool is_remote;
    bool fell_silent;
    bool by_scheduler;
    bool is_request; /* "rankrun stop" or Slurm asks; this process got no signal */
};

struct action {
    enum action_kind {
        /* For a launch: */
        ACTION_PLAN,
        ACTION_START,
        ACTION_NAME_LATE_HOSTS, /* --start-timeout has passed; a stop follows */
        ACTION_STOP,            /* with `signal` and `by_scheduler` */
        ACTION_KILL,
        ACTION_ABANDON, /* stop waiting for the agents that have not reported their stop */
        /* For the run: */
        ACTION_PUBLISH,          /* `event` */
        ACTION_LAUNCH,           /* start an attempt's agents, on the hosts of the membership */
        ACTION_INSPECT,          /* with `inspect` */
        ACTION_CLOSE_INSPECTION, /* and give INPUT_WAITING_SEEN where that holds */
        ACTION_ANSWER_PS,
        ACTION_WIND_UP,       /* no rank is left, so the launches' helpers may go */
        ACTION_ASK_SCHEDULER, /* whether it is ending the job; if so, give INPUT_SIGNAL */
        ACTION_CONCLUDE,    /* make the exit report, drop the launches, and give INPUT_CONCLUDED */
        ACTION_REPORT_STOP, /* the exit report is now that of a stop between attempts */
        ACTION_REPORT_ABSENT_HOSTS, /* the exit report now says why hosts are absent */
        ACTION_RECHECK_HOST,        /* the member `index`; give INPUT_HOST_RECHECKED */
        ACTION_CHECK_DEEPLY,        /* give INPUT_HOST_FAULTY for each bad host */
        ACTION_END_HOST_CHECKS,     /* rechecks and the deep check; give no input */
        ACTION_DISMISS_IDLE_AGENTS,
        ACTION_EXPECT_OTHER_HOSTS,
        ACTION_FINISH_LOGS,
        ACTION_SKIP_BACKLOG, /* the console is not to catch up */
        ACTION_PRINT_RESULT,
        ACTION_REPORT_LOSSES, /* say how much output the console has dropped */
    } kind;
    size_t launch;
    size_t index;
    int signal;
    bool by_scheduler; /* the scheduler may be signalling the ranks itself */
    struct inspect inspect;
    struct run_event event;
};

/* Actions wait here until the callback that caused them has returned. A zeroed queue is empty. */
struct action_queue {
    struct action *items;
    size_t count;
    size_t taken;
};

void action_queue_add(struct action_queue *queue, struct action action);
/* Adds ACTION_PUBLISH. */
void action_queue_publish(struct action_queue *queue, struct run_event event);
/* Returns false when no action is waiting. */
bool action_queue_take(struct action_queue *queue, struct action *action);
