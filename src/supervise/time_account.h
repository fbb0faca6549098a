/* Divides a run's time into waiting in the queue, starting, running, and what faults have cost. */
#pragma once

#include "base/duration.h"

struct time_shares {
    millis queued;
    millis starting; /* until the first attempt's first progress */
    millis running;
    millis lost; /* from a fault's last progress to the next attempt's first */
};

struct signs {
    millis first; /* 0 before any */
    millis last;
    unsigned count;
};

/* The caller fills in the first three fields, and zeroes the others. */
struct time_account {
    struct time_shares settled;
    millis settled_until;
    bool has_had_fault;

    /* Of the present attempt: */
    millis ranks_started; /* or 0 */
    struct signs work;    /* steps, collectives, and changes of the progress file */
    struct signs output;
    bool is_stalled;
    millis interrupted_at; /* or 0. Signs after that are of the ranks' stopping */
    bool is_hung;          /* or a host was lost, so the ranks may have stood still for long */
};

void time_account_note_start(struct time_account *account, millis now);
void time_account_note_work(struct time_account *account, millis now);
void time_account_note_output(struct time_account *account, millis now);
/* The time since the last work is lost, unless the work goes on after all. */
void time_account_note_stall(struct time_account *account);
/* The attempt has failed, or has been told to stop. */
void time_account_note_interruption(struct time_account *account, millis now, bool is_hung);
/* The attempt is over, and the time since its last progress is lost. */
void time_account_settle_fault(struct time_account *account, millis now);

/* As if the run were stopped now. */
struct time_shares time_account_read(const struct time_account *account, millis now);
/* As if the run had a fault now. */
struct time_shares time_account_read_after_fault(const struct time_account *account, millis now);
