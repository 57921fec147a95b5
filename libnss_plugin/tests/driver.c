/*
 * Scenarios that getent cannot reach. Usage: driver SCENARIO. The plugin must be the only service.
 *
 * Entry n of each file is "user<n>" or "group<n>", with the id FIRST_ID + n, and user0 is in every group.
 * Calls go through glibc, except where glibc would hide the result: it has a lock of its own around
 * enumeration, and it folds statuses into error numbers.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "nss_determined.h"

enum { ENTRIES = 200, FIRST_ID = 5000, THREADS = 4, AMPLE = 1024 };

#define DIRECTORY "/run/determined/etc/"
#define PLUGIN(function)                                                                                     \
    ((__typeof__(&_nss_determined_##function))plugin_symbol("_nss_determined_" #function))

static void *plugin;

static void *plugin_symbol(const char *name)
{
    void *symbol = dlsym(plugin, name);
    CHECK(symbol);
    return symbol;
}

static bool is_named(const char *name, const char *prefix, unsigned n)
{
    char expected[32];
    snprintf(expected, sizeof expected, "%s%u", prefix, n);
    return strcmp(name, expected) == 0;
}

static bool is_user(const struct passwd *user, unsigned n)
{
    return user && user->pw_uid == FIRST_ID + n && is_named(user->pw_name, "user", n);
}

static void run_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];

    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

/* Repeats a call with a buffer one byte larger each time, as long as it asks for more. */
#define GROW_UNTIL_IT_FITS(call)                                                                             \
    do {                                                                                                     \
        int error;                                                                                           \
        for (size = 0; (error = (call)) == ERANGE; size++)                                                   \
            CHECK(size < AMPLE);                                                                             \
        CHECK(error == 0 && size > 0);                                                                       \
    } while (0)

static void small_buffers(void)
{
    char buffer[AMPLE];
    size_t size;
    struct passwd user, *found_user;
    struct group group, *found_group;
    struct spwd shadow, *found_shadow;

    for (unsigned n = 0; n < 3; n++) {
        GROW_UNTIL_IT_FITS(getpwent_r(&user, buffer, size, &found_user));
        CHECK(is_user(found_user, n));
        GROW_UNTIL_IT_FITS(getgrent_r(&group, buffer + n, size, &found_group));
        CHECK(found_group && is_named(group.gr_name, "group", n) && is_named(group.gr_mem[0], "user", 0));
        GROW_UNTIL_IT_FITS(getspent_r(&shadow, buffer, size, &found_shadow));
        CHECK(found_shadow && is_named(shadow.sp_namp, "user", n));
    }
    GROW_UNTIL_IT_FITS(getpwnam_r("user7", &user, buffer, size, &found_user));
    CHECK(is_user(found_user, 7));

    /* Only the entry that was asked for has to fit. */
    CHECK(getpwnam_r("stranger", &user, buffer, 1, &found_user) == 0 && !found_user);
}

static void end_twice(void)
{
    for (int round = 0; round < 2; round++) {
        CHECK(is_user(getpwent(), 0) && getgrent() && getspent());
        for (int repeat = 0; repeat < 2; repeat++) {
            endpwent();
            endgrent();
            endspent();
        }
        CHECK(PLUGIN(endpwent)() == NSS_STATUS_SUCCESS);
        CHECK(PLUGIN(endgrent)() == NSS_STATUS_SUCCESS);
        CHECK(PLUGIN(endspent)() == NSS_STATUS_SUCCESS);
    }
}

static void rewind_and_finish(void)
{
    CHECK(is_user(getpwent(), 0));
    setpwent();
    for (unsigned n = 0; n < ENTRIES; n++)
        CHECK(is_user(getpwent(), n));
    errno = 0;
    CHECK(!getpwent() && !getpwent() && errno == 0);
}

static void check_groups_of_user0(void)
{
    gid_t gids[ENTRIES];
    int count = 1;

    CHECK(getgrouplist("user0", FIRST_ID, gids, &count) == -1 && count == ENTRIES);
    CHECK(getgrouplist("user0", FIRST_ID, gids, &count) == ENTRIES);
    for (unsigned n = 0; n < ENTRIES; n++)
        CHECK(gids[n] == FIRST_ID + n);
}

static void lookups_keep_the_position(void)
{
    CHECK(is_user(getpwent(), 0) && getgrent());
    CHECK(is_user(getpwnam("user9"), 9));
    check_groups_of_user0();

    CHECK(is_user(getpwent(), 1));
    struct group *group = getgrent();
    CHECK(group && group->gr_gid == FIRST_ID + 1);
}

static void group_limit(void)
{
    long count = 0, capacity = 0;
    gid_t *gids = NULL;
    int error = 0;

    CHECK(PLUGIN(initgroups_dyn)("user0", FIRST_ID, &count, &capacity, &gids, 5, &error) ==
          NSS_STATUS_SUCCESS);
    CHECK(count == 5 && capacity == 5 && gids[0] == FIRST_ID + 1 && gids[4] == FIRST_ID + 5);
    free(gids);
}

