/* Generates valid files, which must be read in full, then damages them. Usage: property_test [SEED] */
#include "check.h"
#include "properties.h"

enum { ROUNDS = 1000, MAX_LINES = 4, MAX_DAMAGE = 4 };

/* Stated here again, so that a mistake in formats.c shows: n a name, t text, i an id, o an optional number.
 */
static const struct {
    const struct format *format;
    const char *layout;
} files[] = {{&passwd_format, "ntiittt"}, {&group_format, "ntit"}, {&shadow_format, "ntooooooo"}};

static size_t below(size_t bound)
{
    return (size_t)lrand48() % bound;
}

static void write_text(FILE *out)
{
    static const char alphabet[] = "abZ09,,, \t\r#+-/$\xc3\xa9\xff";

    for (size_t left = below(20) == 0 ? below(2000) : below(12); left > 0; left--)
        fputc(alphabet[below(sizeof alphabet - 1)], out);
}

static void write_number(FILE *out, size_t max)
{
    size_t choices[] = {0, below(70000), max - below(2)};

    fprintf(out, "%0*zu", (int)below(12), choices[below(COUNT(choices))]);
}

static void write_field(FILE *out, char kind)
{
    if (kind == 'n')
        fputc('a' + (int)below(26), out);
    if (kind == 'n' || kind == 't')
        write_text(out);
    if (kind == 'i')
        write_number(out, UINT32_MAX - 1);
    if (kind == 'o' && below(2))
        write_number(out, INT32_MAX);
}

static void write_file(FILE *out, const char *layout, size_t lines)
{
    static const char *const fillers[] = {"", "", "\n", " \t", "#a:x:1:\n", " #a:x:1:1:::\n", "nonsense\n"};

    while (lines-- > 0) {
        fputs(fillers[below(COUNT(fillers))], out);
        for (const char *kind = layout; *kind; kind++) {
            write_field(out, *kind);
            if (kind[1])
                fputc(':', out);
        }
        if (lines > 0 || below(2))
            fputc('\n', out);
    }
}

static void check_random_file(const struct format *format, const char *layout)
{
    static const char troublemakers[] = {':', '\n', '\0', '#', '-', '+', ' ', ',', '9', 'x'};
    size_t lines = 1 + below(MAX_LINES);
    char *text;
    size_t size;

    FILE *out = open_memstream(&text, &size);
    CHECK(out);
    write_file(out, layout, lines);
    CHECK(fclose(out) == 0);
    text = realloc(text, size); /* drops the final NUL, which would hide a read past the end */
    CHECK(text);
    CHECK(check_properties(format, (struct span){text, size}) == lines);

    for (size_t i = 0; i < MAX_DAMAGE; i++) {
        size_t position = below(size);
        text[position] = troublemakers[below(sizeof troublemakers)];
        check_properties(format, (struct span){text, size});
    }
    check_properties(format, (struct span){text, below(size)});
    free(text);
}

int main(int argc, char **argv)
{
    long seed = argc > 1 ? atol(argv[1]) : 1;

    srand48(seed);
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < COUNT(files); i++)
            check_random_file(files[i].format, files[i].layout);
    }
    printf("seed %ld: properties hold for %zu files\n", seed, ROUNDS * COUNT(files));
    return 0;
}
