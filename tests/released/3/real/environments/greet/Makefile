greet: greet.c

install: greet
	install -D greet $(DESTDIR)$(PREFIX)/bin/greet
