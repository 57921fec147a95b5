#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Like assert, but CPPFLAGS cannot switch it off. */
#define CHECK(condition)                                                                                     \
    ((condition) ? (void)0                                                                                   \
                 : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), abort()))

#define CHECK_STRING(a, b) CHECK(strcmp(a, b) == 0)

#define COUNT(array) (sizeof(array) / sizeof *(array))
