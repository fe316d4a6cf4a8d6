"""The commands that train a run or use one. JAX is imported only once the flags are in order."""

import sys
from pathlib import Path
from typing import Any

from seqjax.base.errors import UserError
from seqjax.base.files import require_writable, to_json, write_text
from seqjax.base.settings import Settings, setting
from seqjax.base.terminal import SILENT, note, printable
from seqjax.cli.flags import Parsed
from seqjax.data.sources import inputs_of, paths_in
from seqjax.tasks.lm.config import SamplingConfig
from seqjax.tasks.task import Task
from seqjax.tasks.translate.config import SearchConfig, SidesConfig

_CODE = ("model", "task", "optimizer")
_PIPED = ("sentiment", "translate", "tag")
_NOT_WRITTEN = (".xls", ".ods", ".parquet", ".pq", ".gz", ".bz2", ".xz", ".zip")


class OpenFlags(Settings):
    title = "Flags"

    data: str = setting(
        "", "The data file; - is standard input. resume needs it only if the file has moved."
    )
    task: str = setting("", "For a run of your own task, FILE.py:NAME again.")
    model: str = setting("", "Likewise for your own model.")
    optimizer: str = setting("", "Likewise for your own optimizer, to resume.")


class ResumeFlags(OpenFlags):
    title = "Other files that have moved"

    valid_data: str = setting("", "The validation data.")
    test_data: str = setting("", "The test data.")
    init_from: str = setting("", "The run that it started from.")
    vectors: str = setting("", "The word vectors.")
    analogies: str = setting("", "The analogies.")
    word_pairs: str = setting("", "The word pairs.")


class UseFlags(OpenFlags):
    title = "Reading and writing"

    out: str = setting(
        "", "Write the result to this file. A table may go to .xlsx, .json or .jsonl."
    )
    encoding: str = setting("", "Encoding of the data file, if it is not UTF-8.")
    text: str = setting("", "Text tasks: the column of the texts, if it is not the run's.")
    decimal: str = setting("", "forecast: the decimal mark, point or comma, if that is in doubt.")
    missing: str = setting("", "forecast: numbers that mean no value, if they are not the run's.")
    time_format: str = setting("", "forecast: how times are written, if that is in doubt.")
    timezone: str = setting("", "forecast: the zone of local times, if it is not the run's.")


class PredictFlags(SamplingConfig, SearchConfig, UseFlags):
    title = "Matching results to rows"

    keep: tuple[str, ...] = setting((), "Columns of the data to carry along, such as id,text.")
    segmenter: str = setting("", "tag: how to cut texts into tokens, if not as the run does.")


class EvaluateFlags(SearchConfig, SidesConfig, UseFlags):
    title = "Scoring"

    label: str = setting("", "sentiment, tag: the column of the labels, if it is not the run's.")
    forecasts: str = setting("", "forecast: also write every forecast to this CSV file.")
    include_seen: bool = setting(False, "Also score rows that the run has learned from.")


class ExportFlags(Settings):
    title = "Flags"

    out: str = setting("", "The file to write. Its description goes to FILE.json.")
    length: int | None = setting(
        None, "Tokens in a text; the run's --max_length.", at_least=1, at_most=100_000
    )
    task: str = setting("", "For a run of your own task, FILE.py:NAME again.")
    model: str = setting("", "Likewise for your own model.")


class DryRunFlags(Settings):
    title = "Before training"

    dry_run: bool = setting(
        False, "Print a few examples as the model gets them, and train nothing."
    )


def train(task: Task, parsed: Parsed) -> None:
    parsed.require_only_flags()
    is_dry = parsed.typed.pop("dry_run", parsed.recipe.pop("dry_run", False))
    parsed.check_against(task)
    start_jax(parsed)
    from seqjax.runs import start

    config, dropped = start.create_config(task, parsed.typed, parsed.recipe)
    for name, reason in dropped.items():
        note(f"Dropped --{name} of the flag file: it has no effect with {reason}.")
    if is_dry:
        _deliver("\n\n".join(table.text() for table in start.preview(task, config)) + "\n", "")
    else:
        _show(start.start(task, config))


