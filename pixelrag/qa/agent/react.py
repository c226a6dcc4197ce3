"""A ReAct agent: the reader thinks, searches and reads in turn, until it answers or runs out of searches."""

import json
import re
from dataclasses import dataclass, replace
from string import Template
from typing import Any

from pixelrag.engine.estimates import Cost, Estimator
from pixelrag.engine.stage import Context, Job, Outcome
from pixelrag.engine.timing import Seconds, rounded, stopwatch, timed
from pixelrag.models.chat.base import ChatError, Prompt, Reply, with_costs_of
from pixelrag.models.chat.costs import cost_of_calls
from pixelrag.models.chat.session import Session
from pixelrag.qa.agent.search_tools import SearchTool, Tool
from pixelrag.qa.questions.stage import GoldQuestion
from pixelrag.qa.reader.answer import AnswerRow, Answers
from pixelrag.retrieval.indexes.base import SearchError

TRACES = "traces.jsonl"
ACTION = re.compile(r"^[ *]*(search|answers?)\**:\**(.*)$", re.IGNORECASE | re.MULTILINE)
LAST_TURN = "There are no searches left. Give your best answer now, on a line that starts with `Answers:`."


@dataclass(frozen=True, eq=False)
class Agent(Answers):
    """Every turn sends the whole conversation again, and its tokens count again."""

    name = "agent"
    version = 2

    tool: SearchTool
    max_searches: int
    instructions: str

    def check(self, context: Context) -> None:
        super().check(context)
        self.tool.check(context)

    def estimate(self, estimator: Estimator) -> Cost:
        questions, most = self.expected_questions(), self.max_searches
        tokens = self.tool.result_tokens(estimator) * most / 2  # in the middle turn
        turns = cost_of_calls(estimator, self.reader, questions * (most + 1), tokens, self.instructions)
        return turns + self.tool.cost(estimator, questions * most)

    def build(self, job: Job) -> Outcome:
        context, session = job.context, Session(self.reader, job.context)
        steps: dict[str, Seconds] = {}

        def timed_episode(question: GoldQuestion) -> tuple[AnswerRow, float | None, dict[str, Any]]:
            with stopwatch(None) as seconds:
                run = self._episode(context, session, search, question)
            steps[question.id] = rounded(seconds)
            return run

        with self.tool.open(context) as search:
            runs = session.map(timed_episode, self.sampled(context), self.name)
        (job.output / TRACES).write_text("".join(json.dumps(trace) + "\n" for _, _, trace in runs))
        return self.write(job.output, session, [(row, seconds) for row, seconds, _ in runs], steps)

    def _episode(
        self, context: Context, session: Session, search: Tool, question: GoldQuestion
    ) -> tuple[AnswerRow, float | None, dict[str, Any]]:
        asked, system = (
            self.questions.asked(context, question),
            Template(self.instructions).substitute(max_searches=self.max_searches),
        )
        prompt = replace(Prompt.joined(system, filter(None, [asked.image, f"Question: {asked.text}"])), is_graded=True)
        replies: list[Reply] = []
        of_searches: list[Reply] = []
        turns: list[dict[str, Any]] = []
        shown: list[str] = []
        trace, transcript = {"question_id": question.id, "turns": turns}, [system, f"Question: {asked.text}"]
        try:
            while True:
                replies.append(reply := session.reply(prompt))
                turns.append(
                    {"reply": reply.text, "input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
                )
                action = ACTION.search(reply.text)  # the first: a model may go on to imagine the results
                if action is None or action[1].lower() != "search" or len(replies) > self.max_searches:
                    break
                with timed("search"):
                    results, asked_by_search = search(action[2].strip())
                of_searches += asked_by_search
                turns[-1] |= {"query": action[2].strip(), "results": results.unit_ids}
                pieces: list[Any] = [] if results.evidence else ["Nothing was found.\n"]
                for number, content in enumerate(results.evidence, 1):
                    pieces += filter(
                        None, [f"Result {number}:\n", content.picture, content.text and f"{content.text}\n\n"]
                    )
                closing = [LAST_TURN] if len(replies) == self.max_searches else []
                prompt = prompt.followed_by(reply.text[: action.end()], [*pieces, *closing])
                shown += results.unit_ids
                transcript += [f"\n\n{reply.text[: action.end()]}\n", f"[{len(results.evidence)} results]", *closing]
        except (ChatError, SearchError) as error:
            row = AnswerRow(question.id, shown, error=str(error), search_failed=isinstance(error, SearchError))
            return row, None, trace | {"error": str(error)}
        total = with_costs_of(reply, [*replies, *of_searches])
        counts = total.input_tokens, total.image_tokens, total.output_tokens
        row = AnswerRow(question.id, shown, None, reply.text, *counts, reply.views, transcript, len(replies) - 1)
        truncated = any(turn.is_truncated_at(self.reader.spec.max_tokens) for turn in replies)
        return replace(row, truncated=truncated), total.seconds, trace
