# A cell that extends another inherits its pip options, and a lock records the requirements that it was solved from.
hands_down_requests: true
