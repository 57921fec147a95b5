# A cell that extends another gets its pip options, and a lock says what it was asked for.
hands_down_requests: true
