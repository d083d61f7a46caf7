"""Whatever breaks, no partial run is visible, earlier runs stay whole, and a rerun finishes."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time

import psutil
import pytest
from execution.jobs import DATE, contents, finish, latest, lists, make_job, put, start, whole_runs
from execution.rig import until
from same import assert_same_run

import evaljob
from evaljob import storage
from evaljob.results import runs
from evaljob.results.workspace import Workspace

pytestmark = pytest.mark.slow
USERS = 20_000
MANY_SHARDS = {"memory": "1MB", "workers": 2}


@pytest.fixture(params=["in order"])
def job(request, tmp_path):
    job = make_job(tmp_path, USERS)
    if request.param == "scattered":
        put(lists(USERS, 0.6).sample(fraction=1, shuffle=True, seed=0), tmp_path / "recs/model=good/0.parquet")
    return job


@pytest.fixture
def output(job):
    return job.parent / "results"


@pytest.fixture
def expected(job, output):
    """The job's results on an earlier date."""
    return evaljob.run(job, date="2026-03-01")


def finished_shards(scratch):
    folders = (entry.path for entry in storage.entries(str(scratch)))
    return sum(entry.name.endswith(".done") for folder in folders for entry in storage.entries(folder))


def held_mid_run(job, scratch=None, cluster=None, **tables):
    """A driver that is frozen with some of its shards finished."""
    driver = start(job, cluster=MANY_SHARDS | (cluster or {}), **tables)
    until(lambda: finished_shards(scratch or job.parent / "results/_work") >= 3)
    driver.send_signal(signal.SIGSTOP)
    return driver


def kill(driver):
    driver.kill()
    driver.communicate()


@pytest.mark.parametrize("job", ["in order", "scattered"], indirect=True)
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_rerun_reuses_the_finished_shards(job, output, expected, ending):
    driver = held_mid_run(job)
    driver.send_signal(ending)
    driver.send_signal(signal.SIGCONT)
    finish(driver, -ending if ending == signal.SIGKILL else 128 + ending)
    finished = finished_shards(output / "_work")
    finish(start(job, cluster=MANY_SHARDS | {"kind": "processes"}))
    tasks = latest(output).manifest["tasks"]
    assert tasks["reused"] == finished
    assert tasks["computed"] > 0
    assert_same_run(latest(output), expected)
    assert not (output / "_work").exists()


def test_shards_of_changed_data_are_not_reused(job, output):
    kill(held_mid_run(job))
    put(lists(USERS, 0.9), job.parent / "recs/model=good/0.parquet")
    finish(start(job, cluster=MANY_SHARDS))
    assert latest(output).manifest["tasks"]["reused"] == 0
    assert latest(output).summary.filter(model="good", metric="ndcg@10")["value"].item() == pytest.approx(0.9)


def test_a_damaged_checkpoint_or_lease_is_passed_over(job, output, expected):
    kill(held_mid_run(job))
    [attempt] = (output / "_work").iterdir()
    first, second, *_ = markers = list(attempt.glob("*.done"))
    first.write_bytes(b"")
    (attempt / f"run/per_user/part-{int(second.stem.rpartition('-')[2]):05}.parquet").write_bytes(b"")
    (attempt / "lease").write_bytes(b"")
    finish(start(job, cluster=MANY_SHARDS))
    assert latest(output).manifest["tasks"]["reused"] == len(markers) - 2
    assert_same_run(latest(output), expected)


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_checkpoints_are_never_loaded(job, output):
    kill(held_mid_run(job))
    [attempt] = (output / "_work").iterdir()
    os.chown(attempt, 12345, 12345)
    finish(start(job, cluster=MANY_SHARDS))
    assert latest(output).manifest["tasks"]["reused"] == 0


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_the_driver_killed_at_seeded_moments(job, output, expected, store, request):
    output = request.getfixturevalue("s3") if store == "s3" else str(output)
    options = {"output": output, "cluster": MANY_SHARDS | {"memory": "4MB"}}
    began = time.monotonic()
    finish(start(job, date="2026-03-02", **options))
    seconds, chance = time.monotonic() - began, random.Random(0)
    before = contents(f"{output}/runs")
    for trial in range(16):
        date = f"2026-04-{trial // 2 + 1:02}"  # every other attempt resumes one that was killed
        driver = start(job, date=date, **options)
        if trial % 4 < 3:
            time.sleep(chance.uniform(0.3, 1) * seconds)
        else:  # publishing is too brief to be hit by chance
            until(lambda: driver.poll() is not None or is_publishing(output, date))  # noqa: B023
            time.sleep(chance.uniform(0, 0.02))
        kill(driver)
        visible = whole_runs(output)
        assert store == "s3" or visible == [entry.path for entry in storage.entries(f"{output}/runs")]
        assert_same_run(runs.open_run(visible[-1]), expected)
    finish(start(job, date=date, **options))
    assert_same_run(latest(output), expected)
    assert before.items() <= contents(f"{output}/runs").items()
    # By files, not folders: SeaweedFS lists an emptied folder for some seconds more.
    whole = tuple(f"{run}/" for run in whole_runs(output))
    assert not [path for path in contents(f"{output}/runs") if not path.startswith(whole)]
    # An attempt killed as it drafts its first lease may, for all that others know, be starting. It stays for an hour.
    assert not [path for path in contents(f"{output}/_work") if not path.endswith(storage.PARTIAL)]


