"""Properties that both databases must have."""

import ctypes
import os
import threading

import pytest

import bothworlds as bw
from bothworlds.experiments import Store, UnknownExperiment
from bothworlds.experiments.storage.transaction import Transaction
from tests.experiments.conftest import (
    advance_time,
    count_learned_outcomes,
    execute_sql,
    get_fields,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def fork_without_hooks():
    """Fork as an application server written in C does."""
    return ctypes.PyDLL(None).fork()


@pytest.mark.parametrize("fork", [os.fork, fork_without_hooks], ids=["python", "c"])
def test_forked_workers_lose_nothing_after_parent_closes(create, store, fork):
    experiments = create(), create(name="footer")
    for experiment in experiments:
        experiment.decide("parent")
    read_end, write_end = os.pipe()
    children = []
    for worker in range(3):
        if (child := fork()) == 0:
            try:
                os.read(read_end, 1)
                for index in range(10):
                    experiments[index % 2].decide(f"{worker}-{index}")
                os._exit(0)
            finally:
                os._exit(1)
        children.append(child)
    for experiment in experiments:
        experiment.close()
    os.write(write_end, b"123")
    assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]
    with Store(store) as reopened:
        assert [row["decisions"] for row in reopened.list_experiments()] == [16, 16]


def test_fork_during_transaction_of_another_thread(create):
    hero, is_locked = create(), threading.Event()
    hero.decide()

    def hold_lock():
        with hero.repository.begin_write():
            is_locked.set()
            threading.Event().wait(0.1)

    thread = threading.Thread(target=hold_lock)
    thread.start()
    is_locked.wait()
    if (child := os.fork()) == 0:
        try:
            hero.decide_many(range(20))
            hero.close()
        finally:
            os._exit(0)
    hero.decide_many(range(10, 30))
    thread.join()
    os.waitpid(child, 0)
    assert get_fields(hero, "decisions") == (31,)


def test_handle_follows_its_name_when_ids_change(create, store):
    hero, footer = create(), create(["x", "y"], name="footer")
    hero.decide(), footer.decide_many(2)
    # A restore of another database can give each name the other's id.
    for old, new in (("hero", "swap"), ("footer", "hero"), ("swap", "footer")):
        execute_sql(store, f"UPDATE bothworlds_experiments SET name = '{new}' WHERE name = '{old}'")
    assert hero.decide().arm in "xy"
    assert (get_fields(hero, "decisions"), get_fields(footer, "decisions")) == ((3,), (1,))
    footer.delete(purge=False)
    with pytest.raises(UnknownExperiment):
        footer.decide()


def test_failed_transaction_does_not_affect_cached_bandit(create, monkeypatch):
    hero = create()
    hero.decide_many(10)
    advance_time(hero, 3602)
    with monkeypatch.context() as patch:
        patch.setattr(Transaction, "save", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            hero.decide("lost")
    assert hero.reward("lost", 1) == "unknown"
    hero.decide()
    advance_time(hero)
    assert len(hero.log()) == count_learned_outcomes(hero) == 11


def test_processes_share_recent_distributions(create, store):
    create().decide_many(5)
    with bw.Experiment.open(store, "hero") as other:
        for among in (None, ["a"], None, ["a"]):
            other.decide(among=among)
    assert execute_sql(store, "SELECT count(*) FROM bothworlds_distributions") == [(2,)]
