/* The rules of blame. The first thing that went wrong sets the kind of outcome. If that was a
 * rank's failure, the rank may be only a victim, so the first of these rules that fits names the
 * cause:
 *
 * 1. A rank that was killed by SIGKILL or that called MPI_Abort. No library reacts to a lost peer
 *    in either way.
 * 2. Under MPI, where the first failure was a signal: a rank that exited with a status of its own
 *    choosing. MPI libraries crash at the loss of a peer. Without MPI it is the other way round: a
 *    rank that crashed has closed its connections long before its end is heard of.
 * 3. The earliest rank that failed unasked, and whose error does not blame a peer. An uncaught
 *    exception counts from when it was raised, even if the rank then had to be stopped. An error
 *    as vague as "NCCL error" counts only if no rank has shown another, or been named.
 *    Rules 1 to 3 do not apply if MPI's launcher gave up after a rank had exited with 0.
 * 4. A host that was lost while it had ranks.
 * 5. MPI's launcher, if it has ended; or as a guess the rank that exited with 0 before that.
 * 6. As a guess, the first of these:
 *    - a rank that exited with 0 after a traceback;
 *    - a rank that a victim names, unless that rank is a victim too;
 *    - a rank that printed an error of its own before the stop;
 *    - a rank that exited with 0 while others needed it;
 *    - a rank that missed a collective, or called another collective;
 *    - the only rank that was handling an exception;
 *    - the only rank that lost no peer.
 * 7. No rank. The victim whose error tells the most is shown.
 *
 * A lost host is not named if every remote host fell silent at once. */
#include "supervise/blame.h"

#include "base/status.h"
#include "base/text.h"

#include <sys/wait.h>

int rank_exit_code(const struct rank_state *rank)
{
    return status_of_end(rank->end.wait_status);
}

static bool rank_lost_peer(const struct rank_state *rank)
{
    return rank->end.error_class == ERROR_CLASS_BLAMES_PEER ||
           rank->end.error_class == ERROR_CLASS_OWN_THEN_PEER;
}

bool rank_may_be_victim(const struct rank_state *rank)
{
    return rank_lost_peer(rank) || (rank->end.known_error && rank->end.known_error->is_vague);
}

bool rank_failed_by_itself(const struct rank_state *rank)
{
    return rank->order && rank->end.wait_status != 0 &&
           (!rank->end.was_asked || rank->end.is_uncaught) && !rank_lost_peer(rank);
}

bool rank_failed_like(const struct rank_state *rank, const struct rank_state *other)
{
    const struct rank_end *end = &rank->end;
    bool has_said_so = end->signature && end->error_class == ERROR_CLASS_OWN_ERROR;
    return rank->order && end->wait_status && end->signature == other->end.signature &&
           end->error_class != ERROR_CLASS_BLAMES_PEER &&
           (has_said_so || (!end->was_asked && end->wait_status == other->end.wait_status));
}

/* Rule 1. */
static bool rank_is_no_victim(const struct rank_state *rank)
{
    return rank_failed_by_itself(rank) &&
           (rank->end.wait_status == SIGKILL || rank->end.error_class == ERROR_CLASS_ABORTED);
}

/* Rule 2: the rank printed nothing, or a traceback of the program's own. */
static bool rank_chose_its_status(const struct rank_state *rank)
{
    return rank_failed_by_itself(rank) && WIFEXITED(rank->end.wait_status) &&
           (!rank->end.signature || rank->end.error_class == ERROR_CLASS_OWN_ERROR);
}

bool rank_crashed(const struct rank_state *rank)
{
    int number = WIFSIGNALED(rank->end.wait_status) ? WTERMSIG(rank->end.wait_status) : 0;
    return rank_failed_by_itself(rank) && !rank->end.is_uncaught &&
           (number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE);
}

/* Rule 3. */
static bool rank_failed_clearly(const struct rank_state *rank)
{
    return rank_failed_by_itself(rank) && !rank_may_be_victim(rank);
}

static bool rank_left_quietly(const struct rank_state *rank)
{
    return rank->order && rank->end.wait_status == 0 && !rank->end.was_asked;
}

static bool rank_showed_own_error(const struct rank_state *rank)
{
    return rank->order &&
           (rank->end.error_class == ERROR_CLASS_OWN_THEN_PEER ||
            (rank->end.error_class == ERROR_CLASS_OWN_ERROR && !rank_may_be_victim(rank)));
}

