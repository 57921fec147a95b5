#pragma once

#include "formats.h"

/*
 * Aborts unless, for any text at all, every line that the parser accepts
 *   - is read in the same way by glibc's own parser, and
 *   - is packed inside the buffer it is given, whatever its size and alignment, or is refused with ERANGE.
 * Returns the number of lines accepted.
 */
size_t check_properties(const struct format *format, struct span text);