def test_a_removal_that_is_cut_short_is_finished_by_the_next_run(job, output, monkeypatch):
    kill(held_mid_run(job))
    [attempt] = (output / "_work").iterdir()

    def remove_until_cut(path, remove=os.remove):
        remove(path)
        if not list(attempt.glob("value-counts-*")):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(os, "remove", remove_until_cut)
        Workspace(str(output), str(output / "_work"), attempt.name).remove()
    assert (attempt / "lease").exists()
    finish(start(job))
    assert not (output / "_work").exists()


def is_publishing(output, date):
    attempts = (entry.path for entry in storage.entries(f"{output}/_work") if entry.name.startswith(date))
    return any(storage.stat(f"{attempt}/run/summary.parquet") for attempt in attempts)


@pytest.mark.parametrize("kind", ["processes", "scheduler"])
def test_a_killed_worker_changes_nothing(job, output, expected, kind, request):
    settings = {"kind": kind}
    if kind == "scheduler":
        dask_cluster = request.getfixturevalue("dask_cluster")
        settings, victims = dask_cluster.settings, [dask_cluster.add_worker() for _ in range(2)]
    driver = held_mid_run(job, cluster=settings)
    if kind == "processes":  # loky's other children only track its semaphores
        victims = [child for child in psutil.Process(driver.pid).children() if "--process-name" in child.cmdline()]
    victims[0].kill()
    # What a worker leaves if it dies as it writes.
    (next(output.glob("_work/*/run/per_user")) / ".0.partial").touch()
    driver.send_signal(signal.SIGCONT)
    finish(driver)
    assert latest(output).manifest["date"] == DATE
    assert_same_run(latest(output), expected)
    assert not list(output.rglob("*.partial"))


def test_two_runs_at_once(job, output, expected):
    drivers = [start(job, date=date, cluster=MANY_SHARDS) for date in (DATE, DATE, "2026-03-05")]
    for driver in drivers:
        finish(driver)
    assert list(runs.newest_by_date(str(output))) == ["2026-03-01", "2026-03-05", DATE]
    for run in whole_runs(output):
        assert_same_run(runs.open_run(run), expected)
    assert os.path.realpath(output / "latest") == latest(output).path
    assert not contents(output / "_work")


@pytest.mark.parametrize("scratch", ["results/_work", "elsewhere"])
def test_scratch_is_cleared_only_once_abandoned(job, output, scratch):
    scratch = job.parent / scratch
    driver = held_mid_run(job, scratch, {"scratch": scratch})
    (scratch / "mine").mkdir()
    time.sleep(0.1)  # the signal takes a moment
    held = contents(scratch)
    finish(start(job, date="2026-03-05", cluster={"scratch": scratch}))
    assert contents(scratch) == held
    kill(driver)
    finish(start(job, date="2026-03-06", cluster={"scratch": scratch}))
    assert list(scratch.iterdir()) == [scratch / "mine"]
    assert not contents(output / "_work")


