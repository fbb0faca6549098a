#include "store/control_files.h"

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define ANSWER_ENDING ".answer"
#define LOOK_INTERVAL ((millis)500)
#define HURRIED_INTERVAL ((millis)50)
#define HURRY_TIME (10 * MINUTE)
enum { POLL_MS = 20, NAME_DIGITS = 16, LONGEST_BODY = 64 << 10 };

/* Both sides list the directory, because NFS remembers for a minute that a name was missing. */
static void list_names(const char *path, struct strv *names)
{
    DIR *box = opendir(path);
    for (struct dirent *entry; box && (entry = readdir(box));)
        if (*entry->d_name != '.')
            strv_add(names, entry->d_name);
    if (box)
        closedir(box);
}

/* The directory may be the user's own, and hold files that are not requests. */
static bool is_control_request(const char *name)
{
    static const char *const questions[] = {ASK_PING, ASK_RANKS,    ASK_STACKS, ASK_STOP,
                                            ASK_TOP,  ASK_DEBUGGER, NULL};
    char *question = str_slice(name, strcspn(name, "-"));
    const char *digits = name + strlen(question) + (strchr(name, '-') != NULL);
    bool is = text_is_among(question, questions) && strlen(digits) == NAME_DIGITS &&
              strspn(digits, "0123456789abcdef") == NAME_DIGITS;
    free(question);
    return is;
}

static void take_control_requests(const struct strv *words, struct buffer *result)
{
    struct strv names = {0};
    struct stat info;
    const char *box = words->items[0];
    if (lstat(box, &info) < 0)
        mkdir(box, S_IRWXU);
    else if (S_ISDIR(info.st_mode) && info.st_uid == geteuid())
        list_names(box, &names);
    for (size_t i = 0; i < names.count; i++) {
        char *path = path_join(box, names.items[i]);
        struct buffer body = {0};
        if (is_control_request(names.items[i]) && text_starts_with(names.items[i], ASK_DEBUGGER))
            file_read(path, LONGEST_BODY, &body);
        if (is_control_request(names.items[i]) && unlink(path) == 0)
            buffer_printf(result, "%s\n%.*s\n", names.items[i],
                          (int)strcspn(buffer_text(&body), "\n"), buffer_text(&body));
        buffer_free(&body);
        free(path);
    }
    strv_free(&names);
}

static void on_taken(void *context, const char *result)
{
    struct control_files *control_files = context;
    struct strv requests = {0};
    strv_add_split(&requests, result, '\n');
    for (size_t i = 0; i + 1 < requests.count; i += 2) {
        if (*requests.items[i + 1])
            control_files->hurry_until = clock_now() + HURRY_TIME;
        control_files->received(control_files->context, requests.items[i], requests.items[i + 1]);
    }
    strv_free(&requests);
}

static void on_look_due(EVENT_ARGS)
{
    struct control_files *control_files = context;
    control_files->was_made = true;
    worker_start(&control_files->look, take_control_requests,
                 (char *[]){control_files->path, NULL});
    timer_start(control_files->timer,
                clock_now() < control_files->hurry_until ? HURRIED_INTERVAL : LOOK_INTERVAL);
}

void control_files_open(struct control_files *control_files, const char *run_directory)
{
    control_files->path = path_join(run_directory, CONTROL_FILES_NAME);
    control_files->look = (struct worker){.done = on_taken, .context = control_files};
    control_files->timer = loop_timer(on_look_due, control_files);
    timer_start(control_files->timer, LOOK_INTERVAL);
}

static void write_answer(const struct strv *words, struct buffer *result)
{
    (void)result;
    file_replace(words->items[0], words->items[1], strlen(words->items[1]));
}

void control_files_answer(const struct control_files *control_files, const char *request,
                          const char *text)
{
    char *path = str_format("%s/%s" ANSWER_ENDING, control_files->path, request);
    worker_leave(write_answer, (char *const *)(const char *const[]){path, text, NULL});
    free(path);
}

void control_files_close(struct control_files *control_files)
{
    worker_forget(&control_files->look);
    event_release(&control_files->timer);
    if (control_files->was_made)
        rmdir(control_files->path);
    str_replace(&control_files->path, NULL);
}

struct control_request control_request_create(const char *run_directory, const char *question)
{
    char *digits = random_hex(NAME_DIGITS);
    struct control_request request = {.box = path_join(run_directory, CONTROL_FILES_NAME),
                                      .name = str_format("%s-%s", question, digits)};
    free(digits);
    return request;
}

static void send_control_request(struct control_request *request)
{
    char *path = path_join(request->box, request->name);
    const char *body = request->body ? request->body : "";
    request->error = file_replace(path, body, strlen(body)) < 0 ? errno : 0;
    if (request->error != ENOENT)
        request->state = request->error ? CONTROL_REQUEST_REFUSED : CONTROL_REQUEST_SENT;
    free(path);
}

static void collect_answer(struct control_request *request)
{
    struct strv names = {0};
    char *path = str_format("%s/%s" ANSWER_ENDING, request->box, request->name);
    list_names(request->box, &names);
    if (strv_contains(&names, path_last_name(path)) &&
        file_read(path, SIZE_MAX / 2, &request->answer) == 0) {
        request->state = CONTROL_REQUEST_ANSWERED;
        unlink(path);
    }
    free(path);
    strv_free(&names);
}

void control_requests_exchange(struct control_request *requests, size_t count, millis patience)
{
    for (millis deadline = clock_now() + patience;; poll(NULL, 0, POLL_MS)) {
        size_t open = 0;
        for (struct control_request *request = requests; request < requests + count; request++) {
            if (request->state == CONTROL_REQUEST_UNSENT)
                send_control_request(request);
            else if (request->state == CONTROL_REQUEST_SENT)
                collect_answer(request);
            open += request->state <= CONTROL_REQUEST_SENT;
        }
        if (open == 0 || clock_now() >= deadline)
            return;
    }
}

void control_request_free(struct control_request *request)
{
    char *path = path_join(request->box, request->name);
    unlink(path);
    free(path);
    free(request->box);
    free(request->name);
    buffer_free(&request->answer);
}
