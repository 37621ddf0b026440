"""Which scenarios the SDK's client can play, and the connections that it plays them on."""

from dataclasses import replace

from wirelab.program.runner.cases import Unsupported
from wirelab.program.runner.connections import Connections
from wirelab.program.runner.matrix import Case
from wirelab.program.steps import Step
from wirelab.sdk_client.session import SdkSession


def sdk_connections(case: Case) -> Connections:
    for step in case.job.scenario.steps:
        if what := _beyond_the_sdk(step):
            raise Unsupported(f"the SDK's client cannot {what}")
    connector = case.job.lab.connector(case.endpoint, case.identity)
    return Connections(replace(connector, session_class=SdkSession), case.job.scenario, case.revision)


def _beyond_the_sdk(step: Step) -> str:
    if step.kind.beyond_sdk:
        return step.kind.beyond_sdk
    if step.model.fault or (step.verb, step.value) == ("connect", "resume"):
        return "play a `fault`, or resume after one"
    if step.model.task or "task" in (step.roots or ()):
        return "run a task"
    if "closed" in (step.roots or ()):
        return "tell how a server exited, which `$.closed` asks"
    return ""
