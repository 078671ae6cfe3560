"""From the CLI's output to a reason."""

import json

import pytest

from upwell import Redactor
from upwell.operators.stack.agent.classify import LOCKED, Classifier
from upwell.operators.stack.agent.outputs import pair_outputs
from upwell.operators.stack.agent.transcript import Transcript

URN = "urn:pulumi:dev::shop::aws:s3/bucket:Bucket::logs"
CAPTURED = {
    "lock-file": ("StackLocked", 409, LOCKED),
    "lock-cloud": ("StackLocked", 409, LOCKED),
    "program-exception": ("ProgramError", 0, "KeyError: 'large' (__main__.py, line 3)"),
    "secret-in-error": ("ProgramError", 0, "bad token [secret] env [secret]"),
    "resource-failure": ("ResourceFailed", 0, "create bucket: Exception: quota exceeded for buckets"),
    "resource-failure-two": ("ResourceFailed", 0, "quota exceeded for buckets (and 1 more)"),
    "destroy-protected": ("ResourceProtected", 0, "delete db: protected"),
    "missing-config": ("MissingConfig", 0, "'demo:region'"),
    "wrong-passphrase": ("IncorrectPassphrase", 0, "incorrect passphrase"),
    "wrong-passphrase-state": ("IncorrectPassphrase", 0, "failed to decrypt"),
    "no-passphrase": ("IncorrectPassphrase", 0, "passphrase must be set"),
    "stack-not-found": ("StackNotFound", 404, "no stack named 'dev' found"),
    "invalid-token": ("InvalidAccessToken", 401, "invalid access token"),
    "no-token": ("InvalidAccessToken", 401, "PULUMI_ACCESS_TOKEN must be set"),
    "backend-500": ("BackendUnavailable", 503, "[500] Internal Server Error"),
    "backend-refused": ("BackendUnavailable", 503, "connection refused"),
    "backend-missing": ("BackendUnavailable", 503, "no such file or directory"),
    "expect-no-changes": ("UnexpectedChanges", 0, "no changes were expected"),
    "interrupted": ("UpdateFailed", 0, "update canceled"),  # Only the agent knows why it sent the signal.
}
SUCCESSES = {"up-ok", "pending-operations", "outputs-masked", "outputs-shown"}


def redacting(*secrets):
    redactor = Redactor()
    for secret in secrets:
        redactor.add(secret)
    return redactor.text


def transcript_of(stdout):
    transcript = Transcript()
    for line in stdout.splitlines():
        transcript.add(line.encode())
    return transcript


def explain(stdout="", stderr="", *, code=255, secrets=()):
    return Classifier(redacting(*secrets), "/workspace").explain(code, stderr, transcript_of(stdout))


def diagnostic(message, severity="error", urn=""):
    return json.dumps({"diagnosticEvent": {"message": message, "severity": severity, "urn": urn}}) + "\n"


@pytest.mark.parametrize(
    ("stderr", "reason"),
    [
        ("error: Unauthorized: No credentials provided or are invalid.", "InvalidAccessToken"),
        ("error: this command requires logging in; try running `pulumi login` first", "InvalidAccessToken"),
        ("error: SAML SSO authentication is required. Log in at:\n\n    https://example.com\n", "InvalidAccessToken"),
        ('error: unable to open state directory "file:///state": no such file or directory', "BackendUnavailable"),
        ('error: read ".pulumi/meta.yaml": blob (key ".pulumi/meta.yaml"): NoSuchBucket', "BackendUnavailable"),
        ("error: no changes were expected for refresh but changes were proposed", "UnexpectedChanges"),
        ("error: validating stack config: Stack 'dev' is missing configuration value 'zones'", "MissingConfig"),
        ("error: Stack 'dev' with configuration key 'zones' must be of type 'array<string>'", "ConfigInvalid"),
        ("error: could not validate '/workspace/Pulumi.yaml': 1 error occurred", "ProjectInvalid"),
        ("I1229 22:00:00.000000   77 manager.go:68] incorrect passphrase: x\nerror: something else", "UpdateFailed"),
    ],
)
def test_the_words_of_newer_releases_are_known_and_a_verbose_line_is_no_error(stderr, reason):
    assert explain(stderr=stderr).reason == reason


@pytest.mark.parametrize(
    ("stderr", "message"),
    [
        (
            "error: RequestError: send request failed\ncaused by: dial tcp 127.0.0.1:9: connect: connection refused\n",
            "RequestError: send request failed caused by: dial tcp 127.0.0.1:9: connect: connection refused",
        ),
        (
            "error: Error making API request.\n\nCode: 403. Errors:\n\n* permission denied\nwarning: A new version\n",
            "Error making API request. Code: 403. Errors: * permission denied",
        ),
        (
            "A bug!\nPanic:       bad nonce\n\ngoroutine 1 [running]:\npanic({0x26})\n\tmain.go:56 +0x58\n",
            "Panic: bad nonce",
        ),
        ("ERROR: No matching distribution\n\n[notice] A new release of pip is available\n", "No matching distribution"),
    ],
)
def test_an_error_of_several_lines_keeps_its_cause_and_nothing_after_it(stderr, message):
    assert explain(stderr=stderr).message == message


@pytest.fixture
def captured(shared_data):
    return {path.stem: json.loads(path.read_bytes()) for path in (shared_data / "pulumi").glob("*.json")}


@pytest.mark.parametrize("name", CAPTURED)
def test_each_captured_failure_gets_its_reason(captured, name):
    run, (reason, code, words) = captured[name], CAPTURED[name]
    error = explain(run["stdout"], run["stderr"], code=run["exitCode"], secrets=["env-s3cr3t"])
    assert (error.reason, error.code) == (reason, code)
    assert words in error.message
    assert "env-s3cr3t" not in str(error)
    assert not error.message.startswith("error")


