"""`CountWords` under datatrove's executors. Run as a script, this is a job that gets killed."""

import csv
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest

import hf_compress_bpe as hcb

pytest.importorskip("datatrove")

from datatrove.data import Document  # noqa: E402
from datatrove.executor import LocalPipelineExecutor, RayPipelineExecutor  # noqa: E402
from datatrove.io import get_datafolder  # noqa: E402
from datatrove.pipeline.readers import CSVReader  # noqa: E402

from hf_compress_bpe.corpus.source import Source
from hf_compress_bpe.datatrove import CountWords  # noqa: E402

OPTIONS = {"damp": True, "special_tokens": ["<s>"]}
FILES, TASKS = 2, 3  # so the last task gets no text
SHARDS = [f"{rank:05d}-of-{TASKS:05d}.parquet" for rank in range(TASKS)]

# Without the second, Ray finds its address by opening a socket to a public DNS server.
RAY_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def trained_files(data, folder):
    hcb.train(data, 500, output=folder, overwrite=True, show_progress=False, **OPTIONS)
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def documents(*texts):
    return (Document(text, id=f"doc-{number}") for number, text in enumerate(texts))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def local_job(folder, step, **options):
    pipeline = [CSVReader(str(folder / "text")), step]
    return LocalPipelineExecutor(pipeline, TASKS, logging_dir=str(folder / "logs"), **options)


