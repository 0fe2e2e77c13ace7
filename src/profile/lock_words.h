/* Programs make locks of their own, and wrap the system's. Only their names give those away. */
#ifndef VIGIL_PROFILE_LOCK_WORDS_H
#define VIGIL_PROFILE_LOCK_WORDS_H

#include <stdbool.h>

/* As LWLockAcquire, sqlite3_mutex_enter or PGSemaphoreUnlock, but not block or clock. */
bool is_named_for_locking(const char *function);
/* Of those, one that lets go, and one that takes a lock and does not wait for work. */
bool is_named_for_unlocking(const char *function);
bool is_named_for_taking_lock(const char *function);

#endif