static bool rank_left_after_error(const struct rank_state *rank)
{
    return rank_left_quietly(rank) && rank_showed_own_error(rank);
}

static bool rank_left_unprovoked(const struct rank_state *rank)
{
    return rank_left_quietly(rank) && !rank_lost_peer(rank);
}

/* The rank's error says why peers were lost: the fabric has failed, or the ranks disagree. */
static bool rank_explains_loss(const struct rank_state *rank)
{
    return rank->order && rank_lost_peer(rank) && rank->end.known_error &&
           rank->end.known_error->blames_no_rank;
}

static size_t failure_time(const struct rank_state *rank)
{
    return rank->end.is_uncaught && rank->raised_at ? rank->raised_at : rank->ended_at;
}

static size_t earliest(const struct launch_state *launch, bool (*fits)(const struct rank_state *))
{
    size_t found = NOBODY;
    for (size_t i = 0; i < launch->rank_count; i++)
        if (fits(&launch->ranks[i]) && (found == NOBODY || failure_time(&launch->ranks[i]) <
                                                               failure_time(&launch->ranks[found])))
            found = i;
    return found;
}

static size_t find_early_exit(const struct launch_state *launch)
{
    return earliest(launch, rank_left_quietly);
}

static bool rank_lost_no_peer(const struct rank_state *rank)
{
    return rank->order && rank->end.was_asked && !rank_may_be_victim(rank);
}

/* The only rank, on that host or with NOBODY on any, that has lost no peer. */
static size_t find_only_silent(const struct launch_state *launch, size_t agent)
{
    size_t found = NOBODY;
    for (size_t i = 0; i < launch->rank_count; i++) {
        if (!rank_lost_no_peer(&launch->ranks[i]) ||
            (agent != NOBODY && launch->ranks[i].agent != agent))
            continue;
        if (found != NOBODY)
            return NOBODY;
        found = i;
    }
    return found;
}

static size_t find_accuser_on(const struct launch_state *launch, size_t agent)
{
    for (size_t i = 0; i < launch->rank_count; i++)
        if (launch->ranks[i].agent == agent && launch->ranks[i].end.accused)
            return i;
    return NOBODY;
}

/* A rank that lingers in a "finally", or sleeps until its peers time out, has printed nothing. Gloo
 * tells at which host a rank lost its peer, so those accusations are followed. */
static size_t find_silent_rank(const struct launch_state *launch)
{
    size_t found = find_only_silent(launch, NOBODY);
    size_t accuser = NOBODY;
    for (size_t i = 0; i < launch->rank_count; i++)
        if (launch->ranks[i].end.accused &&
            (accuser == NOBODY || launch->ranks[i].order < launch->ranks[accuser].order))
            accuser = i;
    /* The accused host may hold a victim that was slow to exit, whose own accusation leads on. */
    for (size_t steps = 0; found == NOBODY && accuser != NOBODY && steps < launch->agent_count;
         steps++) {
        size_t agent = launch->ranks[accuser].end.accused - 1;
        found = find_only_silent(launch, agent);
        accuser = find_accuser_on(launch, agent);
    }
    return found;
}

/* An error may count ranks within a process group. So the number is ignored if it names a rank that
 * has itself lost a peer. */
static size_t find_accuser(const struct launch_state *launch)
{
    for (size_t i = 0; i < launch->rank_count; i++) {
        size_t awaited = launch->ranks[i].end.awaited;
        if (awaited && awaited <= launch->rank_count &&
            launch->ranks[awaited - 1].end.error_class != ERROR_CLASS_BLAMES_PEER)
            return i;
    }
    return NOBODY;
}

static size_t find_named_rank(const struct launch_state *launch)
{
    size_t accuser = find_accuser(launch);
    return accuser == NOBODY ? NOBODY : launch->ranks[accuser].end.awaited - 1;
}

static enum cause_kind cause_of(const struct rank_end *end)
{
    if (end->never_ran)
        return CAUSE_START;
    if (end->was_killed_for_memory || (end->known_error && end->known_error->is_lack_of_memory))
        return CAUSE_OUT_OF_MEMORY;
    return WIFSIGNALED(end->wait_status) && !end->was_asked ? CAUSE_SIGNAL : CAUSE_EXIT;
}

