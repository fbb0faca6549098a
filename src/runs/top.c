#include "runs/top.h"

#include "base/file.h"
#include "base/interrupts.h"
#include "base/status.h"
#include "base/text.h"
#include "output/notes.h"
#include "runs/registry.h"
#include "runs/top_screen.h"
#include "store/metrics_file.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define TICK ((millis)50)
#define REFRESH_INTERVAL SECOND
#define ANSWER_PATIENCE (10 * SECOND)
#define SLURM_INTERVAL (30 * SECOND)
enum { USUAL_COLUMNS = 80, SNAPSHOT_ROWS = 48 };

#define ENTER_SCREEN "\033[?1049h\033[?25l"
#define LEAVE_SCREEN "\033[?25h\033[?1049l"

struct top {
    struct known_run *run;
    json_t *answer; /* the latest, or NULL */
    bool is_unanswered;
    struct winsize size;
    struct termios former_modes;
    bool has_keys;
    bool wants_quit;
    int stop_signal;
};

static char *describe_heading(const struct known_run *run)
{
    const struct stored_run *record = run->record;
    millis length = registry_age(record->started) - registry_age(record->ended);
    bool has_length = registry_is_live(run) || record->ended;
    return str_format("%s%s%s  %s%s%s  %s", record->run_id, *record->name ? "  " : "", record->name,
                      run->status, has_length ? (record->ended ? " after " : " for ") : "",
                      has_length ? duration_round(length).text : "", record->command);
}

static char *describe_remark(const struct top *top)
{
    const struct known_run *run = top->run;
    if (registry_is_running(run))
        return str_copy(top->is_unanswered ? "its rankrun does not answer, so these figures are old"
                                           : "");
    if (text_equal(run->status, STATUS_QUEUED))
        return str_copy(run->jobs.reason ? run->jobs.reason : "");
    return registry_explain_end(run);
}

static void compose(const struct top *top, struct strv *lines)
{
    bool is_live = registry_is_running(top->run) && top->answer;
    json_t *state = is_live ? json_incref(top->answer)
                            : metrics_file_load_state(top->run->directory, top->run->record);
    char *heading = describe_heading(top->run);
    char *remark = describe_remark(top);
    top_screen_compose(&(struct top_view){heading, remark, state, top->run->record->attempts,
                                          top->size.ws_col, top->size.ws_row,
                                          text_equal(nl_langinfo(CODESET), "UTF-8")},
                       lines);
    free(heading);
    free(remark);
    json_decref(state);
}

static bool write_text(const char *text)
{
    return fd_write_all(STDOUT_FILENO, text, strlen(text)) == strlen(text);
}

static int print_snapshot(const struct top *top, struct error *err)
{
    struct strv lines = {0};
    compose(top, &lines);
    strv_add(&lines, "");
    char *text = strv_join(&lines, "\n");
    int result = write_text(text) || errno == EPIPE
                     ? 0
                     : fail(err, "cannot write to standard output: %s", strerror(errno));
    free(text);
    strv_free(&lines);
    return result;
}

/* Each row is cleared first. Clearing after a full row would erase the row's last character. */
static void draw(struct top *top)
{
    struct strv lines = {0};
    struct buffer text = {0};
    compose(top, &lines);
    for (size_t row = 0; row < top->size.ws_row; row++)
        buffer_printf(&text, "\033[%zuH\033[K%s", row + 1,
                      row < lines.count ? lines.items[row] : "");
    top->wants_quit = !write_text(buffer_text(&text)) || top->wants_quit;
    buffer_free(&text);
    strv_free(&lines);
}

/* Returns whether the size has changed. */
static bool measure_terminal(struct top *top)
{
    struct winsize former = top->size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &top->size) < 0 || !top->size.ws_col || !top->size.ws_row)
        top->size = former;
    return top->size.ws_col != former.ws_col || top->size.ws_row != former.ws_row;
}

static void enter_screen(struct top *top)
{
    top->has_keys = tcgetattr(STDIN_FILENO, &top->former_modes) == 0;
    struct termios modes = top->former_modes;
    modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    if (top->has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    write_text(ENTER_SCREEN);
}

static void leave_screen(const struct top *top)
{
    write_text(LEAVE_SCREEN);
    if (top->has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &top->former_modes);
}

static bool on_interrupt(void *context, const struct interrupt *interrupt)
{
    struct top *top = context;
    if (interrupt->kind == INTERRUPT_STOP)
        top->stop_signal = interrupt->number;
    else if (interrupt->kind == INTERRUPT_SUSPEND)
        leave_screen(top);
    else if (interrupt->kind == INTERRUPT_RESUME)
        enter_screen(top);
    return true;
}

/* Returns false once the user wants to leave. */
static bool pass_tick(struct top *top)
{
    char key = 0;
    loop_run(NULL, NULL, TICK);
    if (top->has_keys && poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0)
        top->wants_quit =
            top->wants_quit || read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q';
    if (measure_terminal(top))
        draw(top);
    return !top->wants_quit && !top->stop_signal;
}

/* Keys are heeded while it waits. */
static void ask_controller(struct top *top)
{
    struct control_request request = control_request_create(top->run->directory, ASK_TOP);
    millis deadline = clock_now() + ANSWER_PATIENCE;
    do {
        control_requests_exchange(&request, 1, 0);
        registry_refresh(top->run, false);
    } while (request.state <= CONTROL_REQUEST_SENT && registry_is_running(top->run) &&
             clock_now() < deadline && pass_tick(top));
    json_t *answer = json_loads(buffer_text(&request.answer), 0, NULL);
    top->is_unanswered = !answer;
    if (answer) {
        json_decref(top->answer);
        top->answer = answer;
    }
    control_request_free(&request);
}

static void follow(struct top *top)
{
    struct interrupt_listener listener;
    interrupts_listen(&listener, on_interrupt, top);
    enter_screen(top);
    draw(top);
    for (millis slurm_asked = clock_now(); registry_is_live(top->run) && pass_tick(top);) {
        millis began = clock_now();
        if (registry_is_running(top->run))
            ask_controller(top);
        if (!top->wants_quit && !top->stop_signal)
            draw(top);
        while (clock_now() - began < REFRESH_INTERVAL && pass_tick(top))
            continue;
        bool may_ask = clock_now() - slurm_asked >= SLURM_INTERVAL;
        slurm_asked = may_ask ? clock_now() : slurm_asked;
        registry_refresh(top->run, may_ask);
    }
    leave_screen(top);
    interrupts_stop_listening(&listener);
}

static int show(struct top *top, struct error *err)
{
    setlocale(LC_CTYPE, "");
    measure_terminal(top);
    if (fd_is_capable_terminal(STDOUT_FILENO) && registry_is_live(top->run)) {
        follow(top);
        if (top->stop_signal)
            return STATUS_SIGNAL_BASE + top->stop_signal;
        return registry_is_live(top->run) ? 0 : print_snapshot(top, err);
    }
    top->answer = registry_ask(top->run, ASK_TOP, NULL, ANSWER_PATIENCE);
    top->is_unanswered = !top->answer && registry_is_running(top->run);
    return print_snapshot(top, err) < 0 ? -1 : top->is_unanswered * STATUS_OWN_FAILURE;
}

int top_show(const struct job *job, struct error *err)
{
    struct known_runs runs;
    int status = registry_find(&job->command, false, &runs, err);
    struct top top = {.run = runs.items, .size = {SNAPSHOT_ROWS, USUAL_COLUMNS, 0, 0}};
    status = status < 0 ? -1 : show(&top, err);
    json_decref(top.answer);
    registry_free(&runs);
    return status;
}
