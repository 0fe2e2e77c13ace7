/* The set of modules. A mapping is looked up by its path and identity, so that a file seen before
 * costs no system call. Since the image keeps its file alive, the inode number cannot pass to
 * another file; only writing in place can change it, and the image's fingerprint shows that. */
#include "symbols/module_private.h"

#include "base/text/escape.h"
#include "symbols/elf/debuginfod.h"
#include "symbols/elf/guard.h"
#include "symbols/elf/locate.h"

#include <limits.h>
#include <unistd.h>

enum { RECENT_MODULES = 128 };

struct module_key {
    uint64_t device, inode;
    uint8_t build_id[BUILD_ID_MAX];
    char path[PATH_MAX];
};

struct module_set *module_set_new(void)
{
    struct module_set *set = NEW(struct module_set);

    set->rule_cache = xcalloc(1 << RULE_CACHE_BITS, sizeof *set->rule_cache);
    return set;
}

void module_set_free(struct module_set *set)
{
    if (!set)
        return;

    const unsigned guard = guard_enter();

    ARRAY_EACH (module, set->modules) {
        module_rules_free((*module)->rules);
        module_names_free((*module)->names);
        if ((*module)->runtime)
            (*module)->runtime->release((*module)->code);
        image_free((*module)->image);
    }
    guard_leave(guard);
    debuginfod_free(set->debuginfod);
    ARRAY_FREE(set->modules);
    ARRAY_FREE(set->by_key);
    intern_free(&set->keys);
    arena_free(&set->arena);
    free(set->rule_cache);
    free(set);
}

const struct module_identity *module_identity(const struct module *module)
{
    return &module->identity;
}

bool module_enter(struct module *module, unsigned *guard)
{
    if (!module->image || module->damaged)
        return false;
    if (!image_is_intact(module->image)) {
        module->damaged = true;
        return false;
    }
    *guard = guard_enter();
    return true;
}

bool module_leave(struct module *module, unsigned guard)
{
    if (!guard_leave(guard))
        module->damaged = true;
    return !module->damaged;
}

static bool is_usable(struct module *module)
{
    unsigned guard;

    return module && module_enter(module, &guard) && module_leave(module, guard);
}

static struct module *add_module(struct module_set *set, const char *path, const uint8_t *build_id,
                                 size_t build_id_size)
{
    struct module *module = arena_alloc(&set->arena, sizeof *module);
    char *hex = arena_alloc(&set->arena, 2 * build_id_size + 1);

    format_hex(build_id, build_id_size, hex);
    module->set = set;
    module->identity = (struct module_identity){(uint32_t)set->modules.count,
                                                arena_copy(&set->arena, path, strlen(path)), hex};
    ARRAY_PUSH(set->modules, module);
    return module;
}

static bool is_code(const GElf_Phdr *segment)
{
    return segment->p_type == PT_LOAD && segment->p_flags & PF_X;
}

static struct module *add_image(struct module_set *set, const char *path, struct image *image)
{
    struct module *module = add_module(set, path, image->build_id, image->build_id_size);
    struct module_identity *identity = &module->identity;
    const unsigned guard = guard_enter();

    module->image = image;
    module->runtime = runtime_probe(image, &module->code);
    module_leave(module, guard);
    ARRAY_EACH (segment, image->segments) {
        if (!is_code(segment))
            continue;
        if (!identity->end) {
            identity->start = segment->p_vaddr;
            identity->offset = segment->p_offset;
        }
        identity->end = MAX(identity->end, segment->p_vaddr + segment->p_memsz);
    }
    return module;
}

/* Its addresses are offsets in the file. */
static struct module *add_unreadable(struct module_set *set, const char *path,
                                     const struct code_mapping *mapping)
{
    struct module *module =
        add_module(set, path, mapping->build_id, MIN(mapping->build_id_size, BUILD_ID_MAX));

    module->identity.start = module->identity.offset = mapping->offset;
    module->identity.end = mapping->offset + (mapping->end - mapping->start);
    return module;
}

struct module *module_for_jit(struct module_set *set, pid_t pid, const struct module *parent)
{
    struct module *module = add_module(set, "[anon]", NULL, 0);

    module->runtime = runtime_of_generated_code();
    module->code = module->runtime->adopt(pid, parent ? parent->code : NULL);
    module->identity.end = INT64_MAX;
    return module;
}

/* Valid until the next call. */
static struct module **slot_for(struct module_set *set, const struct module_key *key)
{
    const uint32_t id =
        intern(&set->keys, key, offsetof(struct module_key, path) + strlen(key->path));

    return ARRAY_AT(set->by_key, id);
}

