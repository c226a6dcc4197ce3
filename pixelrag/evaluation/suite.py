"""The suite stage: one table of systems by benchmarks, from a run of each benchmark."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pixelrag.engine.stage import Bundle, Context, Job, Outcome, Stage
from pixelrag.engine.tracking import tracked
from pixelrag.evaluation.evaluate import Evaluate
from pixelrag.evaluation.question_scores import read_question_scores
from pixelrag.evaluation.report.suite_tables import suite_findings
from pixelrag.evaluation.report.table import heading
from pixelrag.evaluation.report.verdict import RANGES
from pixelrag.evaluation.results import Comparison, RunResults, Spread
from pixelrag.evaluation.suite_results import Average, BenchmarkResults, SuiteResults
from pixelrag.qa.questions.stage import FileQuestions

if TYPE_CHECKING:
    from pandas import DataFrame

OTHER_MEASURES = ("recall@1", "ndcg@5", "ndcg@10")


@dataclass(frozen=True, eq=False)
class BenchmarkRun(Bundle):
    run: Evaluate | None
    error: str | None
    in_domain: Sequence[str]


@dataclass(frozen=True, eq=False)
class SuiteRuns(Bundle):
    title: str
    benchmarks: Mapping[str, BenchmarkRun]

    @property
    def runs(self) -> dict[str, Evaluate]:
        return {name: benchmark.run for name, benchmark in self.benchmarks.items() if benchmark.run}

    @property
    def is_whole(self) -> bool:
        return len(self.runs) == len(self.benchmarks)

    def results(self, context: Context) -> SuiteResults:
        finished = {name: RunResults.read(context.folder(run)) for name, run in self.runs.items()}
        benchmarks = {
            name: BenchmarkResults(
                run=benchmark.run.key,
                grader=finished[name].grader,
                in_domain=list(benchmark.in_domain),
                systems=finished[name].systems,
            )
            if benchmark.run
            else BenchmarkResults(error=benchmark.error)
            for name, benchmark in self.benchmarks.items()
        }
        runs = finished.values()
        measured = {rate for run in runs for scores in run.systems.values() for rate in scores.measured()}
        main = list(dict.fromkeys(rate for run in runs for rate in ("accuracy", f"recall@{run.k}") if rate in measured))
        others = [*(rate for run in runs for rate in run.metrics), *OTHER_MEASURES]
        results = SuiteResults(
            title=self.title,
            benchmarks=benchmarks,
            main_measures=main,
            other_measures=[rate for rate in dict.fromkeys(others) if rate in measured and rate not in main],
            oracles=list(dict.fromkeys(name for run in runs for name in run.oracles)),
        )
        if self.is_whole:
            results = self._with_averages(results, context)
        return results.model_copy(update={"notes": [*_notes(results, finished)]})

    def _with_averages(self, results: SuiteResults, context: Context) -> SuiteResults:
        runs = list(self.runs.values())
        scores = [_question_scores(context, run) for run in runs]
        everywhere = [name for name in results.systems if all(name in run.systems for run in runs)]
        average = {name: _average(results, name, scores) for name in everywhere}
        groups: dict[str, list[str]] = {}
        for name in everywhere:
            groups.setdefault(runs[0].systems[name].repeats or name, []).append(name)
        seeds = {group: self._seeds(context, names) for group, names in groups.items() if group not in average}
        comparisons: list[Comparison] = []
        for rate in results.main_measures:
            able = {group: names for group, names in groups.items() if all(rate in average[n].rates for n in names)}
            comparisons += _compare(rate, able, scores)
        results = results.model_copy(update={"average": average, "comparisons": comparisons, "seeds": seeds})
        verdict = [sentence for finding in suite_findings(results) for sentence in finding.sentences]
        return results.model_copy(update={"verdict": verdict and [*verdict, RANGES]})

    def _seeds(self, context: Context, names: Sequence[str]) -> dict[str, Spread]:
        from pixelrag.evaluation.stats.macro import macro_spread

        repeats = [run.repeats(context) for run in self.runs.values()]
        seeds = [[of_run[name] for of_run in repeats] for name in names]
        return {rate: found for rate in seeds[0][0].scores.rates if (found := macro_spread(seeds, rate))}


@dataclass(frozen=True, eq=False)
class Suite(Stage):
    name = "suite"
    summarises = True
    is_costly = True

    suite: SuiteRuns

    def build(self, job: Job) -> Outcome:
        from pixelrag.evaluation.report.suite_page import write_suite

        write_suite(job.output, self.suite.results(job.context), store="../..")
        return Outcome()

    def track(self, context: Context) -> None:
        if context.wandb.mode != "disabled":
            averages = SuiteResults.read(context.folder(self)).average
            with tracked(context.wandb, context.store.root, self.name, self.key, self.settings()) as log:
                log({f"{name}/{rate}": value for name, row in averages.items() for rate, value in row.rates.items()})


def _question_scores(context: Context, run: Evaluate) -> "DataFrame":
    """A page's id follows from its path, so it is the same page in two benchmarks only if they share their corpus."""
    scores = read_question_scores(context.folder(run))
    corpus = run.questions.corpus.identity() if isinstance(run.questions, FileQuestions) else run.questions.key
    return scores.assign(cluster=f"{corpus}/" + scores.cluster)


