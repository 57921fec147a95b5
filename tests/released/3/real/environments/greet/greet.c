#include <stdio.h>

int main(int count, char **words) {
    return printf("hello, %s\n", words[count - 1]) < 0;
}
