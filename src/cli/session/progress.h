/* A line on standard error that says what Vigil is doing, once that has taken over a second. */
#ifndef VIGIL_CLI_SESSION_PROGRESS_H
#define VIGIL_CLI_SESSION_PROGRESS_H

void progress_begin(void);
/* Does nothing outside progress_begin and progress_end. */
void progress_show(const char *step);
void progress_end(void);

#endif