def test_the_captured_runs_give_their_causes_warnings_and_secrets(captured):
    def causes(name):
        error = explain(captured[name]["stdout"], captured[name]["stderr"])
        return [(cause.reason, cause.op, cause.urn.rpartition("::")[2]) for cause in error.causes]

    assert captured.keys() == CAPTURED.keys() | SUCCESSES
    assert causes("resource-failure-two") == [
        ("ResourceFailed", "create", "bucket"),
        ("ResourceFailed", "create", "queue"),
    ]
    assert causes("destroy-protected") == [
        ("ResourceProtected", "delete", "db"),
        ("ResourceFailed", "delete", "bucket"),
    ]
    fine, pending = (transcript_of(captured[name]["stdout"]) for name in ("up-ok", "pending-operations"))
    assert (fine.errors, fine.pending_operations, fine.resource_changes) == ([], [], {"create": 1})
    assert (pending.errors, len(pending.pending_operations)) == ([], 2)
    outputs = pair_outputs(captured["outputs-shown"]["stdout"], captured["outputs-masked"]["stdout"], redacting())
    assert {name for name in outputs if outputs[name].secret} == {"password", "db"}


def test_every_holder_of_a_lock_is_a_cause():
    holders = "".join(
        f"  s3://b/{pid}.json: created by a b@host (pid {pid}) at 2025-01-01T00:00:00Z\n" for pid in (1, 2)
    )
    error = explain(stderr=f"error: the stack is currently locked by 2 lock(s).\n{holders}")
    assert [cause.message for cause in error.causes] == [
        f"the lock was created by a b@host (pid {pid}) at 2025-01-01T00:00:00Z" for pid in (1, 2)
    ]


def test_a_programs_own_text_cannot_pose_as_a_lock():
    assert explain(diagnostic("the stack is currently locked by 1 lock(s)")).reason == "ProgramError"


def test_a_secret_that_is_a_word_of_an_error_is_hidden_and_does_not_change_the_reason():
    error = explain(stderr="error: incorrect passphrase\n", secrets=["passphrase"])
    assert (error.reason, error.message) == ("IncorrectPassphrase", "incorrect [secret]")


def test_a_secret_is_hidden_before_its_text_is_cut_to_a_line_or_to_size():
    secret = "first-half\nsecond-half"
    traceback = f'Traceback:\n  File "/workspace/./a/b.py", line 7, in f\n    x\nValueError: {secret}' + "é" * 5000
    error = explain(diagnostic(traceback), secrets=[secret])
    assert error.message.startswith("ValueError: [secret]")
    assert error.message.endswith("(a/b.py, line 7)")
    assert "half" not in str(error)
    assert len(error.message.encode()) <= 1024 < len(error.detail.encode()) <= 4096


def test_the_place_of_an_exception_is_the_last_one_in_the_project():
    frames = ["__main__.py", "/workspace/net.py", "/workspace/venv/lib/site-packages/x.py", "/usr/lib/y.py", "<string>"]
    traceback = "".join(f'  File "{file}", line {line}, in f\n    code\n' for line, file in enumerate(frames))
    assert explain(diagnostic(f"{traceback}OSError: no\nmore\n")).message == "OSError: no (net.py, line 1)"


def test_what_the_program_printed_is_used_when_the_engine_says_only_noise():
    noise = diagnostic("an unhandled error occurred: program exited with non-zero exit code: 1\n")
    printed = diagnostic("ModuleNotFoundError: No module named 'pulumi'\n", "info#err")
    error = explain("Downloading a plugin\n" + printed + noise + diagnostic("update failed\n"))
    assert (error.reason, error.message) == ("ProgramError", "ModuleNotFoundError: No module named 'pulumi'")


def test_a_providers_error_of_several_lines_is_kept_as_one():
    failed = json.dumps(
        {"resOpFailedEvent": {"metadata": {"op": "update", "urn": URN, "type": "aws:s3/bucket:Bucket"}}}
    )
    error = explain(diagnostic("1 error occurred:\n\t* AccessDenied\n\n", urn=URN) + failed)
    assert error.message == "update logs: 1 error occurred: * AccessDenied"
    assert (error.causes[0].urn, error.causes[0].type) == (URN, "aws:s3/bucket:Bucket")


def test_an_error_of_the_root_resource_is_the_programs():
    assert explain(diagnostic("no", urn="urn:pulumi:dev::shop::pulumi:pulumi:Stack::shop-dev")).reason == "ProgramError"


@pytest.mark.parametrize(
    ("code", "stderr", "message"),
    [
        (255, "warning: old\nerror: first\nerror: last\n  goes on\nusage\n", "last goes on"),
        (1, "", "pulumi exited with code 1"),
        (-9, "Logging in\n", "pulumi was killed by signal 9"),
    ],
)
def test_any_other_exit_has_a_message(code, stderr, message):
    error = explain(stderr=stderr, code=code)
    assert (error.reason, error.message, error.exit_code) == ("UpdateFailed", message, code)


def test_an_output_is_secret_if_the_cli_or_the_environment_says_so_at_any_depth():
    plain = {"deep": [{"a": "x"}], "env": ["is 1234567"], "number": 1234567, "open": {"a": None}, "text": "[secret]"}
    outputs = pair_outputs(json.dumps(plain), json.dumps(plain | {"deep": [{"a": "[secret]"}]}), redacting("1234567"))
    assert {name: json.loads(outputs[name].masked_json) for name in outputs if outputs[name].secret} == {
        "deep": [{"a": "[secret]"}],
        "env": ["is [secret]"],
        "number": "[secret]",
    }
    assert {name: json.loads(outputs[name].plain_json) for name in outputs} == plain
