"""Settings of scoring."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from pixelrag.models.specs import ChatSpec, PlainUrl
from pixelrag.types import Share, Spec, Unkeyed

Grader = Literal["containment", "exact_match", "f1", "choice", "relaxed", "monaco_f1", "judge"]


class JudgeSpec(ChatSpec):
    max_tokens: PositiveInt = 1000
    rubric: Literal["judge_simpleqa", "judge_strict"] = "judge_simpleqa"


class CausesSpec(Spec):
    method: Literal["strings", "model", "none"] = "strings"
    verifier: ChatSpec = ChatSpec()


class AgentSpec(Spec):
    k: PositiveInt = 5
    max_searches: PositiveInt = 20
    search_url: PlainUrl = None
    search_revision: str | None = None


class RagasSpec(Spec):
    enabled: bool = False
    max_failed: Unkeyed[Share] = 0.1


class ReportSpec(Spec):
    evidence_mb: NonNegativeFloat = 20
