#include "runs/playback.h"

#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "job/values.h"
#include "output/display.h"
#include "output/log_index.h"
#include "output/notes.h"
#include "runs/debugger_client.h"
#include "runs/log_reader.h"
#include "runs/orphans.h"
#include "runs/waiting.h"
#include "store/run_dir.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { POLL_MS = 100, POLLS_BETWEEN_ASKING = 300, WRITE_SIZE = 64 << 10 };
/* attach begins with so many lines of each rank, and of all. */
enum { ATTACHED_TAIL = 10, ATTACHED_LINES = 200 };

struct track {
    struct log_reader reader; /* has no path unless the rank is chosen */
    char *label;
    char *role; /* "" in a job without roles */
    uint32_t number;
    struct source source;
    uint64_t size; /* of the log when this round began */
    struct log_gap *gaps;
    size_t gap_count;
    bool has_listed_gaps;
};

struct playback {
    const struct job *job;
    struct known_run *run;
    struct track *tracks; /* one for each rank, through all roles */
    size_t count;
    size_t chosen_count;
    bool shows_all;
    struct source *source;    /* of the track that is being read */
    struct log_reader own;    /* what a detached rankrun has said */
    struct log_reader events; /* for attach, where there is no such log */
    struct buffer event_line;
    struct log_reader index;
    struct log_order order;
    char *attempt_line; /* to stand before the next output; or NULL */
    millis round_began; /* when the previous round began, since 1970; 0 in the first round */
    struct screen screen;
    struct debugger_client *client; /* only for attach */
    struct track *prompting;        /* whose prompt has the cursor; or NULL */
    millis prompt_seen;
    unsigned polls;
    int write_error;
};

static void choose_track(struct playback *playback, struct track *track,
                         const struct stored_rank *rank)
{
    const char *role = path_last_name(rank->role);
    long long number = rank->number;
    playback->chosen_count++;
    track->role = str_copy(rank->role);
    track->number = rank->number;
    track->reader.path = str_format("%s/%s%s/rank-%lld.log", playback->run->directory,
                                    *role ? RUN_DIR_ROLES "/" : ".", role, number);
    track->label = str_format("[%s%s%lld] ", role, *role ? ":" : "", number);
}

static void prepare_tracks(struct playback *playback, size_t tail)
{
    const struct job *job = playback->job;
    bool has_timestamps =
        job->timestamps || json_is_true(json_object_get(playback->run->record->json, "timestamps"));
    bool is_alone = playback->chosen_count == 1;
    if (!tail && playback->client)
        tail = min_size(ATTACHED_TAIL, 1 + (ATTACHED_LINES / max_size(playback->chosen_count, 1)));
    for (struct track *track = playback->tracks; track < playback->tracks + playback->count;
         track++) {
        track->source.label = is_alone ? "" : track->label;
        if (track->reader.path && tail)
            log_reader_seek_tail(&track->reader, tail);
    }
    playback->index.path = path_join(playback->run->directory, LOG_INDEX_FILE);
    log_order_grow(&playback->order, playback->count);
    playback->own.path = job->quiet ? NULL : path_join(playback->run->directory, RUN_DIR_OWN_LOG);
    if (playback->client && playback->own.path && !path_exists(playback->own.path))
        playback->events.path = run_dir_events_path(playback->run->directory);
    playback->screen = display_choose_screen(STDOUT_FILENO, has_timestamps);
    playback->screen.is_raw = is_alone && !has_timestamps;
}

/* A rank that only an attempt of another size has. A job that is resized has no roles. */
static struct stored_rank name_further_rank(uint32_t number)
{
    return (struct stored_rank){.number = number, .role = "", .host = ""};
}

static void add_tracks_after_growth(struct playback *playback)
{
    size_t count = playback->run->record->largest_world_size;
    if (count <= playback->count || !playback->shows_all)
        return;
    screen_flush(&playback->screen); /* which points into the tracks */
    playback->prompting = NULL;
    playback->tracks = mem_resize(playback->tracks, count, sizeof *playback->tracks);
    for (; playback->count < count; playback->count++) {
        struct stored_rank rank = name_further_rank((uint32_t)playback->count);
        playback->tracks[playback->count] = (struct track){0};
        choose_track(playback, &playback->tracks[playback->count], &rank);
    }
    for (size_t i = 0; i < count; i++)
        playback->tracks[i].source.label = playback->tracks[i].label;
    playback->screen.is_raw = false;
    log_order_grow(&playback->order, count);
}

