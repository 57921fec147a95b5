/* The libFuzzer target: any bytes, read as each of the three files. */
#include "properties.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};

    check_properties(&passwd_format, text);
    check_properties(&group_format, text);
    check_properties(&shadow_format, text);
    return 0;
}
