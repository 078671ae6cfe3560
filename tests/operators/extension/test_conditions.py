"""The rows of the condition tables that a cluster passes through too quickly to be caught in."""

from tests.operators.extension.rig import says
from upwell import Cause, Metadata, Outcome
from upwell.operators.extension import ClusterExtension, ClusterExtensionRevision
from upwell.operators.extension.install.conditions import FromRevisions, project_extension
from upwell.operators.extension.install.history import History
from upwell.operators.extension.kinds.revision import RevisionSpec
from upwell.operators.extension.revision.conditions import Probed, project_revision


def revision(number, state="Active"):
    spec = RevisionSpec(revision=number, lifecycle_state=state, collision_protection="Prevent", phases=[])
    return ClusterExtensionRevision(metadata=Metadata(name=f"app-{number}"), spec=spec)


def projected(outcome, *revisions, relayed=True):
    extension = ClusterExtension(metadata=Metadata(name="app"), spec=None)
    notes = {History: History(revisions), FromRevisions: FromRevisions()} if relayed else {}
    project_extension(extension, Outcome(**outcome, _notes=notes))
    return extension


def test_an_archiving_that_waits_for_a_deletion_is_retrying_on_both_objects_before_it_is_a_failure():
    old, new = revision(1, "Archived"), revision(2)
    waiting = Cause(reason="TearingDown", message="waiting for the deletion of ConfigMap/x", terminal=False)
    project_revision(old, Outcome(waiting=waiting))
    project_revision(new, Outcome(_notes={Probed: Probed(None)}))
    extension = projected({"waiting": waiting}, old, new)
    assert (says(old, "Progressing"), says(old, "Available")) == ("True/Retrying", "Unknown/Reconciling")
    assert extension.status.condition("Progressing") == old.status.condition("Progressing")
    assert (says(extension, "Installed"), says(extension, "Available")) == ("True/Succeeded", "True/ProbesSucceeded")


def test_a_revision_with_no_status_yet_is_rolling_out():
    extension = projected({"waiting": Cause(reason="RollingOut", message="soon", terminal=False)}, revision(1))
    assert [says(extension, type) for type in ("Progressing", "Installed", "Available")] == [
        "True/RollingOut",
        "False/Absent",
        None,
    ]


def test_installed_is_unknown_while_the_revisions_cannot_be_listed():
    extension = projected({"failure": Cause(reason="Forbidden", message="no", terminal=False)}, relayed=False)
    assert (says(extension, "Installed"), says(extension, "Progressing")) == ("Unknown/Failed", "True/Retrying")


def test_a_stall_is_not_relayed_once_its_revision_is_edited_or_superseded():
    stalled = revision(1)
    stalled.status.observed_generation = stalled.metadata.generation
    stalled.status.failure = Cause(reason="ProgressDeadlineExceeded", message="too late", terminal=True)
    project_revision(stalled, Outcome(failure=stalled.status.failure))
    assert History([stalled]).progressing.reason == History([stalled]).failures[0].reason == "ProgressDeadlineExceeded"

    superseded = History([stalled, revision(2)])
    assert (superseded.failures, superseded.progressing) == ([], None)
    stalled.metadata.generation += 1
    assert (History([stalled]).failures, History([stalled]).progressing) == ([], None)
