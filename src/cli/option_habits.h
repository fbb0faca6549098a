/* The flags that people type out of habit from other tools, and what serves here instead. */
#pragma once

struct option_habit {
    const char *names;    /* between spaces, without dashes; a final * stands for any ending */
    const char *option;   /* what serves instead, or NULL. Only its commands give the hint */
    const char *advice;   /* NULL if that option takes the same value, or passes the flag on */
    const char *launcher; /* the words after "rankrun" that take the whole line; or NULL */
};

/* The first entry that holds for the command wins. The last has no names. */
extern const struct option_habit option_habits[];
