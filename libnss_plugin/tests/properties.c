#include "properties.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <shadow.h>

#include "check.h"
#include "reply.h"

union entry {
    struct passwd user;
    struct group group;
    struct spwd shadow;
};

static void compare_user(const struct passwd *ours, const struct passwd *theirs)
{
    CHECK(theirs);
    CHECK_STRING(ours->pw_name, theirs->pw_name);
    CHECK_STRING(ours->pw_passwd, theirs->pw_passwd);
    CHECK(ours->pw_uid == theirs->pw_uid && ours->pw_uid != (uid_t)-1);
    CHECK(ours->pw_gid == theirs->pw_gid && ours->pw_gid != (gid_t)-1);
    CHECK_STRING(ours->pw_gecos, theirs->pw_gecos);
    CHECK_STRING(ours->pw_dir, theirs->pw_dir);
    CHECK_STRING(ours->pw_shell, theirs->pw_shell);
}

static void compare_group(const struct group *ours, const struct group *theirs)
{
    CHECK(theirs);
    CHECK_STRING(ours->gr_name, theirs->gr_name);
    CHECK_STRING(ours->gr_passwd, theirs->gr_passwd);
    CHECK(ours->gr_gid == theirs->gr_gid && ours->gr_gid != (gid_t)-1);

    size_t i = 0;
    for (; ours->gr_mem[i] && theirs->gr_mem[i]; i++)
        CHECK_STRING(ours->gr_mem[i], theirs->gr_mem[i]);
    CHECK(!ours->gr_mem[i] && !theirs->gr_mem[i]);
}

static void compare_shadow(const struct spwd *ours, const struct spwd *theirs)
{
    CHECK(theirs);
    CHECK_STRING(ours->sp_namp, theirs->sp_namp);
    CHECK_STRING(ours->sp_pwdp, theirs->sp_pwdp);
    CHECK(ours->sp_lstchg == theirs->sp_lstchg);
    CHECK(ours->sp_min == theirs->sp_min);
    CHECK(ours->sp_max == theirs->sp_max);
    CHECK(ours->sp_warn == theirs->sp_warn);
    CHECK(ours->sp_inact == theirs->sp_inact);
    CHECK(ours->sp_expire == theirs->sp_expire);
    CHECK(ours->sp_flag == theirs->sp_flag);
}

static void compare_with_glibc(const struct format *format, struct span line, const union entry *ours)
{
    char *terminated;
    int size = asprintf(&terminated, "%.*s\n", (int)line.size, line.data);
    CHECK(size > 0);
    FILE *stream = fmemopen(terminated, (size_t)size, "r");
    CHECK(stream);

    if (format == &passwd_format)
        compare_user(&ours->user, fgetpwent(stream));
    else if (format == &group_format)
        compare_group(&ours->group, fgetgrent(stream));
    else
        compare_shadow(&ours->shadow, fgetspent(stream));
    fclose(stream);
    free(terminated);
}

/* From the first byte of the first field to the last byte of the last. */
static struct span line_of(const struct format *format, const struct record *record)
{
    const char *start = record->fields[0].text.data;
    struct span last = record->fields[format->field_count - 1].text;

    return (struct span){start, (size_t)(last.data - start) + last.size};
}

/* The buffer ends where its allocation does, so AddressSanitizer sees an overrun of one byte. */
static bool fits(const struct format *format, const struct record *record, size_t size, size_t misalignment)
{
    char *allocation = malloc(misalignment + size);
    CHECK(allocation);
    union entry entry;
    int error = 0;

    enum nss_status status =
        reply_with_record((struct reply){&entry, allocation + misalignment, size, &error}, format, record);
    if (status == NSS_STATUS_SUCCESS)
        compare_with_glibc(format, line_of(format, record), &entry);
    else
        CHECK(status == NSS_STATUS_TRYAGAIN && error == ERANGE);
    free(allocation);
    return status == NSS_STATUS_SUCCESS;
}

/* Bisects, because the sizes on either side of "just enough" are where a mistake would be. */
static void check_packing(const struct format *format, const struct record *record)
{
    size_t length = line_of(format, record).size;
    size_t misalignment = 1 + length % sizeof(char *);
    size_t too_small = 0;
    size_t enough = (length + 2) * sizeof(char *);

    CHECK(!fits(format, record, too_small, misalignment));
    CHECK(fits(format, record, enough, misalignment));
    while (too_small + 1 < enough) {
        size_t middle = too_small + (enough - too_small) / 2;
        if (fits(format, record, middle, misalignment))
            enough = middle;
        else
            too_small = middle;
    }
}

size_t check_properties(const struct format *format, struct span text)
{
    struct cursor cursor = {.rest = text};
    struct record record;
    size_t accepted = 0;

    for (; record_next(format, &cursor, &record); accepted++)
        check_packing(format, &record);
    CHECK(cursor.rest.size == 0);
    return accepted;
}
