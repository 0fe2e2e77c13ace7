/* Records a process tree into a recording. This is all that the commands see of src/capture.
 *
 * Create a recorder, then launch or attach, run, finish and free it, all on the main thread. */
#ifndef VIGIL_CAPTURE_RECORDER_H
#define VIGIL_CAPTURE_RECORDER_H

#include "base/error.h"
#include "recording/live_reader.h"
#include "wire/shared.h"

#include <sys/types.h>

enum { DEFAULT_HZ = 257 };

struct capture_options {
    unsigned profiles;
    double cpu_hz, wall_hz;
    int64_t heap_rate;                  /* 0 adapts */
    enum engine_kind engine;            /* ENGINE_NONE takes the best for each thread */
    int64_t duration;                   /* 0 is until the end */
    int64_t event_periods[EVENT_LIMIT]; /* 0 for an event that is not wanted */
    bool wait, no_agent, injects, gpu_instructions, shows_interpreter;
    bool agent_sees_threads; /* of the program that called vigil_start */
    struct keep keep;
    bool is_on_demand; /* for the gperftools library, which turns heap sampling on itself */
};

struct recorder;

/* Takes over the signals and the children of this process. `run` gives the mode and the texts. */
struct recorder *recorder_new(const struct capture_options *options, const struct run_record *run,
                              const char *folder, struct error *error);
void recorder_free(struct recorder *recorder);

/* Starts `program`, which needs no search. Returns 0, or the status with which Vigil should end. */
int recorder_launch(struct recorder *recorder, const char *program, char *const *arguments,
                    char *const *environment, struct error *error);
bool recorder_attach(struct recorder *recorder, pid_t pid, struct error *error);
/* After attaching: gives the shared memory to the program at the other end of `socket`. */
bool recorder_hand_over(struct recorder *recorder, int socket);
/* The same for a program that speaks the protocol of tasks/phase_socket.h. It takes the socket. */
void recorder_serve(struct recorder *recorder, int socket);

/* What other threads may use, from after the launch or attach until recorder_free. The live reader
 * gives its last mark in recorder_finish. */
struct recorder_access {
    struct live_reader *live_reader;
    struct heap_watches *heap_watches;
    pid_t root;             /* the process that was launched or attached to */
    struct request_key key; /* zero without an agent */
    bool sees_heap;         /* through an agent, or from outside */
};

struct recorder_access recorder_share(struct recorder *recorder);

/* Until the program ends, the time is up, or the program or the user asks for the end. */
void recorder_run(struct recorder *recorder);

/* Completes the recording. `progress` is called about ten times a second while names are found. */
void recorder_finish(struct recorder *recorder, void (*progress)(size_t addresses_left));
/* The end of the recording, if the disk had no room for it. */
const struct buffer *recorder_unwritten(const struct recorder *recorder);
/* Lets a program that waits in vigil_stop know that all went well. */
void recorder_confirm_files(struct recorder *recorder);

/* Waits for the launched command if it still runs, and returns its wait status. */
int recorder_command_status(struct recorder *recorder);

#endif
