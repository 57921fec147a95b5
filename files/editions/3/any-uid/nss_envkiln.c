/* An NSS module that gives a process a name and a home if its uid has no account. It comes last in nsswitch.conf.
 *
 * It answers only about the caller's own uid and groups, and never to root. So useradd and groupadd still find
 * free numbers, and a set-uid program learns nothing from it.
 *
 * scripts/build_nss_module.py compiles it to the files beside this one, so that no image needs a compiler.
 */

#define _GNU_SOURCE

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <nss.h>
#include <pwd.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_SIZE = sizeof "uid4294967295", NAMES_TO_TRY = 100 };

static bool is_ordinary_user(void) { return getuid() != 0 && getuid() == geteuid(); }

/* A colon or a line break would break the line that getent prints. */
static bool fits_an_entry(const char *path) {
  return path && path[0] == '/' && strlen(path) < PATH_MAX && !strpbrk(path, ":\n");
}

/* The name is easy to guess, so a folder or a link that another user has put there is passed over. */
static bool make_private(const char *path) {
  struct stat status;
  mkdir(path, S_IRWXU);
  return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == getuid() &&
         !(status.st_mode & (S_IRWXG | S_IRWXO)) && access(path, W_OK) == 0;
}

/* templates/start_hook.py tries the same names in the same order, so that all programs agree. */
static bool find_private_folder(char path[PATH_MAX]) {
  const char *parents[] = {secure_getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
  for (size_t i = 0; i < sizeof parents / sizeof *parents; i++) {
    for (int number = 0; fits_an_entry(parents[i]) && number < NAMES_TO_TRY; number++) {
      int length = number ? snprintf(path, PATH_MAX, "%s/envkiln-%u-%d", parents[i], getuid(), number)
                          : snprintf(path, PATH_MAX, "%s/envkiln-%u", parents[i], getuid());
      if (length < PATH_MAX && make_private(path)) return true;
    }
  }
  return false;
}

/* Runtimes set HOME to / for a uid that they don't know. Any other home may hold keys, even if it is read-only. */
static const char *find_home(char scratch[PATH_MAX]) {
  const char *home = secure_getenv("HOME");
  if (fits_an_entry(home) && strcmp(home, "/") != 0 && access(home, X_OK) == 0) return home;
  return find_private_folder(scratch) ? scratch : "/";
}

/* With this status glibc calls again, with a larger buffer. */
static enum nss_status buffer_too_small(int *error) {
  *error = ERANGE;
  return NSS_STATUS_TRYAGAIN;
}

static enum nss_status not_found(int *error) {
  *error = ENOENT;
  return NSS_STATUS_NOTFOUND;
}

/* It reads names such as uid12345, and takes only the spelling that this module gives out. */
static bool parse_name(const char *name, const char *prefix, unsigned *id) {
  char spelled[NAME_SIZE];
  if (strncmp(name, prefix, strlen(prefix)) != 0) return false;
  *id = (unsigned)strtoul(name + strlen(prefix), NULL, 10);
  snprintf(spelled, sizeof spelled, "%s%u", prefix, *id);
  return strcmp(name, spelled) == 0;
}

enum nss_status _nss_envkiln_getpwuid_r(uid_t uid, struct passwd *entry, char *buffer, size_t size, int *error) {
  char scratch[PATH_MAX];
  if (!is_ordinary_user() || uid != getuid()) return not_found(error);
  const char *home = find_home(scratch);
  if (size < NAME_SIZE + strlen(home) + 1) return buffer_too_small(error);
  snprintf(buffer, NAME_SIZE, "uid%u", uid);
  *entry = (struct passwd){
      .pw_name = buffer,
      .pw_passwd = "*",
      .pw_uid = uid,
      .pw_gid = getgid(),
      .pw_gecos = buffer, /* git refuses an author whose full name is empty. */
      .pw_dir = strcpy(buffer + NAME_SIZE, home),
      .pw_shell = "/bin/bash",
  };
  return NSS_STATUS_SUCCESS;
}

enum nss_status _nss_envkiln_getpwnam_r(const char *name, struct passwd *entry, char *buffer, size_t size, int *error) {
  uid_t uid;
  return parse_name(name, "uid", &uid) ? _nss_envkiln_getpwuid_r(uid, entry, buffer, size, error) : not_found(error);
}

/* glibc's group_member takes 256 kB of the stack, which a small thread doesn't have. */
static bool is_own_group(gid_t gid) {
  int count = getgroups(0, NULL);
  gid_t *groups = count > 0 ? calloc(count, sizeof *groups) : NULL;
  bool is_found = gid == getgid();
  for (count = groups ? getgroups(count, groups) : 0; count > 0; count--) is_found |= groups[count - 1] == gid;
  free(groups);
  return is_found;
}

enum nss_status _nss_envkiln_getgrgid_r(gid_t gid, struct group *entry, char *buffer, size_t size, int *error) {
  if (!is_ordinary_user() || !is_own_group(gid)) return not_found(error);
  size_t padding = -(uintptr_t)buffer % alignof(char *);
  if (size < padding + sizeof(char *) + NAME_SIZE) return buffer_too_small(error);
  char **members = (char **)(buffer + padding);
  char *name = (char *)(members + 1);
  *members = NULL;
  snprintf(name, NAME_SIZE, "gid%u", gid);
  *entry = (struct group){.gr_name = name, .gr_passwd = "*", .gr_gid = gid, .gr_mem = members};
  return NSS_STATUS_SUCCESS;
}

enum nss_status _nss_envkiln_getgrnam_r(const char *name, struct group *entry, char *buffer, size_t size, int *error) {
  gid_t gid;
  return parse_name(name, "gid", &gid) ? _nss_envkiln_getgrgid_r(gid, entry, buffer, size, error) : not_found(error);
}
