import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from envkiln.layers.cores import Cores


@pytest.mark.parametrize(("wanted", "given"), [(0, 1), (2, 2), (99, 3)])
def test_a_reservation_is_at_least_one_core_and_at_most_all(wanted, given):
    with Cores(3) as cores, cores.reserved(wanted) as count:
        assert count == given


def test_work_waits_for_reserved_cores_even_when_their_holder_fails():
    with Cores(2) as cores:
        with pytest.raises(TimeoutError), cores.reserved(2):
            waiting = cores.submit(lambda: "done")
            waiting.result(timeout=0.05)
        assert waiting.result(timeout=10) == "done"


def test_rivals_all_get_their_turn_and_never_hold_more_cores_than_there_are():
    held, seen, lock = [], [], threading.Lock()

    def use(wanted):
        with cores.reserved(wanted) as count:
            with lock:
                held.append(count)
                seen.append(sum(held))
            time.sleep(0.001)
            with lock:
                held.remove(count)

    with Cores(4) as cores, ThreadPoolExecutor(8) as rivals:
        list(rivals.map(use, [3, 1, 4, 2] * 25, timeout=30))
    assert len(seen) == 100 and max(seen) == 4