static void *look_up_everyone(void *unused)
{
    char buffer[AMPLE];
    struct passwd user, *found;

    for (unsigned n = 0; n < ENTRIES; n++) {
        CHECK(getpwuid_r(FIRST_ID + n, &user, buffer, sizeof buffer, &found) == 0 && is_user(found, n));
        if (n % 20 == 0)
            check_groups_of_user0();
    }
    return unused;
}

static void threads_look_up(void)
{
    run_threads(look_up_everyone);
}

static atomic_uint times_seen[ENTRIES];
static pthread_barrier_t barrier;
enum { PASSES = 100 };

static void *share_enumeration(void *unused)
{
    __auto_type next = PLUGIN(getpwent_r);
    char buffer[AMPLE];
    struct passwd user;
    int error;

    for (int pass = 0; pass < PASSES; pass++) {
        CHECK(PLUGIN(endpwent)() == NSS_STATUS_SUCCESS);
        CHECK(PLUGIN(setpwent)(0) == NSS_STATUS_SUCCESS);
        pthread_barrier_wait(&barrier);
        while (next(&user, buffer, sizeof buffer, &error) == NSS_STATUS_SUCCESS) {
            unsigned n = user.pw_uid - FIRST_ID;
            CHECK(n < ENTRIES && is_user(&user, n));
            times_seen[n]++;
        }
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static void threads_enumerate(void)
{
    CHECK(pthread_barrier_init(&barrier, NULL, THREADS) == 0);
    run_threads(share_enumeration);
    for (unsigned n = 0; n < ENTRIES; n++)
        CHECK(times_seen[n] == PASSES);
}

static void *start_while_cancelled(void *started)
{
    CHECK(pthread_cancel(pthread_self()) == 0);
    *(bool *)started = PLUGIN(setpwent)(0) == NSS_STATUS_SUCCESS;
    return NULL;
}

static void cancellation(void)
{
    pthread_t thread;
    bool started = false;

    CHECK(setenv("LIBNSS_DETERMINED_DEBUG", "1", 1) == 0);
    CHECK(pthread_create(&thread, NULL, start_while_cancelled, &started) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(started && is_user(getpwent(), 0));
}

static void fork_keeps_the_position(void)
{
    CHECK(is_user(getpwent(), 0));
    pid_t child = fork();
    CHECK(child >= 0);
    int status = 0;
    CHECK(child == 0 || (waitpid(child, &status, 0) == child && status == 0));

    for (unsigned n = 1; n < ENTRIES; n++)
        CHECK(is_user(getpwent(), n));
    if (child == 0)
        _exit(0);
}

static bool is_plugin_file(int fd)
{
    char link[32], target[PATH_MAX] = "";

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, target, sizeof target - 1) > 0 && strstr(target, DIRECTORY);
}

static bool watching_close;
static int files_closed;

/* Stands in for libc's close: the plugin's descriptors never outlive a call, so this is where to see them. */
int close(int fd)
{
    if (watching_close && is_plugin_file(fd)) {
        CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC);
        files_closed++;
    }
    return (int)syscall(SYS_close, fd);
}

static void close_on_exec(void)
{
    watching_close = true;
    CHECK(getpwent() && getgrent() && getspent() && getpwnam("user1"));
    CHECK(files_closed == 4);
    for (int fd = 0; fd < 64; fd++)
        CHECK(!is_plugin_file(fd));
}

/* Prints the status and the error of each kind of call, for files that cannot be read. */
static void statuses(void)
{
    char buffer[AMPLE];
    struct passwd user;
    long count = 0, capacity = 0;
    gid_t *gids = NULL;
    int errors[3] = {0};

    int lookup = PLUGIN(getpwnam_r)("user0", &user, buffer, sizeof buffer, &errors[0]);
    int start = PLUGIN(setpwent)(0);
    int next = PLUGIN(getpwent_r)(&user, buffer, sizeof buffer, &errors[1]);
    int groups = PLUGIN(initgroups_dyn)("user0", 0, &count, &capacity, &gids, -1, &errors[2]);
    free(gids);

    CHECK(lookup == start && lookup == next && lookup == groups);
    CHECK(errors[0] == errors[1] && errors[0] == errors[2]);
    printf("%d %d\n", lookup, errors[0]);
}

static const struct {
    const char *name;
    void (*run)(void);
} scenarios[] = {
    {"small-buffers", small_buffers},
    {"end-twice", end_twice},
    {"rewind-and-finish", rewind_and_finish},
    {"lookups-keep-the-position", lookups_keep_the_position},
    {"group-limit", group_limit},
    {"threads-look-up", threads_look_up},
    {"threads-enumerate", threads_enumerate},
    {"cancellation", cancellation},
    {"fork-keeps-the-position", fork_keeps_the_position},
    {"close-on-exec", close_on_exec},
    {"statuses", statuses},
};

int main(int argc, char **argv)
{
    plugin = dlopen("libnss_determined.so.2", RTLD_NOW);
    CHECK(plugin);

    for (size_t i = 0; argc == 2 && i < COUNT(scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            return 0;
        }
    }
    fprintf(stderr, "usage: driver SCENARIO\n");
    return 2;
}