def _average(results: SuiteResults, system: str, scores: Sequence["DataFrame"]) -> Average:
    from pixelrag.evaluation.stats.macro import macro_average

    measured = [benchmark.systems[system].measured() for benchmark in results.benchmarks.values()]
    own = [frame[frame.system == system] for frame in scores]
    found = {}
    for rate in (rate for rate in measured[0] if all(rate in rates for rates in measured)):
        counted = [frame.dropna(subset=rate) for frame in own]
        found[rate] = macro_average([(frame[rate].tolist(), frame.cluster.tolist()) for frame in counted])
    return Average(
        rates={rate: mean for rate, (mean, _) in found.items()},
        intervals={rate: interval for rate, (_, interval) in found.items()},
    )


def _compare(rate: str, groups: Mapping[str, Sequence[str]], scores: Sequence["DataFrame"]) -> list[Comparison]:
    """A system's seeds compete as their mean, as they do in a run."""
    from pixelrag.evaluation.stats.comparisons import compare

    values: dict[str, list[list[float]]] = {group: [[] for _ in names] for group, names in groups.items()}
    clusters, strata = list[Hashable](), list[int]()
    for number, frame in enumerate(scores if groups else ()):
        table = frame.pivot(index=["question_id", "cluster"], columns="system", values=rate)  # [questions, systems]
        clusters += table.index.get_level_values("cluster").tolist()
        strata += [number] * len(table)
        for group, names in groups.items():
            for row, name in zip(values[group], names, strict=True):
                row += table[name].tolist()
    return compare(rate, values, clusters, strata)


def _notes(results: SuiteResults, finished: Mapping[str, RunResults]) -> Iterator[str]:
    failed = {name: benchmark.error for name, benchmark in results.benchmarks.items() if benchmark.run is None}
    for name, error in failed.items():
        yield f"{name} failed, so there is no average: {error}"
    for rate in results.main_measures if not failed else ():
        lacking: dict[tuple[str, ...], list[str]] = {}
        for system in results.systems:
            has = {
                name: system in run.systems and rate in run.systems[system].measured() for name, run in finished.items()
            }
            if any(has.values()) and not all(has.values()):
                lacking.setdefault(tuple(name for name in has if not has[name]), []).append(system)
        for names, systems in lacking.items():
            yield f"{heading(rate)} has no average for {', '.join(systems)}: it was not measured on {', '.join(names)}."
    if "accuracy" in results.main_measures:
        graders = (f"{run.grader.replace('_', ' ')} on {name}" for name, run in finished.items())
        yield f"Accuracy is by {', '.join(graders)}."
    remarks: dict[str, list[str]] = {}
    for name, run in finished.items():
        for note in run.notes:
            remarks.setdefault(note, []).append(name)
    for note, named in remarks.items():
        yield note if len(named) == len(results.benchmarks) else f"On {', '.join(named)}: {note}"