static int choose_tracks(struct playback *playback, const struct command_flags *flags,
                         struct error *err)
{
    struct stored_run *record = stored_run_load(playback->run->directory, true, &(struct error){0});
    size_t count = record ? max_size(record->rank_count, record->largest_world_size) : 0;
    const char *list = flags->runs.log_ranks ? flags->runs.log_ranks : playback->job->show_ranks;
    bool *chosen = mem_array(count, sizeof *chosen);
    int result =
        count && value_read_rank_list(list ? list : "all", (uint32_t)count, chosen, err) < 0
            ? fail_within(err, "--rank '%s': %s", list, err->text)
            : 0;
    playback->tracks = mem_array(count, sizeof *playback->tracks);
    playback->count = count;
    playback->shows_all = !list || text_equal(list, "all");
    for (uint32_t i = 0; i < count && result == 0; i++) {
        struct stored_rank rank = i < record->rank_count ? record->ranks[i] : name_further_rank(i);
        if (rank.number < count && chosen[rank.number])
            choose_track(playback, &playback->tracks[i], &rank);
    }
    prepare_tracks(playback, flags->runs.tail);
    free(chosen);
    stored_run_destroy(record);
    return result;
}

static void write_out(struct playback *playback)
{
    struct buffer *out = &playback->screen.out;
    if (fd_write_all(STDOUT_FILENO, out->data, out->length) < out->length)
        playback->write_error = errno;
    out->length = 0;
}

/* A lone rank's bytes stay alone on standard output. */
static void write_attempt_line(struct playback *playback)
{
    screen_flush(&playback->screen);
    if (playback->screen.is_raw) {
        write_out(playback);
        fd_write_all(STDERR_FILENO, playback->attempt_line, strlen(playback->attempt_line));
    } else {
        screen_add_note(&playback->screen, playback->attempt_line);
    }
    str_replace(&playback->attempt_line, NULL);
}

static bool take_rank_bytes(void *context, const char *bytes, size_t length)
{
    struct playback *playback = context;
    struct screen *screen = &playback->screen;
    struct source *source = playback->source;
    if (playback->attempt_line)
        write_attempt_line(playback);
    screen_add(screen, source, bytes, length);
    if (!screen->is_terminal && source->is_bar &&
        screen->time - source->written_at >= screen->bar_interval)
        screen_refresh(screen);
    if (screen->out.length >= WRITE_SIZE)
        write_out(playback);
    return !playback->write_error;
}

static bool take_own_messages(void *context, const char *bytes, size_t length)
{
    struct playback *playback = context;
    if (playback->screen.preview_rows)
        screen_add_note(&playback->screen, "");
    write_out(playback);
    return fd_write_all(STDERR_FILENO, bytes, length) == length;
}

/* In a submitted run, rankrun's messages go to Slurm's output file, which may be anywhere. So
 * attach prints the events' messages instead. tell_of_end reports the end. */
static bool take_events(void *context, const char *bytes, size_t length)
{
    struct playback *playback = context;
    struct buffer *line = &playback->event_line;
    buffer_add(line, bytes, length);
    for (const char *end; line->length && (end = memchr(line->data, '\n', line->length));
         buffer_drop_front(line, (size_t)(end - line->data) + 1)) {
        json_t *event = json_loadb(line->data, (size_t)(end - line->data), 0, NULL);
        if (*json_text_at(event, "message") && !text_equal(json_text_at(event, "event"), "ended")) {
            char *note = note_format(LEVEL_NEWS, json_text_at(event, "message"),
                                     fd_wants_colour(STDERR_FILENO));
            take_own_messages(playback, note, strlen(note));
            free(note);
        }
        json_decref(event);
    }
    return true;
}

static void play_own_messages(struct playback *playback, bool is_last)
{
    if (!playback->own.path || playback->write_error)
        return;
    log_reader_read(&playback->own,
                    (struct log_reading){LOG_TO_ITS_END, is_last, take_own_messages, playback});
    if (playback->events.path)
        log_reader_read(&playback->events,
                        (struct log_reading){LOG_TO_ITS_END, is_last, take_events, playback});
}

static bool take_index(void *context, const char *bytes, size_t length)
{
    log_order_add(context, bytes, length);
    return true;
}

static void play_track(struct playback *playback, struct track *track, uint64_t end, bool is_last)
{
    playback->source = &track->source;
    if (track->reader.path && !playback->write_error)
        log_reader_read(&track->reader,
                        (struct log_reading){end, is_last, take_rank_bytes, playback});
}