def test_a_run_that_lost_a_part_is_not_published(job, output):
    driver = held_mid_run(job)
    next(output.glob("_work/*/run/per_user/*.parquet")).unlink()
    driver.send_signal(signal.SIGCONT)
    assert "removed" in finish(driver, 1)
    assert not whole_runs(output)
    finish(start(job, cluster=MANY_SHARDS))
    assert latest(output).per_user.collect().height == 2 * USERS


@pytest.mark.parametrize("change", ["replaced", "rewritten", "cut short", "removed"])
def test_a_file_that_changes_fails_the_run(job, output, change):
    driver, path = held_mid_run(job), job.parent / "recs/model=good/0.parquet"
    put(lists(USERS, 0.1), new := job.parent / "new.parquet")
    {
        "replaced": lambda: new.replace(path),
        "rewritten": lambda: path.write_bytes(new.read_bytes()),
        "cut short": lambda: path.write_bytes(b"PAR1"),
        "removed": path.unlink,
    }[change]()
    driver.send_signal(signal.SIGCONT)
    log = driver.communicate(timeout=60)[1]
    assert driver.returncode in (1, 2), log
    assert "changed" in log.splitlines()[-1]
    assert not whole_runs(output)


@contextlib.contextmanager
def mounted(folder, *arguments):
    folder.mkdir()
    if not shutil.which("mount") or subprocess.run(["mount", *arguments, folder]).returncode:
        pytest.skip("This machine cannot mount such a disk.")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def small_disk(tmp_path):
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", "size=8m", "x") as folder:
        yield folder


@pytest.mark.skipif(not shutil.which("mkfs.ext4"), reason="This machine cannot make an ext4 disk.")
@pytest.mark.parametrize("is_busy", [False, True])
def test_a_power_cut_after_the_run(job, expected, tmp_path, is_busy):
    """A copy of a mounted disk's image lacks what the kernel still holds, as the disk would after a power cut."""
    image = tmp_path / "image"
    subprocess.run(["mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, "32M"], check=True)
    with mounted(tmp_path / "before", "-o", "loop", image) as disk:
        finish(start(job, output=disk / "results", cluster=MANY_SHARDS))
        if is_busy:  # another program's flush stores every name, but not the contents of other files
            with open(disk / "other", "wb") as other:
                os.fsync(other)
        shutil.copy(image, tmp_path / "cut")
    with mounted(tmp_path / "after", "-o", "loop", tmp_path / "cut") as disk:
        assert_same_run(runs.open_run(str(disk / "results/latest")), expected)


@pytest.mark.parametrize("job", ["scattered"], indirect=True)
def test_a_full_disk(job, small_disk):
    def leave(kilobytes):
        ballast.write_bytes(b"")
        ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - kilobytes * 1024))

    output, ballast = small_disk / "results", small_disk / "ballast"
    finish(start(job, date="2026-03-01", output=output))
    expected, before = latest(output), contents(output / "runs")
    used = shutil.disk_usage(small_disk).used // 1024
    for kilobytes, cluster in ((0, {}), (8, {}), (used - 8, {}), (500, MANY_SHARDS)):
        leave(kilobytes)
        assert "No space left" in finish(start(job, output=output, cluster=cluster), 1)
        assert contents(output / "runs") == before
    ballast.unlink()
    finish(start(job, output=output))
    assert latest(output).manifest["date"] == DATE
    assert_same_run(latest(output), expected)


def test_s3_stopped_mid_write(job, expected, s3, s3_server):
    finish(start(job, date="2026-03-01", output=s3))
    before = contents(f"{s3}/runs")
    driver = held_mid_run(job, f"{s3}/_work", output=s3)
    s3_server.stop()
    driver.send_signal(signal.SIGCONT)
    finish(driver, 1)
    s3_server.start()
    assert contents(f"{s3}/runs") == before
    finish(start(job, output=s3, cluster=MANY_SHARDS))
    assert latest(s3).manifest["tasks"]["reused"] >= 3
    assert_same_run(latest(s3), expected)
    assert not contents(f"{s3}/_work")
