/* Which files of a folder are Vigil's. Each is entered in the folder's ledger with its size and
 * checksum, so one that anybody has changed or put in its place is no longer Vigil's to touch. */
#ifndef VIGIL_REPORT_OWN_FILES_H
#define VIGIL_REPORT_OWN_FILES_H

#include "base/array.h"
#include "base/file.h"

#define LEDGER_NAME ".vigil-files"
/* Before a name that is taken. */
#define OTHER_NAME_PREFIX "vigil-"

/* From the folder, as in "phases/NAME". */
typedef ARRAY(char *) own_names;

/* Starts a ledger if there is none. It begins with what version 0.1.0 has left there. */
bool own_files_begin(const char *folder);
/* Includes the recording's segments, which say themselves what they are. */
own_names own_files_list(const char *folder);
void own_names_free(own_names *names);

/* Closes a draft as `name`, or under another name if someone else's file has that one. Returns the
 * name, which the caller frees; or NULL, leaving errno. */
char *own_file_place(const char *folder, const char *name, struct draft *draft, bool is_whole,
                     struct error *error);
char *own_file_write(const char *folder, const char *name, const struct buffer *content,
                     struct error *error);

/* Moves the named files, and the ledger, to a folder that has none of Vigil's; with no `to`,
 * removes them. Nothing moves if a name is taken there. */
bool own_files_move(const char *from, const own_names *names, const char *to, struct error *error);

/* For a picture outside a run's folder, which carries its checksum itself. Returns `name`, or
 * another if that is taken; the caller frees it. */
char *own_picture_prepare(const char *name, struct buffer *svg);

#endif