static void blame_rank(struct outcome *outcome, const struct launch_state *launch, size_t index)
{
    const struct rank_state *rank = &launch->ranks[index];
    outcome->cause = cause_of(&rank->end);
    outcome->rank = index;
    outcome->agent = rank->agent;
    outcome->exit_code = rank_exit_code(rank);
}

static void blame_host(struct outcome *outcome, size_t agent)
{
    outcome->cause = CAUSE_HOST_LOST;
    outcome->agent = agent;
    outcome->exit_code = STATUS_OWN_FAILURE;
}

/* A launcher gives up when a rank exits without MPI_Finalize. */
static void classify_lost_launcher(struct outcome *outcome, const struct launch_state *launch)
{
    size_t early_exit = find_early_exit(launch);
    outcome->cause = early_exit == NOBODY ? CAUSE_LAUNCHER_LOST : CAUSE_LEFT_EARLY;
    outcome->rank = early_exit;
    outcome->agent = early_exit == NOBODY ? NOBODY : launch->ranks[early_exit].agent;
    outcome->is_guess = early_exit != NOBODY;
    outcome->exit_code = STATUS_OWN_FAILURE;
}

/* Rules 1 to 3. */
static size_t find_culprit(const struct launch_state *launch, size_t first)
{
    size_t found = earliest(launch, rank_is_no_victim);
    if (found == NOBODY && !launch->has_launcher)
        found = earliest(launch, rank_crashed);
    else if (found == NOBODY && WIFSIGNALED(launch->ranks[first].end.wait_status))
        found = earliest(launch, rank_chose_its_status);
    if (found == NOBODY)
        found = earliest(launch, rank_failed_clearly);
    if (found == NOBODY && earliest(launch, rank_showed_own_error) == NOBODY &&
        find_named_rank(launch) == NOBODY && earliest(launch, rank_explains_loss) == NOBODY)
        found = earliest(launch, rank_failed_by_itself);
    return found;
}

/* A suspect's own status tells nothing, so the job keeps that of the first failure. */
static void suspect_rank(struct outcome *outcome, const struct launch_state *launch, size_t rank,
                         enum basis basis)
{
    outcome->cause = cause_of(&launch->ranks[rank].end);
    if (rank_left_quietly(&launch->ranks[rank]) && outcome->cause == CAUSE_EXIT)
        outcome->cause = CAUSE_LEFT_EARLY;
    outcome->basis = basis;
    outcome->rank = rank;
    outcome->agent = launch->ranks[rank].agent;
}

/* A rank may be held up in a "finally". But many ranks may well train inside an "except". */
static size_t find_only_handling(const struct launch_state *launch)
{
    size_t found = NOBODY;
    size_t count = 0;
    for (size_t i = 0; i < launch->rank_count; i++) {
        found = launch->ranks[i].end.was_handling ? i : found;
        count += launch->ranks[i].end.was_handling;
    }
    return count == 1 ? found : NOBODY;
}

/* Rules 6 and 7. */
static void guess_culprit(struct outcome *outcome, const struct launch_state *launch, size_t first)
{
    size_t explainer = earliest(launch, rank_explains_loss);
    const struct {
        size_t rank;
        enum basis basis;
    } guesses[] = {
        {earliest(launch, rank_left_after_error), BASIS_EARLY_EXIT},
        {find_named_rank(launch), BASIS_NAMED_BY_PEER},
        {earliest(launch, rank_showed_own_error), BASIS_PRINTED_ERROR},
        {earliest(launch, rank_left_unprovoked), BASIS_EARLY_EXIT},
        {find_only_handling(launch), BASIS_SILENCE},
        {explainer == NOBODY ? find_silent_rank(launch) : NOBODY, BASIS_SILENCE},
    };
    outcome->is_guess = true;
    outcome->exit_code = rank_exit_code(&launch->ranks[first]);
    size_t witness = explainer == NOBODY ? find_accuser(launch) : explainer;
    outcome->witness = witness == NOBODY ? first : witness;
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        if (guesses[i].rank != NOBODY) {
            suspect_rank(outcome, launch, guesses[i].rank, guesses[i].basis);
            return;
        }
    }
    outcome->basis = BASIS_NONE;
    outcome->cause = cause_of(&launch->ranks[first].end);
}