static void note_attempt(struct playback *playback, const struct log_stretch *stretch)
{
    char time[32] = "";
    struct tm local;
    if (playback->job->quiet || (stretch->attempt == 0 && playback->run->record->attempts < 2))
        return;
    if (localtime_r(&(time_t){stretch->time / SECOND}, &local))
        strftime(time, sizeof time, "%F %T", &local);
    char *text = str_format("attempt %u began at %s", stretch->attempt, time);
    str_replace(
        &playback->attempt_line,
        note_format(LEVEL_NEWS, text, fd_wants_colour(STDOUT_FILENO) && !playback->screen.is_raw));
    free(text);
}

/* A position in the index that lies beyond the log's end shows that the log has been cut. */
static void find_gaps(struct playback *playback)
{
    const struct log_order *order = &playback->order;
    for (const struct log_stretch *own = order->stretches; own < order->stretches + order->count;
         own++) {
        struct track *track = own->rank == NO_RANK ? NULL : &playback->tracks[own->rank];
        if (!track || !track->reader.path || track->has_listed_gaps ||
            (own->start <= track->size && !playback->run->record->lost_log_bytes))
            continue;
        track->gaps = log_reader_list_gaps(&track->reader, &track->gap_count);
        track->has_listed_gaps = true;
    }
}

/* The sizes are taken before the index is read, so that no line of an attempt precedes the
 * attempt's own line. */
static void play_in_order(struct playback *playback)
{
    struct log_order *order = &playback->order;
    for (struct track *track = playback->tracks; track < playback->tracks + playback->count;
         track++) {
        struct stat info;
        track->size =
            track->reader.path && stat(track->reader.path, &info) == 0 ? (uint64_t)info.st_size : 0;
    }
    log_reader_read(&playback->index,
                    (struct log_reading){LOG_TO_ITS_END, true, take_index, order});
    log_order_arrange(order);
    if (!playback->round_began)
        find_gaps(playback);
    for (const struct log_stretch *own = order->stretches; own < order->stretches + order->count;
         own++) {
        if (own->rank == NO_RANK) {
            note_attempt(playback, own);
            continue;
        }
        struct track *track = &playback->tracks[own->rank];
        screen_set_time(&playback->screen, max_millis(own->time, playback->round_began));
        play_track(playback, track,
                   min_size(log_stretch_find_end(own, track->gaps, track->gap_count), track->size),
                   false);
    }
    log_order_forget_stretches(order);
}

static bool shows_prompt(struct track *track)
{
    return track->source.held.length && text_ends_with(buffer_text(&track->source.held), "(Pdb) ");
}

/* The first track after `own` that shows a prompt, with `own` last; or NULL. */
static struct track *find_next_prompt(const struct playback *playback, const struct track *own)
{
    size_t first = own ? (size_t)(own - playback->tracks) + 1 : 0;
    for (size_t i = first; i < first + playback->count; i++)
        if (shows_prompt(&playback->tracks[i % playback->count]))
            return &playback->tracks[i % playback->count];
    return NULL;
}

/* The user types to the rank whose prompt has the cursor. A rank keeps that while it steps. A rank
 * that has gone on silently still has a prompt at its log's end, and gives way to the next. */
static void choose_prompt(struct playback *playback)
{
    struct track *own = playback->prompting;
    bool has_gone_on = playback->client->was_not_stopped;
    playback->client->was_not_stopped = false;
    if (own && shows_prompt(own))
        playback->prompt_seen = clock_now();
    if (own && !has_gone_on && clock_now() - playback->prompt_seen < SECOND)
        return;
    if (own)
        own->source.may_prompt = false;
    playback->prompting = own = find_next_prompt(playback, own);
    playback->prompt_seen = clock_now();
    if (own)
        own->source.may_prompt = true;
    playback->client->role = own ? own->role : NULL;
    if (!playback->client->is_rank_given)
        playback->client->rank = own ? own->number : NO_RANK;
}

/* What the index does not cover is printed rank by rank: the newest output, and all output of a run
 * without an index. */
static void play_all(struct playback *playback, bool is_last)
{
    millis began = clock_wall();
    add_tracks_after_growth(playback);
    if (playback->client && !playback->round_began)
        play_own_messages(playback, is_last); /* a prompt is to come last */
    play_in_order(playback);
    if (playback->round_began)
        screen_set_time(&playback->screen, began);
    for (struct track *track = playback->tracks; track < playback->tracks + playback->count;
         track++) {
        bool was_cut = track->size < (uint64_t)track->reader.offset;
        play_track(playback, track, is_last || was_cut ? LOG_TO_ITS_END : track->size, is_last);
        if (is_last)
            screen_flush(&playback->screen);
    }
    play_own_messages(playback, is_last);
    if (playback->client)
        choose_prompt(playback);
    if (!is_last && playback->screen.waiting_count)
        screen_refresh(&playback->screen);
    write_out(playback);
    playback->round_began = began;
}

