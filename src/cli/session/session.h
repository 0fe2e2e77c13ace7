/* The steps that every recording command takes, from the folder to the summary. */
#ifndef VIGIL_CLI_SESSION_SESSION_H
#define VIGIL_CLI_SESSION_SESSION_H

#include "cli/session/job_folder.h"
#include "cli/session/run_options.h"
#include "cli/session/services.h"
#include "report/outputs.h"

enum { EXIT_MEMORY_LOST = 23 }; /* as LeakSanitizer's */

struct session {
    struct run_options options; /* set by the caller */
    struct run_folder folder;
    struct job_folder job;
    struct recorder *recorder;
    struct services services;
    char *warning; /* from the services, once they have ended */
    struct run *run;
    struct outputs outputs;
};

/* On failure these print one line, leave errno and undo what they did. */
bool session_open(struct session *session, enum start_mode mode, const char *program,
                  const char *command);
bool session_attach(struct session *session, enum start_mode mode, pid_t pid);
void session_abandon(struct session *session, const struct error *error);

/* Records to the end, and serves whoever asks for profiles meanwhile. */
void session_capture(struct session *session);
/* Records to the end and writes the files. False if some are missing; that has then been said,
 * or the summary will say it. */
bool session_record(struct session *session);
void session_print_summary(const struct session *session);
/* The status for --fail-on-leaks: 0, or another after printing one line. */
int session_judge_leaks(const struct session *session);
void session_close(struct session *session);

struct report_request {
    const char *recording;
    const struct buffer *unwritten; /* as for reader_open */
    struct range range;
    const char *output; /* a folder */
    bool no_source;
    const char *warning; /* one more than the recording holds, or NULL */
};

/* Reads the recording and writes the other files. NULL after printing one line. */
struct run *write_reports(const struct report_request *request, struct outputs *outputs);
void print_summary(const struct outputs *outputs, const char *folder, int fd);
/* Says which files had to take another name, if any did. */
void print_other_names(const struct outputs *outputs);

#endif