static void classify_rank_failure(struct outcome *outcome, const struct launch_state *launch,
                                  size_t first)
{
    size_t culprit = launch->rank_count == 1 ? first : find_culprit(launch, first);
    bool is_launchers_doing = launch->is_mpi_broken && find_early_exit(launch) != NOBODY;
    if (culprit != NOBODY && !is_launchers_doing) {
        const struct rank_end *end = &launch->ranks[culprit].end;
        blame_rank(outcome, launch, culprit);
        /* A wrapper such as uv turns the signal into a status. */
        if (end->was_asked && outcome->exit_code > STATUS_SIGNAL_BASE)
            outcome->exit_code = rank_exit_code(&launch->ranks[first]);
        return;
    }
    for (size_t agent = 0; agent < launch->agent_count; agent++) {
        if (launch->agents[agent].took_ranks_down) {
            blame_host(outcome, agent);
            return;
        }
    }
    if (launch->is_mpi_broken) {
        classify_lost_launcher(outcome, launch);
        return;
    }
    guess_culprit(outcome, launch, first);
}

/* 126 or 127 only when every bad host says so. */
static void classify_refusals(struct outcome *outcome, const struct launch_state *launch)
{
    outcome->cause = CAUSE_START;
    outcome->exit_code = STATUS_OWN_FAILURE;
    for (size_t i = 0; i < launch->agent_count; i++) {
        const struct agent_state *agent = &launch->agents[i];
        if (agent->readiness == AGENT_READY)
            continue;
        int status = agent->refusal_status ? agent->refusal_status : STATUS_OWN_FAILURE;
        bool agrees = outcome->agent == NOBODY || status == outcome->exit_code;
        outcome->exit_code = agrees ? status : STATUS_OWN_FAILURE;
        if (outcome->agent == NOBODY)
            outcome->agent = i;
    }
}

static bool all_finished_cleanly(const struct attempt_state *attempt)
{
    for (const struct launch_state *launch = attempt->launches;
         launch < attempt->launches + attempt->launch_count; launch++) {
        if (launch->rank_count == 0 || launch->ranks_ended < launch->rank_count)
            return false;
        for (size_t i = 0; i < launch->rank_count; i++)
            if (launch->ranks[i].end.wait_status != 0)
                return false;
    }
    return true;
}

bool attempt_was_cut_off(const struct attempt_state *attempt)
{
    enum { SAME_OUTAGE = 30 * SECOND };
    size_t most_silent = 0;
    for (const struct launch_state *launch = attempt->launches;
         launch < attempt->launches + attempt->launch_count; launch++) {
        size_t silent = 0;
        for (const struct agent_state *agent = launch->agents;
             agent < launch->agents + launch->agent_count; agent++) {
            bool was_gone_long_before =
                agent->is_gone && agent->gone_at + SAME_OUTAGE < attempt->failed_at;
            if (!agent->is_remote || was_gone_long_before)
                continue;
            if (!agent->fell_silent)
                return false;
            silent++;
        }
        most_silent = max_size(most_silent, silent);
    }
    return most_silent >= 2;
}