/* A build may run thousands of programs that are never sampled. Their images would use up Vigil's
 * mappings, and keep deleted files on the disk. If one is mapped again it is a new module. */
static void release_idle_images(struct module_set *set)
{
    for (size_t i = 0; i + RECENT_MODULES < set->modules.count; i++) {
        struct module *module = set->modules.items[i];

        if (module->image && !module->mappings && !module->is_wanted && !module->rules) {
            image_free(module->image);
            module->image = NULL;
            module->is_released = true;
        }
    }
}

/* One file may be reported in several ways, and is still one module. */
static struct module *adopt_file(struct module_set *set, const struct code_mapping *mapping,
                                 const char *path, const struct located *found)
{
    struct module_key key = {found->status.st_dev, found->status.st_ino};
    struct module **slot = key.inode ? slot_for(set, &key) : NULL;

    if (slot && is_usable(*slot)) {
        image_free(found->image);
        return *slot;
    }

    const bool resolved = !found->is_foreign && realpath(path, key.path);
    struct module *module = add_image(set, resolved ? key.path : path, found->image);

    module->first_pid = mapping->pid;
    module->is_foreign = found->is_foreign;
    module->is_copy = !key.inode;
    if (slot)
        *slot = module;
    if (module->identity.index % RECENT_MODULES == 0)
        release_idle_images(set);
    return module;
}

static bool has_no_file(const char *path)
{
    return !*path || *path == '[' || text_starts_with(path, "//anon") ||
           text_starts_with(path, "/dev/zero") || text_starts_with(path, "/anon_hugepage") ||
           text_starts_with(path, "/SYSV");
}

static struct module *module_for_vdso(struct module_set *set, const struct code_mapping *mapping)
{
    const struct module_key key = {.inode = mapping->start > UINT32_MAX, .path = "[vdso]"};
    struct module **slot = slot_for(set, &key);
    struct image *image = *slot && (*slot)->image ? NULL : locate_vdso(mapping);

    if (image)
        *slot = add_image(set, key.path, image);
    else if (!*slot || (*slot)->is_released)
        *slot = add_unreadable(set, key.path, mapping);
    return *slot;
}

struct module *module_for_mapping(struct module_set *set, const struct code_mapping *mapping)
{
    static const char deleted[] = " (deleted)";
    struct module_key key;

    if (mapping->path && strcmp(mapping->path, "[vdso]") == 0)
        return module_for_vdso(set, mapping);
    if (!mapping->path || has_no_file(mapping->path))
        return NULL;

    size_t length = strnlen(mapping->path, sizeof key.path - 1);

    if (length > strlen(deleted) && strcmp(mapping->path + length - strlen(deleted), deleted) == 0)
        length -= strlen(deleted);
    key.device = mapping->device;
    key.inode = mapping->inode;
    memset(key.build_id, 0, sizeof key.build_id);
    memcpy(key.build_id, mapping->build_id, MIN(mapping->build_id_size, BUILD_ID_MAX));
    memcpy(key.path, mapping->path, length);
    key.path[length] = '\0';

    struct module *known = *slot_for(set, &key);

    if ((mapping->inode || mapping->build_id_size) && is_usable(known) &&
        (!known->is_copy || mapping->build_id_size))
        return known;

    const struct located found = locate_file(mapping, key.path);

    /* A copy does not keep its file alive, so only its content tells whether it is the same. */
    if (found.image && known && known->image && known->is_copy && !found.status.st_ino &&
        known->image->fingerprint == found.image->fingerprint)
        image_free(found.image);
    else if (found.image)
        known = adopt_file(set, mapping, key.path, &found);
    else if (found.is_not_elf || text_starts_with(key.path, "/memfd:"))
        return NULL;
    else if (!known || known->image || known->is_released)
        known = add_unreadable(set, key.path, mapping);
    *slot_for(set, &key) = known;
    return known;
}

uint64_t module_bias(const struct module *module, const struct code_mapping *mapping)
{
    const uint64_t size = mapping->end - mapping->start;
    const GElf_Phdr *chosen = NULL;

    if (!module->image)
        return mapping->start - mapping->offset;
    /* lld and mold let segments share pages of the file, so the offset alone is ambiguous. */
    ARRAY_EACH (segment, module->image->segments)
        if (segment->p_type == PT_LOAD && segment->p_offset < mapping->offset + size &&
            mapping->offset < segment->p_offset + segment->p_filesz &&
            (!chosen || (is_code(segment) && !is_code(chosen))))
            chosen = segment;
    return mapping->start - mapping->offset - (chosen ? chosen->p_vaddr - chosen->p_offset : 0);
}
