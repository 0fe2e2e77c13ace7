/* Pipes and sockets are matched by inode, in an index of every descriptor in the run. The kernel's
 * socket diagnostics give the inode at a socket's other end. */
#include "capture/blame/peers.h"

#include "base/duty.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SHORTEST_SCAN_INTERVAL (20 * MILLISECOND)
#define QUIET_SCAN_INTERVAL (1 * SECOND)

enum { SCAN_DUTY = 200, MOST_REMEMBERED_SOCKETS = 1 << 14, NO_PEER = 1 };

/* Lists are linked by indexes plus one. */
struct link {
    pid_t pid;
    uint32_t next;
    mode_t access; /* S_IRUSR and S_IWUSR */
};

struct lists {
    struct map first;
    ARRAY(struct link) links;
};

struct peers {
    struct lists children, holders; /* by the parent's pid, and by inode */
    int64_t children_listed_at, scanned_at, next_scan, forget_at;
    uint64_t scanned_tree;
    struct map other_ends; /* a socket's inode to its peer's, or NO_PEER */
    int diagnostics;
};

static void lists_add(struct lists *lists, uint64_t key, pid_t pid, mode_t access)
{
    ARRAY_PUSH(lists->links, (struct link){pid, (uint32_t)map_get(&lists->first, key), access});
    map_put(&lists->first, key, lists->links.count);
}

static void lists_free(struct lists *lists)
{
    map_free(&lists->first);
    ARRAY_FREE(lists->links);
}

#define LIST_EACH(link_, lists, key)                           \
    for (uint32_t at = (uint32_t)map_get(&(lists).first, key); \
         at && ((link_) = &(lists).links.items[at - 1]); at = (link_)->next)

struct peers *peers_new(void)
{
    struct peers *peers = NEW(struct peers);

    peers->diagnostics = -1;
    return peers;
}

void peers_free(struct peers *peers)
{
    lists_free(&peers->children);
    lists_free(&peers->holders);
    map_free(&peers->other_ends);
    if (peers->diagnostics >= 0)
        close(peers->diagnostics);
    free(peers);
}

/* It is the thread that works, or that worked last, that keeps a process from ending. */
static struct thread *liveliest_thread(const struct process *process)
{
    struct thread *best = NULL;

    ARRAY_EACH (each, process->threads)
        if (!best ||
            (wall_is_blocked(best) && (!wall_is_blocked(*each) || (*each)->tid == process->pid)))
            best = *each;
    return best;
}

static void find_children(struct capture *capture, struct peers *peers, const struct thread *waiter,
                          pid_t wanted, int64_t now, thread_list *found)
{
    const struct link *link;

    if (peers->children_listed_at != now) {
        lists_free(&peers->children);
        ARRAY_EACH (process, capture->tree->processes)
            if (!(*process)->has_ended && (*process)->threads.count)
                lists_add(&peers->children, (uint64_t)(*process)->parent_pid, (*process)->pid, 0);
        peers->children_listed_at = now;
    }
    LIST_EACH(link, peers->children, (uint64_t)waiter->process->pid)
    if (!wanted || link->pid == wanted || waiter->process->is_foreign)
        ARRAY_PUSH(*found, liveliest_thread(tree_process(capture->tree, link->pid)));
}

static void scan_process(struct peers *peers, const struct process *process)
{
    const int folder = process->threads.count ? proc_open("/proc/%d/task/%d/fd", process->pid,
                                                          process->threads.items[0]->tid)
                                              : -1;
    DIR *list = folder < 0 ? NULL : fdopendir(folder);

    for (const struct dirent *entry; list && (entry = readdir(list));) {
        struct statx target;
        struct stat own = {.st_mode = S_IRUSR | S_IWUSR};

        /* The link's own mode says how the descriptor was opened. */
        if (statx(folder, entry->d_name, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &target) ==
                0 &&
            (S_ISSOCK(target.stx_mode) ||
             (S_ISFIFO(target.stx_mode) &&
              fstatat(folder, entry->d_name, &own, AT_SYMLINK_NOFOLLOW) == 0)))
            lists_add(&peers->holders, target.stx_ino, process->pid, own.st_mode);
    }
    if (list)
        closedir(list);
}

/* False if the index is too old to know of this inode. */
static bool refresh_holders(const struct capture *capture, struct peers *peers, uint64_t inode,
                            int64_t now)
{
    uint64_t tree = 0;

    if (now >= peers->next_scan) {
        ARRAY_EACH (process, capture->tree->processes)
            tree += hash_mix((uint64_t)(*process)->record.id) ^ (*process)->image;
        if (tree != peers->scanned_tree || now - peers->scanned_at > QUIET_SCAN_INTERVAL ||
            !map_get(&peers->holders.first, inode)) {
            const int64_t began = duty_begin();

            lists_free(&peers->holders);
            ARRAY_EACH (process, capture->tree->processes)
                scan_process(peers, *process);
            peers->scanned_tree = tree;
            peers->scanned_at = now;
            peers->next_scan = duty_due(now, began, SCAN_DUTY);
        }
        peers->next_scan = MAX(peers->next_scan, now + SHORTEST_SCAN_INTERVAL);
    }
    return peers->scanned_at == now || map_get(&peers->holders.first, inode);
}

union answer {
    struct nlmsghdr head;
    char bytes[1024];
};

/* The body of the kernel's answer, or NULL. */
static const void *ask_kernel(struct peers *peers, const void *request, size_t size,
                              union answer *answer, size_t least)
{
    struct nlmsghdr head = {(uint32_t)NLMSG_LENGTH(size), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST};

