/* Who hears of what happens in the tree. Those of one event are told in this order. */
#include "capture/accounts/cpu.h"
#include "capture/accounts/gpu.h"
#include "capture/accounts/heap.h"
#include "capture/accounts/resident.h"
#include "capture/accounts/wall.h"
#include "capture/leaks/scans.h"
#include "capture/sources/channel.h"
#include "capture/sources/clock_poller.h"
#include "capture/sources/heap_levels.h"
#include "capture/sources/thread_poller.h"
#include "capture/tasks/crashes.h"
#include "capture/tasks/markers.h"

static void end_phase(struct capture *capture, struct process *process, int64_t time)
{
    markers_leave(capture, process, time);
}

static void release_slots(struct capture *capture, struct process *process, int64_t time)
{
    (void)time;
    channel_release_slots(capture->channel, process->image);
}

const struct listener listeners[] = {
    {THREAD_BEGAN, .of_thread = wall_begin},
    {THREAD_EXECUTES, .of_thread = wall_forget_stacks},
    {THREAD_ENDS, .of_thread = accounts_end_thread},
    {THREAD_ENDS, .of_thread = poller_end_thread},
    {PROCESS_ENDS, .of_process = clocks_end_process},
    {PROCESS_ENDS, .of_process = scans_on_end},
    {PROCESS_ENDS, .of_process = crashes_remember_name},
    {CODE_ENDS, .of_process = runtimes_detach},
    {IMAGE_LEAVES, .of_process = heap_levels_poll},
    {IMAGE_LEAVES, .of_process = end_phase},
    {IMAGE_LEAVES, .of_process = heap_leave},
    {IMAGE_ENDS, .of_process = heap_levels_poll},
    {IMAGE_ENDS, .of_process = heap_forget},
    {IMAGE_ENDS, .of_process = resident_forget},
    {IMAGE_ENDS, .of_process = gpu_forget},
    {AGENT_ENDS, .of_process = release_slots},
};

const size_t listener_count = COUNT(listeners);
