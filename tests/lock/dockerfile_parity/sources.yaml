context:
  Dockerfile: |
    FROM python:3.12-slim
    ARG SERVER
    ARG DEBIAN_FRONTEND=noninteractive
    RUN apt-get update && apt-get install -y --no-install-recommends \
            gcc \
            git \
            libc6-dev \
            # The Makefile needs nothing else.
            make \
            wget \
        && apt-get clean && rm -rf /var/lib/apt/lists/*
    RUN git clone --depth 1 --branch v1.0 ${SERVER}/ngram.git /tmp/ngram \
        && cd /tmp/ngram \
        && make -j"$(nproc)" ORDER=3 \
        && make install PREFIX=/opt/ngram \
        && rm -rf /tmp/ngram
    RUN mkdir -p /data && wget -q -O /data/corpus.txt ${SERVER}/corpus-v2.txt
    RUN wget -q ${SERVER}/stopwords.tar.gz \
        && tar -xzf stopwords.tar.gz -C /data \
        && rm stopwords.tar.gz
    RUN pip install --no-cache-dir uv && uv pip install --system --no-cache humanize==4.10.0
    ENV PATH=/opt/ngram/bin:$PATH NGRAM_DATA=/data
    COPY report.py /opt/report/
    CMD ngram < $NGRAM_DATA/corpus.txt | python /opt/report/report.py
  report.py: |
    import humanize

    version, order, words = input().split()
    print(version, humanize.ordinal(order), humanize.apnumber(words), *open("/data/stopwords/en.txt").read().split())
# `main` has a later commit than the tag, which says 2.0.
repository:
  Makefile: |
    PREFIX ?= /usr/local
    ORDER ?= 1
    ngram: ngram.c ; $(CC) -O1 -DORDER=$(ORDER) -o $@ $<
    install: ngram ; install -D ngram $(DESTDIR)$(PREFIX)/bin/ngram && install -Dm644 NEWS $(DESTDIR)$(PREFIX)/share/NEWS
  NEWS: |
    1.0 counts words.
  ngram.c: |
    #include <stdio.h>
    int main(void) {
        char word[64];
        int words = 0;
        while (scanf("%63s", word) == 1) words++;
        printf("1.0 %d %d\n", ORDER, words);
    }
build_args: {SERVER: "{server}"}
apt: [gcc, git, libc6-dev, make, wget]
pip: [humanize, uv]
variables: [NGRAM_DATA]
unset: [SERVER, DEBIAN_FRONTEND]
paths: [/opt/ngram, /opt/report, /data]
absent_paths: [/tmp/ngram, /stopwords.tar.gz]
output: 1.0 3rd six a the