def resume(parsed: Parsed) -> None:
    flags, _ = ResumeFlags.create(parsed.typed, parsed.recipe)
    moved = {name: value for name, value in vars(flags).items() if value and name not in _CODE}
    _show(_open(parsed, flags, only_a_run=True).resume(**moved))


def predict(parsed: Parsed) -> None:
    flags, _ = PredictFlags.create(parsed.typed, parsed.recipe)
    run, options = _open_to_write(parsed, flags, flags.out)
    piped = "-" if run.task.name in _PIPED and not sys.stdin.isatty() else None
    result = run.predict(flags.data or piped, **options)
    import pandas as pd

    from seqjax.data.tables.writing import JSON_KINDS, to_csv, write_table

    if flags.out.lower().endswith((".xlsx", *JSON_KINDS)) and isinstance(result, str | list):
        result = pd.DataFrame({"text": [result] if isinstance(result, str) else result})
    if isinstance(result, str | list):
        lines = [result] if isinstance(result, str) else result
        _deliver("".join(f"{line}\n" for line in lines), flags.out)
    elif flags.out and not SILENT.get():
        write_table(Path(flags.out), result)
    else:
        _deliver(to_csv(result), "")


def evaluate(parsed: Parsed) -> None:
    flags, _ = EvaluateFlags.create(parsed.typed, parsed.recipe)
    if flags.out.lower().endswith(".xlsx"):
        raise UserError("Scores are written as JSON, not .xlsx. Give another --out.")
    run, options = _open_to_write(parsed, flags, flags.out, flags.forecasts)
    _deliver(to_json(run.evaluate(flags.data or None, **options)), flags.out)


def export(parsed: Parsed) -> None:
    flags, _ = ExportFlags.create(parsed.typed, parsed.recipe)
    if not flags.out:
        raise UserError("Give the file to write with --out=FILE.")
    _open(parsed, OpenFlags(task=flags.task, model=flags.model)).export(flags.out, flags.length)
    note(f"Wrote {flags.out} and {flags.out}.json")


def start_jax(parsed: Parsed) -> None:
    from seqjax.training.machine import use_machine

    use_machine(**parsed.machine)


def _open(parsed: Parsed, flags: OpenFlags, only_a_run: bool = False) -> Any:
    if not parsed.positional:
        raise UserError("Give one run folder after the command.")
    after_the_run = parsed._replace(positional=parsed.positional[1:])
    after_the_run.require_only_flags("Give one run folder, and its input by --data or --prompt.")
    start_jax(parsed)
    from seqjax.runs.run import Run, load
    from seqjax.training.hosts import raise_on_all_hosts

    given = parsed.positional[0], flags.model, flags.task, flags.optimizer
    return raise_on_all_hosts(lambda: Run(*given)) if only_a_run else load(*given)


def _open_to_write(parsed: Parsed, flags: UseFlags, *outputs: str) -> tuple[Any, dict[str, Any]]:
    """The run, and the flags that are its to judge."""
    for output in filter(None, outputs):
        require_writable(output, *paths_in(flags.data))
        if (suffix := Path(output).suffix).lower() in _NOT_WRITTEN:
            raise UserError(f"Results are written as text, JSON or .xlsx, not {suffix}.")
    run = _open(parsed, flags)
    for output in filter(None, outputs):
        require_writable(output, *inputs_of(run.path))
    given = {*parsed.typed, *parsed.recipe} - {"data", "out", *_CODE}
    return run, {name: getattr(flags, name) for name in given}


def _deliver(text: str, out: str) -> None:
    if SILENT.get():
        return
    if out:
        write_text(Path(out), text)
    else:
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)


def _show(run: Any) -> None:
    if SILENT.get():
        return
    print(run.table().text())
    written = [name for name in (*run.task.results, "report.html") if (run.path / name).exists()]
    if run.is_new:
        note("Wrote " + " and ".join(f"{run.place.rstrip('/')}/{name}" for name in written))
