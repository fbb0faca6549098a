/* Linked into the sanitized binary, because a container would lack a file of suppressions. */

/* NOLINTBEGIN(bugprone-reserved-identifier): the name is LeakSanitizer's. */
const char *__lsan_default_suppressions(void);

/* glibc keeps the error of a failed dlopen until the thread has ended. LeakSanitizer stops reading
 * a thread's storage a moment earlier, and the process may exit in that moment. */
const char *__lsan_default_suppressions(void)
{
    return "leak:_dlerror_run\n"
           "leak:_dl_exception_create\n";
}
/* NOLINTEND(bugprone-reserved-identifier) */
