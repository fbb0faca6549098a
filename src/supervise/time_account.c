#include "supervise/time_account.h"

/* A program may enter a collective or two at its start, and then work in ways that we
 * cannot see. */
enum { FEWEST_SIGNS_OF_WORK = 3 };

void time_account_note_start(struct time_account *account, millis now)
{
    account->ranks_started = now;
}

static void note_sign(const struct time_account *account, struct signs *signs, millis now)
{
    if (!account->ranks_started || account->interrupted_at)
        return;
    signs->first = signs->first ? signs->first : now;
    signs->last = now;
    signs->count += signs->count < FEWEST_SIGNS_OF_WORK;
}

void time_account_note_work(struct time_account *account, millis now)
{
    note_sign(account, &account->work, now);
    account->is_stalled = account->is_stalled && account->interrupted_at;
}

void time_account_note_stall(struct time_account *account)
{
    account->is_stalled = true;
}

void time_account_note_output(struct time_account *account, millis now)
{
    note_sign(account, &account->output, now);
}

void time_account_note_interruption(struct time_account *account, millis now, bool is_hung)
{
    if (account->interrupted_at)
        return;
    account->interrupted_at = now;
    account->is_hung = is_hung;
}

/* A program that shows no signs of work is taken to work from its start until the fault. After a
 * hang, the work ends with the last output. */
static struct signs find_progress(const struct time_account *account, millis now)
{
    if (account->work.count >= FEWEST_SIGNS_OF_WORK)
        return account->work;
    if (!account->ranks_started)
        return (struct signs){now, now, 0};
    millis first = account->work.first ? account->work.first : account->ranks_started;
    millis last = account->interrupted_at ? account->interrupted_at : now;
    if (account->is_hung || account->is_stalled)
        last = max_millis(account->work.last, account->output.last);
    return (struct signs){first, max_millis(first, last), 0};
}

static struct time_shares divide(const struct time_account *account, millis now, bool has_fault)
{
    struct time_shares shares = account->settled;
    struct signs progress = find_progress(account, now);
    millis last = has_fault ? progress.last : now;
    *(account->has_had_fault ? &shares.lost : &shares.starting) +=
        progress.first - account->settled_until;
    shares.running += last - progress.first;
    shares.lost += now - last;
    return shares;
}

struct time_shares time_account_read(const struct time_account *account, millis now)
{
    return divide(account, now, account->is_stalled);
}

struct time_shares time_account_read_after_fault(const struct time_account *account, millis now)
{
    return divide(account, now, true);
}

void time_account_settle_fault(struct time_account *account, millis now)
{
    *account =
        (struct time_account){.settled = divide(account, now, true),
                              .settled_until = now,
                              .has_had_fault = account->has_had_fault || account->ranks_started};
}
