import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest

import tasks
from commands import wait_until
from passlab.compilers.jobs import Job
from passlab.compilers.views import first_cost
from passlab.sandbox import local_pool
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.placement import Affinity, JobQueues
from passlab.sandbox.sandbox import Limits
from passlab.sandbox.shipments import Missing, ProgramStore, ship


def sized(program, sizes):
    return [Job(tasks.pid, replace(program, ir=bytes([n]), instructions=s)) for n, s in enumerate(sizes)]


def shares(jobs, capacities, affinity):
    """The jobs that are queued for each worker, in order."""
    queues = JobQueues(affinity)
    queues.set_workers(dict(enumerate(capacities)))
    queues.add((job, job) for job in jobs)
    return [queues.take(worker, lambda queued: queued) for worker in range(len(capacities))]


def test_programs_that_differ_a_thousandfold_are_balanced_and_stay_where_they_were(small):
    jobs = sized(small[0], [50] * 100 + [50_000, 20_000, 20_000, 5_000])
    affinity = Affinity()
    first = shares(jobs, [1, 1], affinity)
    assert [sum(job.size for job in share) for share in first] == [50_000, 50_000]
    assert all(share[0].size >= 20_000 for share in first)
    assert [set(share) for share in shares(jobs[::-1], [1, 1], affinity)] == [set(share) for share in first]


def test_workers_get_jobs_in_proportion_to_their_sandboxes(small):
    assert [len(share) for share in shares(sized(small[0], [100] * 40), [3, 1], Affinity())] == [30, 10]


@pytest.mark.parametrize(("sandboxes", "first_size"), [(1, 10), (8, 100)])
def test_hosts_start_far_larger_jobs_first_and_lone_sandboxes_keep_to_their_own(small, sandboxes, first_size):
    large, little = sized(small[0], [100, 10])
    queues = JobQueues(Affinity())
    queues.set_workers({"a": sandboxes, "b": sandboxes})
    queues.add((job, job.size) for job in [large] * 2 + [little] * 20)
    assert queues.take("b") == [first_size]


def test_the_jobs_of_a_worker_that_leaves_go_to_the_others(small):
    queues = JobQueues(Affinity())
    queues.set_workers({"a": 1, "b": 1})
    queues.add((job, job.size) for job in sized(small[0], [1, 2, 3, 4]))
    queues.set_workers({"b": 1})
    assert [queues.take("b") for _ in range(5)] == [[4], [3], [2], [1], []]


def test_an_idle_sandbox_takes_over_work(pool):
    pool.run([Job(tasks.pid, lane=lane) for lane in range(2)])
    slow, *quick = pool.run([Job(partial(tasks.nap, 2.0), work=1.5), *[Job(partial(tasks.nap, 0.05))] * 9])
    assert slow.value not in {outcome.value for outcome in quick}


def test_a_lane_keeps_its_sandbox(pool):
    pids = [outcome.value for outcome in pool.run([Job(tasks.pid, lane=lane) for lane in range(6)])]
    assert pids == pids[:2] * 3
    assert pids[0] != pids[1]


def test_threads_share_the_pool_and_get_their_own_answers(pool):
    def ask(base):
        return [outcome.value for outcome in pool.run([Job(partial(pow, base, n)) for n in range(20)])]

    with ThreadPoolExecutor(5) as threads:
        assert list(threads.map(ask, range(5))) == [[base**n for n in range(20)] for base in range(5)]


def test_a_program_is_sent_once(small):
    store, sent = ProgramStore(1), []

    def send(shipment):
        sent.extend(shipment[1])
        jobs = store.unpack(shipment)
        return jobs if isinstance(jobs, Missing) else [job.program for job in jobs]

    for _ in range(3):
        assert ship([Job(tasks.pid, program) for program in small * 2], send) == small * 2
    assert sorted(program.name for program in sent) == sorted(program.name for program in small)


def test_a_pool_grows_and_shrinks():
    with LocalPool(1, Limits(toolchains=())) as pool:
        for size in (3, 1, 2):
            pool.resize(size)
            assert (
                len({outcome.value for outcome in pool.run([Job(os.getpid, lane=lane) for lane in range(6)])}) == size
            )


def test_a_pool_without_a_size_starts_sandboxes_as_jobs_need_them(monkeypatch):
    monkeypatch.setattr(local_pool, "core_count", lambda: 3)
    with LocalPool(limits=Limits(toolchains=())) as pool:
        assert (pool.size, len(pool.sandboxes)) == (3, 1)
        [first] = pool.run([Job(os.getpid, lane=3)])
        assert len(pool.sandboxes) == 1
        pool.run([Job(os.getpid, lane=1)])
        assert len(pool.sandboxes) == 2
        assert [outcome.value for outcome in pool.run([Job(partial(pow, 2, n)) for n in range(5)])] == [1, 2, 4, 8, 16]
        assert len(pool.sandboxes) == 3
        assert pool.run([Job(os.getpid, lane=3)])[0].value == first.value


def test_a_job_counts_as_busy_time_while_it_runs():
    with LocalPool(1, Limits(toolchains=())) as pool, ThreadPoolExecutor(1) as thread:
        began = time.perf_counter()
        running = thread.submit(pool.run, [Job(partial(time.sleep, 60))])
        assert wait_until(lambda: pool.busy_seconds) <= time.perf_counter() - began
        assert not running.done()
        pool.close()


def test_a_program_that_always_kills_its_sandbox_is_set_aside(small):
    with LocalPool(1) as pool:
        metered, doomed = MeteredPool(pool), Job(tasks.abort, small[0])
        errors = [metered.run([doomed])[0].error for _ in range(3)]
        assert errors == ["the sandbox crashed with SIGABRT"] * 3
        pid = pool.run([Job(os.getpid)])[0].value
        refused, other = metered.run([doomed, Job(first_cost, small[1])])
        assert (refused.error, other.value) == (f"it was set aside, since {errors[0]}", small[1].instructions)
        assert list(metered.set_aside.values()) == [(small[0].name, errors[0])]
        assert pool.run([Job(os.getpid)])[0].value == pid