static void pause_and_refresh(struct playback *playback)
{
    if (!playback->client || !playback->tracks)
        poll(NULL, 0, POLL_MS);
    else if (debugger_client_serve(playback->client, playback->run, POLL_MS))
        screen_note_enter(&playback->screen);
    registry_refresh(playback->run, ++playback->polls % POLLS_BETWEEN_ASKING == 0);
}

static void tell_of_end(const struct known_run *run, const struct playback *playback)
{
    char *cause = registry_explain_end(run);
    long long lost = (long long)run->record->lost_log_bytes;
    char *loss = str_format(
        "%lld bytes are missing from these logs; a line in the log marks each gap", lost);
    if (lost)
        note_print(LEVEL_WARNING, loss);
    free(loss);
    if (text_equal(run->status, STATUS_QUEUED))
        note_print(LEVEL_NEWS, run->jobs.reason ? run->jobs.reason : "the run is queued");
    else if (!registry_is_live(run) && !registry_has_ended(run) && !*cause)
        note_print(LEVEL_WARNING, "the run has no end on record, and its rankrun does not answer");
    else if (*cause && playback->own.offset == 0)
        note_print(LEVEL_ERROR, cause);
    free(cause);
}

static bool wants_more(const struct playback *playback)
{
    return !playback->write_error && !(playback->client && playback->client->is_done);
}

static void follow(struct playback *playback)
{
    struct known_run *run = playback->run;
    for (; registry_is_live(run) && wants_more(playback); pause_and_refresh(playback))
        play_all(playback, false);
    /* A detached run writes its last screen after its record. */
    while (wants_more(playback) && run_dir_is_held(run->directory))
        poll(NULL, 0, POLL_MS);
    if (wants_more(playback) && text_equal(run->status, STATUS_DEAD) && !run->jobs.is_known) {
        struct strv unseen = {0};
        play_all(playback, false);
        orphans_await(run, !playback->job->quiet, &unseen);
        strv_free(&unseen);
    }
}

static int play_run(struct playback *playback, const struct command_flags *flags, struct error *err)
{
    struct known_run *run = playback->run;
    bool follows = flags->runs.follow || playback->client;
    if (follows && run->jobs.reason && run->record->attempts == 0 && !playback->job->quiet)
        note_print(LEVEL_NEWS, run->jobs.reason);
    while (follows && registry_is_live(run) && run->record->attempts == 0)
        pause_and_refresh(playback);
    if (choose_tracks(playback, flags, err) < 0)
        return -1;
    if (follows)
        follow(playback);
    play_all(playback, true);
    if (playback->write_error && playback->write_error != EPIPE)
        return fail(err, "cannot write to standard output: %s", strerror(playback->write_error));
    if (!playback->job->quiet && !playback->write_error)
        tell_of_end(run, playback);
    if (!follows || playback->write_error || registry_is_live(run))
        return 0;
    int status = waiting_status(run, err);
    return status < 0 ? STATUS_OWN_FAILURE : status;
}

static int play(const struct job *job, const struct command_flags *flags,
                struct debugger_client *client, struct error *err)
{
    struct known_runs runs;
    int status = registry_find(&job->command, false, &runs, err);
    struct playback playback = {.job = job, .run = runs.items, .client = client};
    status = status < 0 ? -1 : play_run(&playback, flags, err);
    screen_free(&playback.screen);
    for (struct track *track = playback.tracks; track < playback.tracks + playback.count; track++) {
        log_reader_free(&track->reader);
        free(track->label);
        free(track->role);
        free(track->gaps);
        buffer_free(&track->source.held);
    }
    free(playback.tracks);
    free(playback.attempt_line);
    log_reader_free(&playback.own);
    log_reader_free(&playback.events);
    buffer_free(&playback.event_line);
    log_reader_free(&playback.index);
    log_order_free(&playback.order);
    registry_free(&runs);
    return status;
}

int playback_print(const struct job *job, const struct command_flags *flags, struct error *err)
{
    return play(job, flags, NULL, err);
}

int playback_attach(const struct job *job, const struct command_flags *flags, struct error *err)
{
    struct debugger_client client = {.rank = NO_RANK};
    const char *rank = flags->runs.log_ranks;
    if (rank && !text_to_number(rank, 0, MAX_RANKS, &client.rank))
        return fail(err,
                    "--rank '%.200s': attach connects to one rank; give its number, or follow "
                    "several with 'rankrun logs -f --rank'",
                    rank);
    client.is_rank_given = rank != NULL;
    int status = play(job, flags, &client, err);
    debugger_client_free(&client);
    return status;
}
