#include "agent/monitor/metrics_reader.h"

#include <stdlib.h>

/* A short run gets a curve too, so the interval starts short and grows with the run's age. */
#define SHORTEST_INTERVAL ((millis)50)
#define LONGEST_INTERVAL SECOND
enum { AGE_TO_INTERVAL = 100, MOST_READ = 16 << 10, BYTES_PER_MILLISECOND = 32 };

struct metrics_reader {
    struct channel *channel;
    struct event *timer;
    TAILQ_HEAD(, rank_metrics) due;
    struct splitter *splitter; /* made at the first output */
    millis began;
    millis last_progress;
    struct rank_progress leader; /* the rank whose figures the controller gets; at first no rank */
    /* Of the stream that is being read: */
    struct rank_metrics *rank;
    millis written;
    bool has_news;
};

static void send_progress(const struct metrics_reader *reader, const struct rank_metrics *rank)
{
    channel_send(reader->channel,
                 &(struct message){.type = MSG_METRICS,
                                   .metrics = {rank->rank, rank->progress_reader.progress}});
}

static void take_line(void *context, const struct line *line)
{
    struct metrics_reader *reader = context;
    struct rank_metrics *rank = reader->rank;
    const struct progress *progress = &rank->progress_reader.progress;
    if (!progress_reader_take(&rank->progress_reader, line, reader->written))
        return;
    reader->has_news = true;
    if (progress_has_bad_loss(progress) != rank->has_bad_loss) {
        rank->has_bad_loss = !rank->has_bad_loss;
        send_progress(reader, rank);
    }
}

static size_t measure_unfinished(const char *bytes, size_t length)
{
    size_t count = 0;
    while (count < length && bytes[length - count - 1] != '\n' && bytes[length - count - 1] != '\r')
        count++;
    return count;
}

/* Returns how many bytes it has read. */
static size_t read_stream(struct metrics_reader *reader, struct rank_metrics *rank,
                          enum stream stream, bool is_last)
{
    const struct stream_tail *tail = &rank->tails->streams[stream];
    size_t length = min_size(min_size(rank->unread[stream], tail->bytes.length), MOST_READ);
    if (length == 0)
        return 0;
    struct buffer copy = {0};
    buffer_add(&copy, tail->bytes.data + tail->bytes.length - length, length);
    const char *text = buffer_text(&copy);
    size_t cut = length < rank->unread[stream] ? strcspn(text, "\r\n") : 0;
    size_t unfinished = measure_unfinished(text, length);
    reader->rank = rank;
    reader->written = tail->written;
    splitter_feed(reader->splitter, text + cut, length - cut);
    if (is_last || splitter_holds_whole_bar(reader->splitter))
        splitter_finish(reader->splitter);
    reader->splitter->length = 0;
    rank->unread[stream] = unfinished + (unfinished == length && cut);
    buffer_free(&copy);
    return length;
}

static void send_news(struct metrics_reader *reader, const struct rank_metrics *rank)
{
    struct rank_progress own = {rank->rank, rank->progress_reader.progress};
    if (reader->has_news && rank_progress_leads(&own, &reader->leader)) {
        reader->leader = own;
        send_progress(reader, rank);
    }
    reader->last_progress = reader->has_news ? clock_now() : reader->last_progress;
    reader->has_news = false;
}

static size_t read_rank(struct metrics_reader *reader, struct rank_metrics *rank, bool is_last)
{
    if (!reader->splitter)
        reader->splitter = splitter_create_for_stream(take_line, reader);
    if (rank->is_due)
        TAILQ_REMOVE(&reader->due, rank, others);
    rank->is_due = false;
    size_t length = read_stream(reader, rank, STREAM_OUT, is_last);
    length += read_stream(reader, rank, STREAM_ERR, is_last);
    send_news(reader, rank);
    return length;
}

static void on_due(EVENT_ARGS)
{
    struct metrics_reader *reader = context;
    size_t length = 0;
    while (!TAILQ_EMPTY(&reader->due))
        length += read_rank(reader, TAILQ_FIRST(&reader->due), false);
    millis usual = min_millis((clock_now() - reader->began) / AGE_TO_INTERVAL, LONGEST_INTERVAL);
    if (length)
        timer_start(reader->timer, max_millis(max_millis(usual, SHORTEST_INTERVAL),
                                              (millis)(length / BYTES_PER_MILLISECOND)));
}

struct metrics_reader *metrics_reader_create(struct channel *channel)
{
    struct metrics_reader *reader = mem_array(1, sizeof *reader);
    *reader = (struct metrics_reader){.channel = channel,
                                      .timer = loop_timer(on_due, reader),
                                      .began = clock_now(),
                                      .leader.rank = NO_RANK};
    TAILQ_INIT(&reader->due);
    return reader;
}

void metrics_reader_destroy(struct metrics_reader *reader)
{
    event_release(&reader->timer);
    free(reader->splitter);
    free(reader);
}

void metrics_reader_note_output(struct metrics_reader *reader, struct rank_metrics *rank,
                                enum stream stream, size_t length)
{
    rank->unread[stream] += length;
    if (rank->is_due)
        return;
    rank->is_due = true;
    TAILQ_INSERT_TAIL(&reader->due, rank, others);
    if (!timer_is_running(reader->timer))
        timer_start(reader->timer, 0);
}

void metrics_reader_take_line(struct metrics_reader *reader, struct rank_metrics *rank,
                              const char *line)
{
    reader->rank = rank;
    reader->written = clock_now();
    take_line(reader, &(struct line){.text = line, .length = strlen(line)});
    send_news(reader, rank);
}

void metrics_reader_finish(struct metrics_reader *reader, struct rank_metrics *rank)
{
    if (rank->unread[STREAM_OUT] || rank->unread[STREAM_ERR])
        read_rank(reader, rank, true);
}

millis metrics_reader_last_progress(const struct metrics_reader *reader)
{
    return reader->last_progress;
}