struct outcome outcome_classify(const struct attempt_state *attempt)
{
    const struct failure *failure = &attempt->failure;
    const struct launch_state *launch = &attempt->launches[failure->launch];
    struct outcome outcome = {
        .status = OUTCOME_FAILED, .launch = failure->launch, .rank = NOBODY, .agent = NOBODY};
    switch (failure->kind) {
    case FAILURE_NONE:
        outcome.status = OUTCOME_SUCCEEDED;
        break;
    case FAILURE_SIGNAL:
        outcome.status = OUTCOME_STOPPED;
        outcome.stop_signal = (int)failure->index;
        outcome.exit_code =
            all_finished_cleanly(attempt) ? 0 : STATUS_SIGNAL_BASE + outcome.stop_signal;
        outcome.stopped_by = failure->by_scheduler ? STOPPED_BY_SCHEDULER : STOPPED_BY_USER;
        break;
    case FAILURE_TIME:
        outcome.status = OUTCOME_STOPPED;
        outcome.stop_signal = (int)failure->index;
        outcome.stopped_by = STOPPED_BY_TIME;
        outcome.exit_code = STATUS_TIME_UP;
        break;
    case FAILURE_GROWTH:
        outcome.status = OUTCOME_STOPPED;
        outcome.stop_signal = (int)failure->index;
        outcome.exit_code = STATUS_SIGNAL_BASE + outcome.stop_signal;
        break;
    case FAILURE_LAUNCHER:
        classify_lost_launcher(&outcome, launch);
        break;
    case FAILURE_HANG:
        outcome.cause = CAUSE_HANG;
        outcome.exit_code = STATUS_TIME_UP;
        break;
    case FAILURE_MATCH:
        outcome.cause = CAUSE_MATCH;
        outcome.exit_code = 1;
        outcome.rank = failure->index;
        outcome.agent = launch->ranks[failure->index].agent;
        break;
    case FAILURE_START:
        classify_refusals(&outcome, launch);
        break;
    case FAILURE_AGENT:
        blame_host(&outcome, failure->index);
        break;
    case FAILURE_RANK:
        classify_rank_failure(&outcome, launch, failure->index);
        break;
    }
    if (outcome.cause == CAUSE_HOST_LOST && attempt_was_cut_off(attempt)) {
        outcome.agent = NOBODY;
        outcome.is_guess = outcome.is_cut_off = true;
    }
    return outcome;
}

enum explanation outcome_explanation(const struct outcome *outcome,
                                     const struct launch_state *launch)
{
    bool is_of_ranks = outcome->cause == CAUSE_EXIT || outcome->cause == CAUSE_SIGNAL ||
                       outcome->cause == CAUSE_HANG;
    if (!is_of_ranks)
        return EXPLAINED;
    size_t shown = outcome->basis == BASIS_NONE ? outcome->witness : outcome->rank;
    if (shown == NOBODY)
        return UNEXPLAINED;
    const struct rank_state *rank = &launch->ranks[shown];
    const struct known_error *known = rank->end.known_error;
    if (known && text_equal(known->name, KNOWN_ERROR_MISMATCH))
        return EXPLAINED;
    if (rank_may_be_victim(rank) || rank_crashed(rank) || (known && known->may_be_hosts_fault))
        return outcome->cause == CAUSE_HANG ? EXPLAINED_WEAKLY : UNEXPLAINED;
    return rank->end.error_class == ERROR_CLASS_NONE ? EXPLAINED_WEAKLY : EXPLAINED;
}

bool outcome_is_shared_by(const struct outcome *outcome, const struct launch_state *launch,
                          size_t rank)
{
    return outcome->rank != NOBODY && outcome->cause != CAUSE_HANG &&
           outcome->cause != CAUSE_MATCH &&
           rank_failed_like(&launch->ranks[rank], &launch->ranks[outcome->rank]);
}

void outcome_consider_stall(struct outcome *outcome, const struct attempt_state *attempt,
                            size_t launch, const struct stall *stall)
{
    const struct launch_state *state = &attempt->launches[launch];
    if (outcome->cause == CAUSE_HANG) {
        size_t named = stall->kind > STALL_ODD_PLACE ? NOBODY : find_named_rank(state);
        size_t suspect = named == NOBODY ? stall->rank : named;
        outcome->is_guess = true;
        outcome->launch = state->rank_count ? launch : outcome->launch;
        if (suspect == NOBODY || (state->rank_count == 1 && rank_left_quietly(state->ranks)))
            return;
        outcome->rank = suspect;
        outcome->basis = named == NOBODY ? BASIS_COLLECTIVES : BASIS_NAMED_BY_PEER;
        outcome->agent = state->ranks[suspect].agent;
    } else if (outcome->basis > BASIS_COLLECTIVES && stall->rank != NOBODY) {
        /* A rank that aborts at a message of the wrong size has no time to report
         * its collectives. */
        bool is_odd_one =
            stall->kind == STALL_UNHEARD && rank_explains_loss(&state->ranks[stall->rank]) &&
            text_equal(state->ranks[stall->rank].end.known_error->name, KNOWN_ERROR_MISMATCH);
        bool is_missing = stall->kind >= STALL_RAS && !rank_lost_peer(&state->ranks[stall->rank]);
        if (is_odd_one || is_missing || stall->kind == STALL_MISMATCH)
            suspect_rank(outcome, state, stall->rank, BASIS_COLLECTIVES);
    }
}