def run_job(kind, folder):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("RAY_") and not name.upper().endswith("_PROXY")
    }
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        job = subprocess.Popen(
            [sys.executable, __file__, kind, folder],
            env={**environment, **RAY_ENVIRONMENT, "RAY_TMPDIR": scratch, "TMPDIR": scratch},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            job.wait(timeout=240)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
        log.seek(0)
        return job.returncode, log.read()


@pytest.fixture
def expected(tmp_path, real_text):
    """Writes the job's input, and gives the folder that one process trains from it."""
    texts = [text[:30_000].strip() + "<s>é" for text in real_text[:8]]
    (tmp_path / "text").mkdir()
    for number in range(FILES):
        with (tmp_path / "text" / f"{number}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["text"], *([text] for text in texts[number::FILES])])
    return trained_files(({"text": text} for text in texts), tmp_path / "whole")


def test_the_default_is_that_of_train(tmp_path, real_text):
    CountWords(tmp_path).run(documents(*real_text))
    from_shard, from_text = (
        hcb.train(data, 800, show_progress=False) for data in (tmp_path, real_text)
    )
    assert from_shard.record["settings"] == from_text.record["settings"]
    assert from_shard.record["settings"]["preset"] == "standard"
    assert from_shard.record["corpus"]["privacy"] == from_text.record["corpus"]["privacy"]
    assert from_shard.tokenizer.to_str() == from_text.tokenizer.to_str()


@pytest.mark.slow
def test_the_local_executor_with_two_workers(tmp_path, expected):
    stats = local_job(tmp_path, CountWords(tmp_path / "shards", **OPTIONS), workers=2).run()
    assert names_in(tmp_path / "shards") == SHARDS
    assert trained_files(tmp_path / "shards", tmp_path / "out") == expected
    assert stats.stats[-1]["documents"].total == 8


@pytest.mark.slow
def test_a_local_job_killed_and_run_again(tmp_path, expected):
    shards = tmp_path / "shards"
    code, log = run_job("local", tmp_path)
    assert code == -signal.SIGKILL, log
    leftover, finished = names_in(shards)
    assert finished == SHARDS[0]
    assert (shards / leftover).read_bytes().endswith(b"PAR1")
    rows = ({"text": text} for text in Source(tmp_path / "text" / "0.csv").texts())
    of_first_task = trained_files(rows, tmp_path / "out")
    for data in (shards, f"{shards}/*", list(shards.glob("*.parquet"))):
        with pytest.raises(hcb.UsageError, match="2 of a job's 3 shards are missing"):
            trained_files(data, tmp_path / "out")
    hcb.count(shards, tmp_path / "sum.parquet", show_progress=False, **OPTIONS)
    assert trained_files(tmp_path / "sum.parquet", tmp_path / "out") == of_first_task

    local_job(tmp_path, CountWords(shards, **OPTIONS), workers=1).run()
    assert names_in(shards) == SHARDS
    assert trained_files(shards, tmp_path / "out") == expected


@pytest.mark.skipif(not find_spec("ray"), reason="ray is not installed")
@pytest.mark.slow
def test_a_ray_cluster_whose_worker_is_killed(tmp_path, expected):
    code, log = run_job("ray", tmp_path)
    assert code == 0, log
    assert (tmp_path / "killed").exists()
    assert "failed with RayActorError" in log
    assert names_in(tmp_path / "shards") == SHARDS
    assert trained_files(tmp_path / "shards", tmp_path / "out") == expected


def test_a_folder_that_is_not_on_disk(tmp_path):
    remote = get_datafolder(f"memory://{tmp_path.name}")
    for texts in (["an earlier attempt"], ["red fish", "blue fish"]):
        CountWords(remote, **OPTIONS).run(documents(*texts))
    (name,) = remote.list_files()
    (tmp_path / name).write_bytes(remote.cat(name))
    assert hcb.count(tmp_path / name, tmp_path / "a.parquet", **OPTIONS)["bytes"] == 17


def test_tasks_without_usable_text_succeed_and_are_counted(tmp_path):
    step = CountWords(tmp_path / "shards", on_error="skip")
    for rank, texts in enumerate([[], ["", None], ["\ud83d"], ["<|endoftext|>"]]):
        step.run(documents(*texts), rank, 4)
    stats = hcb.count(tmp_path / "shards", tmp_path / "total.parquet")
    assert stats == {"documents": 1, "bytes": 13, "empty_rows": 2, "skipped": 1, "replaced": 0}
    with pytest.raises(hcb.UsageError, match="No text"):
        hcb.train(tmp_path / "shards", 300)


def test_a_failed_task_names_the_document_and_keeps_an_earlier_shard(tmp_path):
    step = CountWords(tmp_path)
    step.run(documents("fine"))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(hcb.UsageError, match="Document 'doc-1'.*surrogate"):
        step.run(documents("fine", "bad \ud83d"))

    def failing_reader():
        yield from documents("fine")
        raise ConnectionError("the reader's own fault")

    with pytest.raises(ConnectionError):
        step.run(failing_reader())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_rerun_with_another_number_of_tasks_is_refused(tmp_path):
    CountWords(tmp_path).run(documents("text"), 2, 3)
    with pytest.raises(hcb.UsageError, match="00002-of-00003.parquet is from a job of 3 tasks"):
        CountWords(tmp_path).run(documents("text"), 0, 2)


@pytest.mark.parametrize("option", [{"split": "gpt5"}, {"on_error": "hope"}, {"max_memory": "1MB"}])
def test_a_bad_option_is_refused_before_any_task_runs(tmp_path, option):
    with pytest.raises(hcb.UsageError, match=next(iter(option))):
        CountWords(tmp_path, **option)


def kill_task_one_once(marker, with_parent, data, rank, world_size):
    """A step that has the worker killed at the worst time: its shard is written, but not named."""

    def die(*_):
        marker.touch()
        if with_parent:
            os.kill(os.getppid(), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)

    if rank == 1 and not marker.exists():
        type(get_datafolder(str(marker.parent))).mv = die
    return data


def start_ray_on_loopback():
    """Two nodes, with everything turned off that would contact another host."""
    assert os.environ.items() >= RAY_ENVIRONMENT.items()
    import ray
    from ray._private.accelerators import get_all_accelerator_resource_names
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with the dashboard and usage statistics off, this process probes cloud metadata hosts.
    # If a release renames it, fail rather than start it.
    assert callable(Node.start_api_server) and not ray._private.ray_constants.ENABLE_RAY_CLUSTER
    Node.start_api_server = lambda *_, **__: None
    node = {
        "node_ip_address": "127.0.0.1",
        "num_gpus": 0,
        # Stated counts skip detection, which for TPUs leads to a metadata host.
        "resources": dict.fromkeys(set(get_all_accelerator_resource_names()) - {"GPU"}, 0),
        "include_log_monitor": False,
    }
    cluster = Cluster(enable_token_auth=False)
    cluster.add_node(**node, include_dashboard=False, no_monitor=True)
    cluster.add_node(**node)
    ray.init(address=cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False)
    assert [each["NodeManagerAddress"] for each in ray.nodes()] == ["127.0.0.1"] * 2
    return cluster


def main(kind, folder):
    # On Ray a task runs in a child of the actor, and a lost machine takes both.
    killer = partial(kill_task_one_once, folder / "killed", kind == "ray")
    pipeline = [CSVReader(str(folder / "text")), killer, CountWords(folder / "shards", **OPTIONS)]
    job = {"pipeline": pipeline, "tasks": TASKS, "logging_dir": str(folder / "logs")}
    if kind == "local":
        LocalPipelineExecutor(**job, workers=1).run()
        return
    cluster = start_ray_on_loopback()
    try:
        RayPipelineExecutor(**job, mem_per_cpu_gb=0.1).run()
    finally:
        sys.modules["ray"].shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