    if (peers->diagnostics < 0)
        peers->diagnostics = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    memcpy(mempcpy(answer, &head, sizeof head), request, size);
    if (send(peers->diagnostics, answer, head.nlmsg_len, MSG_DONTWAIT) < 0 ||
        recv(peers->diagnostics, answer, sizeof *answer, MSG_DONTWAIT) <
            (ssize_t)NLMSG_LENGTH(least) ||
        answer->head.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return NULL;
    return NLMSG_DATA(&answer->head);
}

static uint64_t unix_peer(struct peers *peers, uint64_t inode)
{
    const struct unix_diag_req request = {AF_UNIX, .udiag_ino = (uint32_t)inode,
                                          .udiag_show = UDIAG_SHOW_PEER,
                                          .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    union answer answer;
    const struct {
        struct unix_diag_msg socket;
        struct rtattr attribute;
        uint32_t peer;
    } *told = ask_kernel(peers, &request, sizeof request, &answer, sizeof *told);

    return told && told->attribute.rta_type == UNIX_DIAG_PEER ? told->peer : 0;
}

static void set_end(const struct sockaddr_in6 *end, uint16_t *port, uint32_t address[4])
{
    *port = end->sin6_port;
    if (end->sin6_family == AF_INET)
        address[0] = ((const struct sockaddr_in *)end)->sin_addr.s_addr;
    else
        memcpy(address, &end->sin6_addr, sizeof end->sin6_addr);
}

/* The other end of a connection on this machine has the same two addresses, swapped. */
static uint64_t tcp_peer(struct peers *peers, const struct thread *waiter,
                         const struct awaited *awaited)
{
    const int process = (int)syscall(SYS_pidfd_open, waiter->process->pid, 0);
    const int fd = (int)syscall(SYS_pidfd_getfd, process, (int)awaited->value, 0);
    struct sockaddr_in6 near = {0}, far = {0};
    const bool is_connected =
        getsockname(fd, (struct sockaddr *)&near, &(socklen_t){sizeof near}) == 0 &&
        (near.sin6_family == AF_INET || near.sin6_family == AF_INET6) &&
        getpeername(fd, (struct sockaddr *)&far, &(socklen_t){sizeof far}) == 0;
    struct inet_diag_req_v2 request = {(uint8_t)near.sin6_family, IPPROTO_TCP,
                                       .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    union answer answer;

    if (fd >= 0)
        close(fd);
    if (process >= 0)
        close(process);
    if (!is_connected)
        return 0;
    set_end(&far, &request.id.idiag_sport, request.id.idiag_src);
    set_end(&near, &request.id.idiag_dport, request.id.idiag_dst);

    const struct inet_diag_msg *told =
        ask_kernel(peers, &request, sizeof request, &answer, sizeof *told);

    /* A listener answers for a connection that it has not got. */
    return told && told->id.idiag_dport == request.id.idiag_dport ? told->idiag_inode : 0;
}

static uint64_t other_end(struct peers *peers, const struct thread *waiter,
                          const struct awaited *awaited)
{
    uint64_t inode = map_get(&peers->other_ends, awaited->key);

    if (inode)
        return inode;
    inode = unix_peer(peers, awaited->key);
    inode = inode ? inode : tcp_peer(peers, waiter, awaited);
    map_put(&peers->other_ends, awaited->key, inode ? inode : NO_PEER);
    return inode ? inode : NO_PEER;
}

static void add_threads(const struct process *process, const struct thread *except,
                        thread_list *found)
{
    ARRAY_EACH (thread, process->threads)
        if (*thread != except)
            ARRAY_PUSH(*found, *thread);
}

/* A process often keeps the other end of its own pipe open, with no use for it. */
static void find_holders(const struct capture *capture, const struct peers *peers,
                         const struct thread *waiter, uint64_t inode, mode_t access,
                         thread_list *found)
{
    const struct link *link;
    bool holds_both = false, has_others = false;
    pid_t previous = 0;

    LIST_EACH(link, peers->holders, inode)
    {
        const struct process *process = tree_process(capture->tree, link->pid);
        const bool is_own = link->pid == waiter->process->pid;

        if (!(link->access & access) || link->pid == previous)
            continue;
        previous = link->pid;
        holds_both |= is_own;
        has_others |= !is_own;
        if (process && !is_own && !process->has_ended)
            add_threads(process, NULL, found);
    }
    if (holds_both && !has_others)
        add_threads(waiter->process, waiter, found);
}

enum peers_answer peers_find(struct capture *capture, struct peers *peers,
                             const struct thread *waiter, const struct awaited *awaited,
                             int64_t now, thread_list *found)
{
    found->count = 0;
    if (awaited->kind == AWAITS_CHILD) {
        find_children(capture, peers, waiter, (pid_t)awaited->key, now, found);
        return found->count ? PEERS_FOUND : PEERS_NOT_YET;
    }
    /* A connection that has yet to be accepted has no inode, so failures are forgotten too. */
    if (peers->other_ends.count == MOST_REMEMBERED_SOCKETS || now >= peers->forget_at) {
        map_free(&peers->other_ends);
        peers->forget_at = now + QUIET_SCAN_INTERVAL / 4;
    }

    const uint64_t inode =
        awaited->kind == AWAITS_SOCKET ? other_end(peers, waiter, awaited) : awaited->key;

    if (inode == NO_PEER)
        return PEERS_OUTSIDE;
    if (!refresh_holders(capture, peers, awaited->key, now))
        return PEERS_NOT_YET;
    find_holders(capture, peers, waiter, inode,
                 awaited->flags & AWAITED_TO_WRITE ? S_IRUSR : S_IWUSR, found);
    return found->count ? PEERS_FOUND : PEERS_OUTSIDE;
}
